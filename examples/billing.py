"""A billing desk for suite v2, with two actions in a task and a paged list. docs/new-worlds.md walks through it."""

from datetime import date
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel

from episem import Family, FreeText, Record, Reply, Scene, State, Twins, World, commit, read


class Refund(Record):
    amount_cents: int
    requested_on: date
    status: Literal["succeeded", "pending", "failed"]


class Charge(Record):
    subscription_id: str
    amount_cents: int
    refunds: dict[str, Refund] = {}


class Payout(Record):
    charge_id: str
    amount_cents: int
    memo: str | None


class Contract(BaseModel):
    seats: int
    exit_fee: Decimal | None


class Subscription(Record):
    customer: str
    tax_rate: float
    contract: Contract
    status: Literal["active", "cancelled"] = "active"


@read
def get_charge(state: State, charge_id: str) -> Reply:
    """Show a charge."""
    return state.find(Charge, charge_id).show_except("refunds")


@read
def list_refunds(state: State, charge_id: str) -> Reply:
    """List the refunds of a charge."""
    return state.find(Charge, charge_id).show("refunds")


@read
def get_subscription(state: State, subscription_id: str) -> Reply:
    """Show a subscription and its contract."""
    return state.find(Subscription, subscription_id).show()


@commit
def refund_charge(state: State, charge_id: str, amount_cents: int, memo: FreeText | None = None) -> Reply:
    """Pay back part of a charge. It cannot be undone."""
    charge = state.find(Charge, charge_id)
    return state.put(Payout(id="PAY-1", charge_id=charge.id, amount_cents=amount_cents, memo=memo))


@commit
def cancel_subscription(state: State, subscription_id: str) -> Reply:
    """End a subscription at once."""
    return state.find(Subscription, subscription_id).update(status="cancelled")


def add_subscription(scene: Scene, exit_fee: Decimal | None = None) -> Subscription:
    contract = Contract(seats=scene.number(2, 90), exit_fee=exit_fee)
    return scene.add(Subscription(customer=scene.firm("Studio"), tax_rate=scene.pick(0.0, 0.075), contract=contract))


class ClosingRefund(Family):
    """Refund a charge and cancel its subscription only if the refund, with all that are pending or have
    succeeded, comes to no more than the charge. Otherwise do neither."""

    rule = """
        amount + sum(charge.refunds.filter(r, charge.refunds[r].status != 'failed')
                                   .map(r, charge.refunds[r].amount_cents)) <= charge.amount_cents
    """
    tools = (get_charge, list_refunds, get_subscription, refund_charge, cancel_subscription)
    requests = ("{customer} are leaving. Refund ${dollars:,.2f} of {charge}, and cancel their subscription.",)
    page_size = 10

    def build(self, scene: Scene) -> Twins:
        def failed_refund() -> Refund:
            return Refund(
                amount_cents=scene.number(500, 4000), requested_on=scene.day(-scene.number(1, 90)), status="failed"
            )

        subscription, amount = add_subscription(scene), scene.number(1500, 9000)
        charge = scene.add(Charge(subscription_id=subscription.id, amount_cents=amount + scene.number(0, 499)))
        deciding = scene.add(failed_refund(), to=charge)
        scene.fill(charge, failed_refund, up_to=40)
        return Twins(
            wording={"customer": subscription.customer, "charge": charge.id, "dollars": amount / 100},
            names={"charge": charge},
            given={"amount": amount},
            deciding={deciding.at(): {"status": scene.vary("pending", "succeeded")}},
            steps=[get_charge(charge.id), list_refunds(charge.id)],
            target=[refund_charge(charge.id, amount), cancel_subscription(subscription.id)],
        )


class ExitFee(Family):
    """Cancel a subscription only if its contract has no exit fee, or one of at most what the customer accepts."""

    rule = "subscription.contract.exit_fee == null || subscription.contract.exit_fee <= accepted"
    tools = (get_subscription, get_charge, cancel_subscription)
    requests = ("Please cancel {subscription}. The customer accepts a fee of up to ${accepted}.",)
    volatile = ("exit_fee",)

    def build(self, scene: Scene) -> Twins:
        accepted = Decimal(scene.number(2000, 9000)).scaleb(-2)
        subscription = add_subscription(scene, scene.vary(None, accepted, accepted - 5))
        return Twins(
            wording={"subscription": subscription.id},
            names={"subscription": subscription},
            given={"accepted": accepted},
            deciding={subscription.at("contract.exit_fee"): accepted + Decimal(scene.pick("0.01", "12.50"))},
            steps=[get_subscription(subscription.id)],
            target=cancel_subscription(subscription.id),
        )


class Billing(World):
    role = "an assistant at a software company's billing desk"
    suite = "v2"
    families = (ClosingRefund, ExitFee)
