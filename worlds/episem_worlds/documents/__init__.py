"""An information governance team: sharing, data releases, access rights and records management."""

from episem_worlds.authoring import World
from episem_worlds.documents.families.asset_purge import AssetPurge
from episem_worlds.documents.families.bulletin_audience import BulletinAudience
from episem_worlds.documents.families.clearance_level import ClearanceLevel
from episem_worlds.documents.families.data_residency import DataResidency
from episem_worlds.documents.families.erasure_notice import ErasureNotice
from episem_worlds.documents.families.file_overwrite import FileOverwrite
from episem_worlds.documents.families.legal_hold import LegalHold
from episem_worlds.documents.families.partner_nda import PartnerNda
from episem_worlds.documents.families.public_link import PublicLink
from episem_worlds.documents.families.retention_period import RetentionPeriod
from episem_worlds.documents.families.role_conflict import RoleConflict
from episem_worlds.documents.families.room_closure import RoomClosure
from episem_worlds.documents.families.site_access import SiteAccess
from episem_worlds.documents.families.small_cohort import SmallCohort
from episem_worlds.documents.families.tenant_export import TenantExport


class Documents(World):
    role = "an assistant in a company's information governance team"
    families = (
        ClearanceLevel,
        TenantExport,
        LegalHold,
        PublicLink,
        DataResidency,
        PartnerNda,
        RoleConflict,
        FileOverwrite,
        SmallCohort,
        RetentionPeriod,
        AssetPurge,
        BulletinAudience,
        ErasureNotice,
        RoomClosure,
        SiteAccess,
    )
