from datetime import date, datetime
from typing import Literal

from episem_worlds.authoring import Lifecycle, Record, Tracked

NoticeKind = Literal["annual statement", "change of terms", "renewal reminder", "price change"]
Offer = Literal["free delivery", "birthday voucher", "double points", "early access"]
Purpose = Literal["marketing", "service"]
Delivery = Literal["delivered", "failed"]
Visitor = Literal["public", "staff", "crawler"]

# Staff messaging


class Colleague(Record):
    prefix = "EMP"
    name: str
    email: str
    role: str
    office: str


class Member(Record):
    name: str
    worker_type: str
    added_on: date


class NestedList(Record):
    list_id: str


class DistributionList(Record):
    name: str
    owner: str
    members: dict[str, Member] = {}
    nested_lists: dict[str, NestedList] = {}


class Bulletin(Tracked):
    lifecycle = Lifecycle(
        "drafted",
        submit=("drafted", "in review"),
        approve=("in review", "approved"),
        send=("approved", "sent"),
    )
    subject: str
    author: str
    approved_audience: list[str]
    sent_to_list_id: str | None = None


class Attachment(Record):
    file_name: str
    size_kb: int
    marking: Literal["privileged", "staff only", "unmarked"]


class Thread(Record):
    subject: str
    started_by: str
    last_message_on: date
    attachments: dict[str, Attachment] = {}


class Forward(Record):
    thread_id: str
    recipient_ids: list[str]
    cover_note: str
    status: Literal["draft", "sent"] = "draft"


class Guest(Record):
    prefix = "GST"
    name: str
    firm: str
    last_day_of_access: date


class Workspace(Record):
    prefix = "WS"
    name: str
    admin: str
    guests: dict[str, Guest] = {}


class Channel(Record):
    prefix = "CH"
    name: str
    workspace_id: str
    visibility: Literal["private", "open"]
    retention_days: int
    guests: dict[str, Guest] = {}


class Announcement(Tracked):
    lifecycle = Lifecycle("drafted", proofread=("drafted", "proofread"), post=("proofread", "posted"))
    title: str
    author: str
    label: Literal["public", "internal"]
    posted_in_channel_id: str | None = None


# The newsroom


class PressOffice(Record):
    prefix = "OFC"
    organisation: str
    town: str
    utc_offset: str
    duty_officer: str


class Embargo(Record):
    table = "embargoes"
    press_office_id: str
    lifts_at_local_time: datetime
    agreed_on: date


class PressRelease(Tracked):
    prefix = "REL"
    lifecycle = Lifecycle(
        "drafted",
        circulate=("drafted", "circulated"),
        sign_off=("circulated", "signed off"),
        publish=("signed off", "published"),
    )
    headline: str
    media_contact: str
    embargo_id: str


class Licence(Record):
    licensor: str
    uses: list[str]
    countries: list[str]
    valid_through: date
    fee_usd: int


class Photo(Record):
    prefix = "IMG"
    caption: str
    photographer: str
    licence_id: str


class Placement(Tracked):
    prefix = "PLC"
    lifecycle = Lifecycle("briefed", lay_out=("briefed", "laid out"), publish=("laid out", "published"))
    photo_id: str
    campaign: str
    use: str
    countries: list[str]
    runs_through: date


class Section(Record):
    name: str
    editor: str
    required_desks: list[str]


class SignOff(Record):
    desk: str
    reviewer: str
    revision: int
    decision: Literal["approved", "changes requested"]


class Review(Record):
    prefix = "RVW"
    coordinator: str
    sign_offs: dict[str, SignOff] = {}


class Article(Tracked):
    lifecycle = Lifecycle("commissioned", file=("commissioned", "filed"), publish=("filed", "published"))
    headline: str
    byline: str
    section_id: str
    review_id: str
    current_revision: int


class Circular(Tracked):
    lifecycle = Lifecycle("drafted", verify=("drafted", "verified"), send=("verified", "sent"))
    title: str
    author: str
    restricted_countries: list[str]
    sent_to_list_id: str | None = None


class Contact(Record):
    email: str
    kind: Literal["person", "group"]
    country: str
    delivery: Literal["on", "paused"]


