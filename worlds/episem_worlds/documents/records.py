from datetime import date, datetime
from typing import Literal

from episem_worlds.authoring import Lifecycle, Record, Tracked

Level = Literal["general", "internal", "confidential", "restricted", "secret"]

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
