"""A travel agency's booking desk: flights, hotels, tours, cruises, ferries and car hire."""

from episem_worlds.authoring import World
from episem_worlds.travel.families.access_needs import AccessNeeds
from episem_worlds.travel.families.advisory_level import AdvisoryLevel
from episem_worlds.travel.families.cancellation_fee import CancellationFee
from episem_worlds.travel.families.cruise_visas import CruiseVisas
from episem_worlds.travel.families.deck_clearance import DeckClearance
from episem_worlds.travel.families.delay_compensation import DelayCompensation
from episem_worlds.travel.families.diary_clash import DiaryClash
from episem_worlds.travel.families.eligible_driver import EligibleDriver
from episem_worlds.travel.families.fare_budget import FareBudget
from episem_worlds.travel.families.minimum_connection import MinimumConnection
from episem_worlds.travel.families.needed_transfer import NeededTransfer
from episem_worlds.travel.families.passport_validity import PassportValidity
from episem_worlds.travel.families.stay_allowance import StayAllowance
from episem_worlds.travel.families.unaccompanied_minor import UnaccompaniedMinor
from episem_worlds.travel.families.upgrade_interval import UpgradeInterval


class Travel(World):
    role = "an assistant on the booking desk of a travel agency that serves companies and families"
    families = (
        FareBudget,
        PassportValidity,
        MinimumConnection,
        CancellationFee,
        CruiseVisas,
        AccessNeeds,
        EligibleDriver,
        AdvisoryLevel,
        DiaryClash,
        UnaccompaniedMinor,
        StayAllowance,
        DelayCompensation,
        NeededTransfer,
        DeckClearance,
        UpgradeInterval,
    )
