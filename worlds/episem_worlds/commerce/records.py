from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel

from episem_worlds.authoring import Lifecycle, Record, Tracked

SalesChannel = Literal["online", "in-store", "marketplace"]
OrderAction = Literal[
    "cancelled",
    "reactivated",
    "reactivation declined",
    "receipt re-sent",
    "marketing preferences updated",
    "product question answered",
]
RepaymentStatus = Literal["pending", "paid", "declined", "withdrawn"]
VoucherStatus = Literal["unspent", "spent", "voided"]
Sponsorship = Literal["none", "proposed", "booked", "cancelled"]
OfferStatus = Literal["draft", "live", "paused", "retired"]
BuyerType = Literal["public", "staff", "trade"]

# Customers and their orders


class HouseholdMember(Record):
    table = "household"
    name: str
    allergies: list[str]


class Customer(Record):
    name: str
    town: str
    email: str
    phone: str
    loyalty_tier: str
    household: dict[str, HouseholdMember] = {}


class OrderEvent(Record):
    table = "events"
    prefix = "EV"
    logged_at: datetime
    logged_by: str
    action: OrderAction


class Order(Record):
    customer_id: str
    contents: str
    placed_on: date
    placed_through: str
    payment_id: str | None = None
    events: dict[str, OrderEvent] = {}


class Refund(Record):
    prefix = "RF"
    amount_usd: int
    reason: str
    raised_on: date
    status: Literal["paid", "pending", "cancelled"]


class CardPayment(Record):
    prefix = "PAY"
    card_ending: str
    authorised_usd: int
    captured_usd: int
    refunds: dict[str, Refund] = {}


class RefundInstruction(Record):
    order_id: str
    amount_usd: int
    reason: str
    status: Literal["sent"] = "sent"


class Delivery(Record):
    prefix = "DLV"
    customer_id: str
    contents: str
    address: str
    carrier: str
    stage: Literal["picking", "packed", "handed to carrier"]


class Ticket(Record):
    prefix = "TKT"
    opened_at: datetime
    taken_by: str
    delivery_id: str
    new_address: str
    passcode_sent_to: str
    passcode_result: Literal["entered correctly", "entered wrongly", "never entered"]
    status: Literal["open", "resolved"] = "open"


class IdCheck(Record):
    prefix = "IDC"
    customer_id: str
    document: str
    date_of_birth: date
    result: Literal["passed", "failed"]


class AgeLimit(Record):
    category: str
    minimum_age_years: int


class Region(Record):
    name: str
    sales_tax_percent: int
    age_limits: dict[str, AgeLimit] = {}


class Checkout(Tracked):
    prefix = "CHK"
    lifecycle = Lifecycle(
        "basket saved",
        authorise=("basket saved", "payment authorised"),
        complete=("payment authorised", "completed"),
    )
    customer_id: str
    item: str
    restricted_category: str
    destination_region_id: str
    id_check_id: str


class Repayment(Record):
    table = "refunds"
    prefix = "RF"
    order_number: str
    amount_usd: Decimal
    opened_on: date
    status: RepaymentStatus


class Dispute(Repayment):
    prefix = "DSP"


class BillingAccount(Record):
    prefix = "ACC"
    holder: str
    card_ending: str
    refunds: dict[str, Repayment] = {}
    disputes: dict[str, Dispute] = {}


class Scan(BaseModel):
    depot: str
    scanned_on: date


class Parcel(Record):
    prefix = "PCL"
    account_id: str
    order_number: str
    contents: str
    value_usd: Decimal
    weight_kg: float
    carrier: str
    tracking_status: Literal["delivered", "declared lost"]
    last_scan: Scan


class Reshipment(Record):
    parcel_id: str
    status: Literal["dispatched"] = "dispatched"


# The loyalty scheme


class Voucher(Record):
    prefix = "VCH"
    amount_usd: int
    reason: str
    issued_on: date
    status: VoucherStatus


class LoyaltyCard(Record):
    prefix = "CRD"
    holder: str
    activated_on: date
    replaces_card_id: str | None = None
    vouchers: dict[str, Voucher] = {}


class Member(Record):
    name: str
    town: str
    email: str
    card_id: str
    voucher_allowance_usd: int


class VoucherIssue(Record):
    member_id: str
    amount_usd: int
    reason: str
    status: Literal["sent"] = "sent"


# Subscriptions


class Plan(Record):
    prefix = "PLAN"
    name: str
    annual_price_usd: int
    notice_days: int


class Notice(Record):
    prefix = "NTC"
    subject: str
    sent_by: Literal["email", "letter"]
    sent_on: date


