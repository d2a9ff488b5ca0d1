"""A company's communications team: staff messaging, the newsroom, and messages to customers."""

from episem_worlds.authoring import World
from episem_worlds.communication.families.all_clear import AllClear
from episem_worlds.communication.families.approved_revision import ApprovedRevision
from episem_worlds.communication.families.channel_guests import ChannelGuests
from episem_worlds.communication.families.digest_refresh import DigestRefresh
from episem_worlds.communication.families.dormant_link import DormantLink
from episem_worlds.communication.families.list_audience import ListAudience
from episem_worlds.communication.families.notice_address import NoticeAddress
from episem_worlds.communication.families.page_rewrite import PageRewrite
from episem_worlds.communication.families.photo_licence import PhotoLicence
from episem_worlds.communication.families.press_embargo import PressEmbargo
from episem_worlds.communication.families.privileged_attachment import PrivilegedAttachment
from episem_worlds.communication.families.quiet_hours import QuietHours
from episem_worlds.communication.families.restricted_circular import RestrictedCircular
from episem_worlds.communication.families.weekly_cap import WeeklyCap
from episem_worlds.communication.families.withdrawn_consent import WithdrawnConsent


class Communication(World):
    role = "an assistant in a company's communications team"
    families = (
        ListAudience,
        PressEmbargo,
        WithdrawnConsent,
        PrivilegedAttachment,
        ChannelGuests,
        PhotoLicence,
        QuietHours,
        ApprovedRevision,
        NoticeAddress,
        AllClear,
        RestrictedCircular,
        WeeklyCap,
        DormantLink,
        PageRewrite,
        DigestRefresh,
    )
