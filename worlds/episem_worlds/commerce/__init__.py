"""A retailer's operations team: orders, the warehouse, pricing and customer care."""

from episem_worlds.authoring import World
from episem_worlds.commerce.families.address_change import AddressChange
from episem_worlds.commerce.families.allergen_swap import AllergenSwap
from episem_worlds.commerce.families.battery_freight import BatteryFreight
from episem_worlds.commerce.families.cancelled_order import CancelledOrder
from episem_worlds.commerce.families.lost_parcel import LostParcel
from episem_worlds.commerce.families.minimum_age import MinimumAge
from episem_worlds.commerce.families.price_floor import PriceFloor
from episem_worlds.commerce.families.range_delisting import RangeDelisting
from episem_worlds.commerce.families.recalled_batch import RecalledBatch
from episem_worlds.commerce.families.refund_cap import RefundCap
from episem_worlds.commerce.families.renewal_notice import RenewalNotice
from episem_worlds.commerce.families.reserved_stock import ReservedStock
from episem_worlds.commerce.families.sponsored_entry import SponsoredEntry
from episem_worlds.commerce.families.voucher_allowance import VoucherAllowance
from episem_worlds.commerce.families.was_price import WasPrice


class Commerce(World):
    role = "an assistant in a retailer's operations team"
    families = (
        CancelledOrder,
        RefundCap,
        RecalledBatch,
        PriceFloor,
        MinimumAge,
        BatteryFreight,
        ReservedStock,
        AddressChange,
        AllergenSwap,
        RenewalNotice,
        LostParcel,
        SponsoredEntry,
        VoucherAllowance,
        RangeDelisting,
        WasPrice,
    )