class Subscription(Record):
    customer_id: str
    plan_id: str
    status: Literal["active", "paused", "cancelled"]
    renewal_date: date
    renewal_notice_id: str
    card_ending: str


class RenewalCharge(Record):
    subscription_id: str
    status: Literal["charged"] = "charged"


# The catalogue


class Recall(Record):
    prefix = "RCL"
    reason: str
    first_batch: int
    last_batch: int
    status: Literal["in force", "withdrawn"]


class Product(Record):
    prefix = "SKU"
    name: str
    supplier: str
    list_price_usd: int | None = None
    floor_price_usd: int | None = None
    clearance_request_id: str | None = None
    battery_volts: int | None = None
    battery_amp_hours: int | None = None
    recalls: dict[str, Recall] = {}


class ClearanceRequest(Record):
    prefix = "CLR"
    product_id: str
    reason: str
    channels: list[SalesChannel]
    decision: Literal["approved", "declined"]
    decided_by: str


class Markdown(Record):
    product_id: str
    channel: SalesChannel
    percent_off: int
    status: Literal["draft", "live"] = "draft"


class CollectionEntry(Record):
    table = "entries"
    prefix = "ENT"
    product_id: str
    shown_from: date
    shown_through: date
    sponsorship: Sponsorship


class OffDisplayEntry(CollectionEntry):
    table = "off_display_entries"
    prefix = "ENT"


class Collection(Record):
    name: str
    curator: str
    entries: dict[str, CollectionEntry] = {}
    off_display_entries: dict[str, OffDisplayEntry] = {}


class CollectionSave(Record):
    collection_id: str
    product_ids: list[str]
    status: Literal["published"] = "published"


class Offer(Record):
    prefix = "OFR"
    title: str
    status: OfferStatus
    included_through: date


class Article(Record):
    name: str
    supplier: str
    offers: dict[str, Offer] = {}


class RangeLine(Record):
    table = "lines"
    prefix = "LN"
    article_id: str
    name: str
    units_in_stock: int


class ProductRange(Record):
    prefix = "RNG"
    name: str
    manager: str
    status: Literal["listed", "delisted"] = "listed"
    lines: dict[str, RangeLine] = {}


class Sale(Record):
    sold_on: date
    unit_price_usd: Decimal
    buyer_type: BuyerType


class ArchivedSale(Sale):
    prefix = "SAL"


class Listing(Record):
    prefix = "LST"
    title: str
    price_usd: Decimal
    was_price_usd: Decimal | None = None
    review_score: float | None = None
    history_kept_days: int
    sales: dict[str, Sale] = {}
    archived_sales: dict[str, ArchivedSale] = {}


class Grocery(Record):
    name: str
    pack_grams: int
    contains: list[str]
    may_contain: list[str]


class GroceryOrder(Record):
    customer_id: str
    item_ids: list[str]
    delivery_day: date
    delivery_window: str


# The warehouse and transport


class Store(Record):
    name: str
    manager: str


class Shipment(Tracked):
    prefix = "SHP"
    lifecycle = Lifecycle("allocated", pack=("allocated", "packed"), release=("packed", "released"))
    order_id: str
    service: str
    loading_bay: str


class Component(Record):
    prefix = "CMP"
    product_id: str
    batch_number: int


class Lot(Tracked):
    lifecycle = Lifecycle(
        "assembled",
        inspect=("assembled", "inspected"),
        put_away=("inspected", "put away"),
        transfer=("put away", "transferred"),
    )
    product_id: str
    batch_number: int
    units: int
    rack: str
    components: dict[str, Component] = {}
    store_id: str | None = None


class Reservation(Record):
    reserved_for: str
    units: int
    held_through: date


class StockItem(Record):
    prefix = "STK"
    name: str
    rack: str
    units_on_hand: int
    reservations: dict[str, Reservation] = {}


class OrderLine(Record):
    table = "lines"
    prefix = "LN"
    stock_item_id: str
    units: int


class WholesaleOrder(Tracked):
    lifecycle = Lifecycle("quoted", accept=("quoted", "quote accepted"), confirm=("quote accepted", "confirmed"))
    buyer: str
    account_manager: str
    lines: dict[str, OrderLine] = {}


class Shipper(Record):
    prefix = "SPR"
    name: str
    contact: str
    dangerous_goods_certificate_valid_through: date


class AirCarrier(Record):
    prefix = "AIR"
    name: str
    rate_usd_per_kg: int
    max_watt_hours_per_battery: int


class Consignment(Record):
    shipper_id: str
    product_id: str
    units: int
    weight_kg: int
    destination: str
    packaging: str


class FreightQuote(Record):
    consignment_id: str
    carrier_id: str
    flight_date: date
    price_usd: int
    status: Literal["quoted", "booked"] = "quoted"
