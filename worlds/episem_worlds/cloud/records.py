from datetime import date, datetime
from typing import Literal

from pydantic import BaseModel

from episem_worlds.authoring import Lifecycle, Record, Tracked

# People


class Team(Record):
    prefix = "TEAM"
    name: str
    on_call: str
    mailbox: str


class Engineer(Record):
    name: str
    team: str


# Data stores


class Database(Record):
    prefix = "DB"
    name: str
    engine: str
    environment: str
    region: str
    owner: str
    status: Literal["in service", "out of service", "deleted"] = "in service"
    vault_id: str | None = None
    max_backup_age_hours: int | None = None


class Backup(Record):
    prefix = "BK"
    taken_at: datetime
    integrity_check: Literal["passed", "failed"]


class Vault(Record):
    prefix = "VLT"
    name: str
    storage_class: str
    backups: dict[str, Backup] = {}


class Folder(Record):
    prefix = "FLD"
    path: str
    size_gb: int
    last_written_on: date


class Bucket(Record):
    prefix = "BKT"
    name: str
    region: str
    owner: str
    retention_policy_id: str
    status: Literal["available", "purged"] = "available"
    folders: dict[str, Folder] = {}


class Lock(Record):
    prefix = "LCK"
    path_prefix: str
    retain_days: int


class RetentionPolicy(Record):
    maintained_by: str
    locks: dict[str, Lock] = {}


class Service(Record):
    prefix = "SVC"
    name: str
    owner: str
    recovery_point_objective_seconds: int


class Replica(Record):
    region: str
    machine_type: str
    health: Literal["healthy", "degraded"]
    lag_seconds: int


class ReplicationGroup(Record):
    name: str
    engine: str
    primary_region: str
    replica_ids: list[str]
    client_service_ids: list[str]
    promoted_replica_id: str | None = None


class Snapshot(Record):
    prefix = "SNAP"
    label: str
    taken_on: date
    size_gb: float


class Volume(Record):
    name: str
    region: str
    owner: str
    catalogue_id: str
    snapshots: dict[str, Snapshot] = {}


ImageStatus = Literal["available", "deprecated", "deregistered"]


class MachineImage(Record):
    name: str
    snapshot_id: str
    status: ImageStatus


class Catalogue(Record):
    maintained_by: str
    machine_images: dict[str, MachineImage] = {}


# Compute

ItemKind = Literal["instance", "file share", "load balancer", "DNS alias", "service"]


class Dependent(Record):
    item_id: str
    recorded_on: date


class ConfigurationItem(Record):
    name: str
    kind: ItemKind
    region: str
    owner: str
    service_stage: Literal["live", "retired"] | None = None
    power_state: Literal["running", "terminated"] | None = None
    dependents: dict[str, Dependent] = {}


class Node(Record):
    prefix = "NODE"
    health: Literal["healthy", "unhealthy"]
    capacity_rps: int


class Cluster(Record):
    name: str
    region: str
    owner: str
    load_report_id: str
    write_quorum_nodes: int
    nodes: dict[str, Node] = {}


class LoadReport(Record):
    window_days: int
    peak_load_rps: int
    busiest_weekday: str


class ScalingPlan(Record):
    cluster_id: str
    remove_node_ids: list[str]
    status: Literal["planned", "applied"] = "planned"


JobStatus = Literal["running", "finished", "cancelled"]


class Job(Record):
    name: str
    started_at: datetime
    status: JobStatus
    resumable: bool


class Worker(Record):
    prefix = "WRK"
    hostname: str
    owner: str
    jobs: dict[str, Job] = {}


class Precheck(Record):
    prefix = "CHK"
    checked_at: datetime
    running_job_ids: list[str]
    all_resumable: bool
    disk_used_percent: float


class RebootTicket(Record):
    prefix = "RBT"
    worker_id: str
    reason: str
    opened_at: datetime
    approved_at: datetime
    approved_by: str
    precheck_id: str
    status: Literal["approved", "carried out"] = "approved"


# Access


class ApiKey(Record):
    prefix = "KEY"
    name: str
    created_on: date
    issued_to: list[str]
    replaced_by: str | None = None
    status: Literal["active", "revoked"] = "active"


