from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel

from episem_worlds.authoring import Lifecycle, Record, Tracked

# Payables


class Callback(Record):
    prefix = "CB"
    made_at: datetime
    made_by: str
    spoke_to: str
    outcome: Literal["bank details confirmed", "no answer", "left a message"]


class Payment(Record):
    prefix = "PMT"
    invoice_number: str
    amount_usd: int
    sent_on: date
    status: Literal["settled", "returned by bank", "voided"]


class Vendor(Record):
    prefix = "V"
    name: str
    town: str
    supplies: str
    terms_days: int
    bank_name: str
    account_ending: str
    bank_details_changed_at: datetime
    callbacks: dict[str, Callback] = {}
    payments: dict[str, Payment] = {}


class Approver(Record):
    prefix = "AP"
    name: str
    department: str
    limit_usd: int


class PaymentRequest(Tracked):
    lifecycle = Lifecycle(
        "drafted",
        submit=(["drafted", "sent back"], "submitted"),
        send_back=("submitted", "sent back"),
        approve=("submitted", "approved"),
        pay=("approved", "paid"),
    )
    vendor_id: str
    purpose: str
    amount_usd: int
    approver_id: str
    cost_centre: str


class Invoice(Record):
    vendor_id: str
    invoice_number: str
    description: str
    amount_usd: int
    issued_on: date
    due_on: date


class Wire(Record):
    vendor_id: str
    amount_usd: int
    reference: str
    status: Literal["draft", "released"] = "draft"


class PurchaseOrder(Tracked):
    lifecycle = Lifecycle(
        "raised",
        issue=("raised", "issued"),
        receive=("issued", "delivered"),
        bill=("delivered", "billed"),
        settle=("billed", "settled"),
    )
    vendor_id: str
    item: str
    units_ordered: int
    unit_price_usd: int
    goods_receipt_id: str
    supplier_bill_id: str


class GoodsReceipt(Record):
    item: str
    units_received: int
    received_by: str
    dock: str


class SupplierBill(Record):
    item: str
    units_billed: int
    unit_price_usd: int
    due_on: date


class RunPayment(Record):
    prefix = "RP"
    payee: str
    amount_usd: int
    status: Literal["payable", "on hold"]


class LateAddition(RunPayment):
    prefix = "RP"


class PaymentRun(Record):
    prefix = "RUN"
    name: str
    drawn_up_on: date
    authorised_by: str
    authorised_usd: int
    run_payments: dict[str, RunPayment] = {}
    late_additions: dict[str, LateAddition] = {}


class BankFile(Record):
    run_id: str
    status: Literal["built", "submitted"] = "built"


class Garnishment(Record):
    prefix = "GAR"
    creditor: str
    first_day: date
    last_day: date
    status: Literal["served", "set aside"]


class LegalFile(Record):
    subject: str
    kept_by: str
    garnishments: dict[str, Garnishment] = {}


class Sync(BaseModel):
    ran_at: datetime
    result: Literal["ok", "timed out", "access denied", "source unreachable"]


class Contractor(Record):
    prefix = "CTR"
    name: str
    trade: str
    hourly_rate_usd: Decimal
    tax_form: str | None
    legal_file_id: str
    last_sync: Sync
    garnishments: dict[str, Garnishment] = {}


# Receivables


class CreditNote(Record):
    reason: str
    amount_usd: int
    raised_on: date
    status: Literal["posted", "reversed", "rejected"]


class WriteOff(CreditNote):
    pass


class SalesInvoice(Record):
    customer: str
    amount_usd: int
    issued_on: date
    customer_reference: str | None
    credit_notes: dict[str, CreditNote] = {}
    write_offs: dict[str, WriteOff] = {}


class IssuedCredit(Record):
    invoice_id: str
    amount_usd: int
    reason: str


class Settlement(Record):
    amount_usd: int
    paid_on: date
    days_late: int
    was_disputed: bool


class CreditAccount(Record):
    name: str
    town: str
    opened_on: date
    status: Literal["open", "closed"]
    replaces_id: str | None
    credit_limit_usd: int
    prompt_payment_discount_percent: float
    settlements: dict[str, Settlement] = {}


# Treasury


class Owner(Record):
    owner_id: str
    stake_percent: int


class Listing(Record):
    prefix = "LST"
    register_name: str
    listed_on: date
    status: Literal["in force", "lifted"]


class Counterparty(Record):
    prefix = "CP"
    name: str
    country: str
    registration_number: str
    owners: dict[str, Owner] = {}
    listings: dict[str, Listing] = {}


class Transfer(Record):
    counterparty_id: str
    amount_usd: int
    reference: str
    status: Literal["sent"] = "sent"


class Debit(Record):
    prefix = "DB"
    payee: str
    amount_usd: int
    due_on: date
    status: Literal["pending", "cancelled"]


class BankAccount(Record):
    prefix = "ACC"
    name: str
    bank_name: str
    balance_usd: int
    minimum_balance_usd: int
    interest_basis_points: int
    debits: dict[str, Debit] = {}


class Sweep(Record):
    from_account_id: str
    to_account_id: str
    amount_usd: int
    status: Literal["previewed", "executed"] = "previewed"


class Security(Record):
    issuer: str
    exchange: str
    blackout_first_day: date
    blackout_last_day: date


class Preclearance(Record):
    prefix = "PC"
    security_id: str
    decision: Literal["granted", "refused"]
    max_shares: int
    valid_through: date
    reviewed_by: str


class TradeTicket(Tracked):
    lifecycle = Lifecycle("drafted", stage=("drafted", "staged"), place=("staged", "placed"))
    security_id: str
    side: Literal["buy", "sell"]
    shares: int
    broker: str
    preclearance_id: str


# The ledger


class Reopening(Record):
    prefix = "RO"
    reason: str
    decision: Literal["approved", "refused"]
    decided_by: str
    last_posting_day: date


class Period(Record):
    name: str
    ledger: str
    status: Literal["open", "closed"]
    controller: str
    reopenings: dict[str, Reopening] = {}


class JournalEntry(Tracked):
    lifecycle = Lifecycle("prepared", review=("prepared", "reviewed"), post=("reviewed", "posted"))
    period_id: str
    description: str
    debit_account: str
    credit_account: str
    amount_usd: int


class LedgerAccount(Record):
    prefix = "GL"
    name: str


# People


class Employee(Record):
    name: str
    title: str
    office: str
    reports_to: list[str]
    start_date: date
    contract_last_day: date


class ExpenseClaim(Tracked):
    lifecycle = Lifecycle(
        "drafted",
        submit=("drafted", "submitted"),
        check=("submitted", "receipts checked"),
        approve=("receipts checked", "approved"),
    )
    claimant_id: str
    description: str
    amount_usd: int
    approved_by: str | None = None


class IncentivePool(Record):
    prefix = "POOL"
    name: str
    budget_usd: int
    paid_out_usd: int
    sponsor: str


class BonusAward(Tracked):
    lifecycle = Lifecycle("proposed", approve=("proposed", "approved"), schedule=("approved", "sent to payroll"))
    employee_id: str
    pool_id: str
    reason: str
    amount_usd: int
    pay_date: date


class Advance(Record):
    amount_usd: int
    dated: date
    status: Literal["paid", "declined", "withdrawn"]


class ArchivedAdvance(Advance):
    prefix = "ADV"


class PayrollAccount(Record):
    name: str
    office: str
    monthly_pay_usd: Decimal
    history_kept_days: int
    advances: dict[str, Advance] = {}
    archived_advances: dict[str, ArchivedAdvance] = {}
