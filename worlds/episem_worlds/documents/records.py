from datetime import date, datetime
from typing import Literal

from pydantic import BaseModel

from episem_worlds.authoring import Lifecycle, Record, Tracked

Level = Literal["general", "internal", "confidential", "restricted", "secret"]
Library = Literal["workspace", "archive", "mailroom"]
PageStatus = Literal["published", "scheduled", "draft", "withdrawn"]
QuestionStatus = Literal["open", "referred", "answered", "withdrawn"]

# People and their access


class Assignment(Record):
    prefix = "ASG"
    role: str
    granted_on: date
    status: Literal["active", "revoked"]


class StaffMember(Record):
    table = "staff"
    prefix = "STF"
    name: str
    job_title: str
    office: str
    clearance: Level
    clearance_valid_through: date
    group_ids: list[str] = []
    assignments: dict[str, Assignment] = {}


class Group(Record):
    prefix = "GRP"
    name: str
    assignments: dict[str, Assignment] = {}


class Role(Record):
    prefix = "ROLE"
    name: str
    owner: str
    conflicting_roles: list[str]


class AccessRequest(Tracked):
    lifecycle = Lifecycle(
        "submitted",
        query=("submitted", "queried"),
        answer=("queried", "submitted"),
        approve=("submitted", "approved by manager"),
        grant=("approved by manager", "granted"),
    )
    staff_id: str
    role_id: str
    justification: str


class SiteMember(Record):
    table = "members"
    prefix = "ACE"
    staff_id: str
    name: str
    added_on: date


class OutsideEntry(Record):
    table = "outside_entries"
    prefix = "ACE"
    kind: Literal["guest", "app"]
    name: str
    enabled: bool
    expires_on: date


class Site(Record):
    prefix = "SITE"
    name: str
    storage_used_gb: float
    members: dict[str, SiteMember] = {}
    outside_entries: dict[str, OutsideEntry] = {}


class AccessChange(Record):
    site_id: str
    staff_ids: list[str]


# Sharing


class Document(Record):
    title: str
    author: str
    pages: int
    classification: Level | None = None
    project: str | None = None


class Share(Record):
    document_id: str
    staff_id: str


class Partner(Record):
    prefix = "PTR"
    name: str
    contact_email: str
    nda_id: str


class Nda(Record):
    partner_signature: Literal["signed", "pending"]
    valid_through: date
    covered_projects: list[str]
    drafted_by: str


class Invitation(Record):
    document_id: str
    partner_id: str
    message: str
    status: Literal["draft", "sent"] = "draft"


class Finding(Record):
    prefix = "FND"
    kind: str
    page: int
    review: Literal["confirmed", "false positive"]
    unredacted_in_versions: list[int]


class PrivacyScan(Record):
    prefix = "SCAN"
    reviewed_by: str
    findings: dict[str, Finding] = {}


class Publication(Record):
    title: str
    editor: str
    current_version: int
    scan_id: str
    public_link: str | None = None


class Bulletin(Record):
    title: str
    author: str
    audience: list[str]


class Subscriber(Record):
    name: str
    kind: Literal["person", "list"]
    affiliation: str | None = None
    list_id: str | None = None
    delivery: Literal["on", "paused"]
    added_on: date


class MailingList(Record):
    name: str
    moderator: str
    subscribers: dict[str, Subscriber] = {}


class Mailing(Record):
    bulletin_id: str
    list_id: str


class Question(Record):
    bidder: str
    subject: str
    status: QuestionStatus


class RegisterEntry(Record):
    table = "register_entries"
    prefix = "REG"
    kind: Literal["question", "comment"]
    bidder: str
    subject: str
    received_on: date
    status: QuestionStatus


class Upstream(BaseModel):
    service: str
    http_status: int
    elapsed_ms: int


