from datetime import date, datetime
from typing import Literal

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