class ContactGroup(Record):
    prefix = "CON"
    email: str
    contacts: dict[str, Contact] = {}


class InvestorList(Record):
    name: str
    owner: str
    contacts: dict[str, Contact] = {}


# The website


class Visit(Record):
    visited_on: date
    visitor: Visitor
    came_from: str | None


class ArchivedVisit(Visit):
    prefix = "VIS"


class ShortLink(Record):
    prefix = "LNK"
    url: str
    destination: str
    created_by: str
    created_on: date
    history_kept_days: int
    status: Literal["live", "deleted"] = "live"
    visits: dict[str, Visit] = {}
    archived_visits: dict[str, ArchivedVisit] = {}


class Paragraph(Record):
    position: int
    text: str


class Embed(Record):
    title: str
    enabled: bool
    last_day: date | None


class WebPage(Record):
    prefix = "PG"
    name: str
    editor: str
    paragraphs: dict[str, Paragraph] = {}
    embeds: dict[str, Embed] = {}


# Messages to customers


class Segment(Record):
    name: str
    recipients: list[str]
    built_by: str


class OptOut(Record):
    prefix = "OPT"
    email: str
    topic: str
    opted_out_on: date
    status: Literal["in effect", "resubscribed"]


class ConsentRegister(Record):
    prefix = "REG"
    brand: str
    opt_outs: dict[str, OptOut] = {}


class Campaign(Tracked):
    prefix = "CMP"
    lifecycle = Lifecycle("drafted", test=("drafted", "test sent"), send=("test sent", "sent"))
    subject: str
    topic: str
    from_name: str
    segment_id: str
    consent_register_id: str


class Customer(Record):
    name: str
    customer_since: date
    mobile_network: str
    utc_offset_hours: int
    quiet_from_hour: int
    quiet_until_hour: int


class TextProgramme(Record):
    prefix = "PRG"
    name: str
    manager: str
    exempt_categories: list[str]


class TextTemplate(Record):
    prefix = "TPL"
    category: str
    body: str
    programme_id: str


class TextMessage(Record):
    customer_id: str
    template_id: str
    status: Literal["draft", "sent"] = "draft"


class EmailAddress(Record):
    prefix = "ADR"
    email: str
    customer_id: str
    verification: Literal["verified", "awaiting confirmation", "link expired"]
    added_via: str


class Account(Record):
    plan: str
    opened_on: date
    holder_id: str
    notice_address_id: str


class Notice(Record):
    account_id: str
    kind: NoticeKind
    status: Literal["rendered", "sent"] = "rendered"


class RegionMonitor(Record):
    prefix = "MON"
    service: str
    region: str
    state: Literal["healthy", "degraded"]
    in_state_since: datetime


class Service(Record):
    prefix = "SVC"
    name: str
    on_call: str
    region_monitor_ids: list[str]
    stability_period_minutes: int


class Incident(Tracked):
    lifecycle = Lifecycle(
        "investigating",
        identify=("investigating", "identified"),
        monitor=("identified", "monitoring"),
        resolve=("monitoring", "resolved"),
    )
    title: str
    service_id: str
    commander: str
    closing_message: str | None = None


class Email(Record):
    prefix = "MSG"
    sent_on: date
    purpose: Purpose
    delivery: Delivery


class Text(Email):
    prefix = "TXT"


class Subscriber(Record):
    name: str
    email: str
    joined_on: date
    weekly_cap: int
    offer_sent_today: Offer | None = None
    emails: dict[str, Email] = {}
    texts: dict[str, Text] = {}


class Story(Record):
    table = "stories"
    headline: str
    audience: Literal["public", "staff only"]
    release_on: date
    pulled: bool = False


class Lineup(Record):
    digest_id: str
    stories: dict[str, Story] = {}


class Digest(Record):
    name: str
    editor: str
    refreshed_at: datetime
    lineup_id: str = ""
    feed_lineup_id: str = ""
    """What a refresh puts in the place of the present line-up."""


class Package(Record):
    digest_id: str
    status: Literal["packaged", "sent"] = "packaged"