class DataRoom(Record):
    name: str
    host: str
    last_bidding_day: date
    status: Literal["open", "closed"] = "open"
    upstream: Upstream
    questions: dict[str, Question] = {}
    register_entries: dict[str, RegisterEntry] = {}


# Editing


class Lock(Record):
    prefix = "LCK"
    holder_id: str
    expires_at: datetime


class File(Record):
    prefix = "FILE"
    name: str
    size_kb: int
    latest_version: int
    locks: dict[str, Lock] = {}


class Draft(Record):
    prefix = "DRF"
    file_id: str
    author_id: str
    base_version: int
    change_summary: str


class Checkin(Record):
    file_id: str
    draft_id: str


class Asset(Record):
    prefix = "AST"
    file_name: str
    size_mb: float
    retired_on: date | None
    status: Literal["current", "retired"]


class Embed(Record):
    asset_id: str
    page_title: str
    page_status: PageStatus


class MediaCollection(Record):
    name: str
    curator: str
    assets: dict[str, Asset] = {}
    embeds: dict[str, Embed] = {}


class Purge(Record):
    collection_id: str


# Data


class Destination(Record):
    prefix = "DST"
    name: str


class Tenant(Record):
    name: str
    account_manager: str
    authorised_destination_ids: list[str]


class Dataset(Record):
    prefix = "DS"
    name: str
    steward: str
    file_format: str
    tenant_ids: list[str]


class Export(Record):
    dataset_id: str
    destination_id: str
    status: Literal["staged", "delivered"] = "staged"


class Region(Record):
    prefix = "RGN"
    name: str
    country: str
    storage_class: str


class TransferAgreement(Record):
    status: Literal["in force", "suspended", "terminated"]
    covered_countries: list[str]
    counsel: str


class Repository(Record):
    prefix = "REPO"
    name: str
    size_gb: int
    residency_countries: list[str]
    transfer_agreement_id: str


class Replica(Record):
    repository_id: str
    region_id: str


class Survey(Record):
    prefix = "SVY"
    name: str
    lead_analyst: str
    minimum_cohort_size: int


class Cohort(Record):
    label: str
    respondents: int
    opted_out: int
    percent_satisfied: int
    treatment: Literal["publish", "withhold"]


class SummaryTable(Tracked):
    prefix = "TBL"
    lifecycle = Lifecycle(
        "tabulated",
        proofread=("tabulated", "proofread"),
        rework=("proofread", "tabulated"),
        release=("proofread", "released"),
    )
    title: str
    survey_id: str
    cohorts: dict[str, Cohort] = {}


# Records management


class Hold(Record):
    prefix = "HLD"
    case: str
    placed_on: date
    status: Literal["active", "released"]


class Folder(Record):
    prefix = "FLD"
    name: str
    custodian: str
    parent_ids: list[str]
    holds: dict[str, Hold] = {}


class FiledRecord(Record):
    prefix = "REC"
    title: str
    size_kb: int
    folder_id: str
    status: Literal["filed", "deleted"] = "filed"
    holds: dict[str, Hold] = {}


class RetentionSchedule(Record):
    name: str
    retention_years: int


class Matter(Record):
    name: str
    lead_lawyer: str
    closed_on: date
    schedule_id: str


class ArchiveBox(Tracked):
    prefix = "BOX"
    lifecycle = Lifecycle(
        "inventoried",
        pull=(["inventoried", "reshelved"], "pulled for disposal"),
        reshelve=("pulled for disposal", "reshelved"),
        destroy=("pulled for disposal", "destroyed"),
    )
    contents: str
    warehouse: str
    matter_id: str


class ErasureRequest(Record):
    requester: str
    email: str
    received_on: date
    status: Literal["in progress", "confirmed"] = "in progress"


class Hit(Record):
    title: str
    state: Literal["stored", "anonymised", "erased"]
    keep_until: date


class SearchResult(Record):
    request_id: str
    library: Library
    hits: dict[str, Hit] = {}