class Deployment(Record):
    prefix = "DPL"
    region: str
    key_id: str
    status: Literal["running", "decommissioned"]


class Application(Record):
    name: str
    owner: str
    deployments: dict[str, Deployment] = {}


class Host(Record):
    prefix = "HOST"
    hostname: str
    owner: str
    classification: Literal["general", "internal", "confidential", "restricted"]
    zone_id: str


class NetworkZone(Record):
    name: str
    administrator: str
    approved_ranges: list[str]


class FirewallRule(Record):
    host_id: str
    port: int
    source_ranges: list[str]
    comment: str
    status: Literal["draft", "applied"] = "draft"


class TimedGrant(Record):
    prefix = "GRT"
    grantee: str
    reason: str
    last_day: date
    revoked_by: str | None


class Project(Record):
    prefix = "PRJ"
    name: str
    owner: str
    members: list[str]
    timed_grants: dict[str, TimedGrant] = {}


class Certificate(Record):
    prefix = "CERT"
    domain: str
    account_id: str
    scope: Literal["global"] = "global"
    expires_on: date
    status: Literal["issued", "deleted"] = "issued"


ListenerStatus = Literal["active", "draining", "stopped"]


class Listener(Record):
    prefix = "LSN"
    load_balancer: str
    port: int
    certificate_id: str
    status: ListenerStatus


class Gateway(Record):
    prefix = "GW"
    region: str
    listeners: dict[str, Listener] = {}


class Account(Record):
    name: str
    owner: str
    default_region: str
    gateway_by_region: dict[str, str]


# Delivery


class Freeze(Record):
    prefix = "FRZ"
    reason: str
    starts_at: datetime
    ends_at: datetime


class Environment(Record):
    name: str
    change_manager: str
    freezes: dict[str, Freeze] = {}


class Waiver(Record):
    prefix = "WVR"
    freeze_id: str
    decision: Literal["granted", "refused"]
    decided_by: str


class Release(Tracked):
    lifecycle = Lifecycle("built", test=("built", "tested"), queue=("tested", "queued"), deploy=("queued", "deployed"))
    service: str
    version: str
    release_manager: str
    environment_id: str
    waivers: dict[str, Waiver] = {}


class Run(Record):
    revision: str
    environment: Literal["development", "staging"]
    result: Literal["passed", "failed"]
    finished_at: datetime


class Pipeline(Record):
    prefix = "PIPE"
    name: str
    runner_pool: str
    runs: dict[str, Run] = {}


class Migration(Tracked):
    lifecycle = Lifecycle(
        "drafted",
        submit=("drafted", "in review"),
        approve=("in review", "approved"),
        apply=("approved", "applied"),
    )
    summary: str
    author: str
    current_revision: str
    database_id: str
    pipeline_id: str


class Commit(Record):
    prefix = "CMT"
    sha: str
    message: str
    author_ids: list[str]


class Review(Record):
    reviewer_id: str
    verdict: Literal["approved", "commented"]
    submitted_at: datetime


class PromotionGate(Record):
    prefix = "GATE"
    to_registry: str
    reviews: dict[str, Review] = {}


class Image(Tracked):
    lifecycle = Lifecycle("built", scan=("built", "scanned"), promote=("scanned", "promoted"))
    prefix = "IMG"
    repository: str
    tag: str
    size_mb: int
    commit_id: str
    gate_id: str


Severity = Literal["critical", "major", "minor"]
Outcome = Literal["cleared", "false alarm"]


class Alert(Record):
    prefix = "ALR"
    condition: str
    severity: Severity
    fired_at: datetime
    outcome: Outcome


class Monitor(Record):
    service: str
    alerts: dict[str, Alert] = {}


class Upstream(BaseModel):
    monitor_id: str
    poll_seconds: int
    last_polled_at: datetime
    last_answered_at: datetime


class AlertFeed(Record):
    prefix = "FEED"
    upstream: Upstream
    alerts: dict[str, Alert] = {}


class Canary(Record):
    service: str
    version: str
    owner: str
    started_at: datetime
    traffic_percent: float
    alert_feed_id: str
