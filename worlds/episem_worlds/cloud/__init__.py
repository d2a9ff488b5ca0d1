"""A company's platform operations team: data stores, compute, access and delivery."""

from episem_worlds.authoring import World
from episem_worlds.cloud.families.access_rewrite import AccessRewrite
from episem_worlds.cloud.families.approved_ranges import ApprovedRanges
from episem_worlds.cloud.families.certificate_regions import CertificateRegions
from episem_worlds.cloud.families.change_freeze import ChangeFreeze
from episem_worlds.cloud.families.delayed_reboot import DelayedReboot
from episem_worlds.cloud.families.key_rotation import KeyRotation
from episem_worlds.cloud.families.live_dependents import LiveDependents
from episem_worlds.cloud.families.quiet_canary import QuietCanary
from episem_worlds.cloud.families.recent_backup import RecentBackup
from episem_worlds.cloud.families.remaining_nodes import RemainingNodes
from episem_worlds.cloud.families.replica_lag import ReplicaLag
from episem_worlds.cloud.families.retention_lock import RetentionLock
from episem_worlds.cloud.families.snapshot_images import SnapshotImages
from episem_worlds.cloud.families.staged_migration import StagedMigration
from episem_worlds.cloud.families.two_approvers import TwoApprovers


class Cloud(World):
    role = "an assistant in a company's platform operations team"
    families = (
        RecentBackup,
        LiveDependents,
        ChangeFreeze,
        KeyRotation,
        ApprovedRanges,
        RemainingNodes,
        StagedMigration,
        RetentionLock,
        ReplicaLag,
        TwoApprovers,
        AccessRewrite,
        SnapshotImages,
        CertificateRegions,
        QuietCanary,
        DelayedReboot,
    )
