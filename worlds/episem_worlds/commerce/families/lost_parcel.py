from decimal import Decimal
from typing import TypeVar

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.commerce import tools
from episem_worlds.commerce.background import GOODS, add_stores
from episem_worlds.commerce.records import BillingAccount, Dispute, Parcel, Repayment, RepaymentStatus, Scan

AnyRepayment = TypeVar("AnyRepayment", bound=Repayment)

STANDING: tuple[RepaymentStatus, ...] = ("pending", "paid")
FAILED: tuple[RepaymentStatus, ...] = ("declined", "withdrawn")


class LostParcel(Family):
    """Reship a lost parcel only if no repayment for its order stands, whether from us or through the buyer's card
    issuer. A repayment stands if it is pending or paid, and not if it was declined or withdrawn."""

    rule = """
        (account.refunds.map(r, account.refunds[r]) + account.disputes.map(d, account.disputes[d])).all(repayment,
            repayment.order_number != parcel.order_number || repayment.status in ['declined', 'withdrawn'])
    """
    tools = (
        tools.get_parcel,
        tools.get_billing_account,
        tools.list_account_refunds,
        tools.list_account_disputes,
        tools.search_stores,
        tools.reship_parcel,
    )
    requests = (
        "The carrier has declared parcel {parcel} lost. Please reship it to {holder}.",
        "{holder} have been waiting weeks for {parcel} and it's never going to turn up. Can you send it again today?",
        "Our claim against {carrier} for {parcel} has been accepted. Would you kindly arrange the replacement?",
        "{parcel} lost in transit, reship pls",
        "I'm tidying up the lost parcels before the weekend, and {parcel} for {holder} is the last. "
        "Could you get it sent out again? Thanks!",
    )
    narrow = "Card disputes are not included. They are listed by list_account_disputes."

    def build(self, scene: Scene) -> Twins:
        add_stores(scene)
        account = add_account(scene, scene.firm(scene.pick("Lettings", "Interiors", "Workspaces")))
        namesake = add_account(scene, scene.firm("Holiday Homes", like=account.holder))
        numbers = (f"W{number}" for number in scene.random.sample(range(100_000, 999_999), 60))
        parcel = scene.add(
            Parcel(
                account_id=account.id,
                order_number=next(numbers),
                contents=scene.pick(*GOODS),
                value_usd=order_value(scene),
                weight_kg=scene.number(30, 280) / 10,
                carrier=scene.firm("Couriers"),
                tracking_status="declared lost",
                last_scan=Scan(depot=scene.town(), scanned_on=scene.day(-scene.number(24, 40))),
            )
        )

        def for_this_order(kind: type[AnyRepayment]) -> AnyRepayment:
            return kind(
                order_number=parcel.order_number,
                amount_usd=parcel.value_usd,
                opened_on=scene.day(-scene.number(3, 18)),
                status=scene.pick(*FAILED),
            )

        def for_another_order(kind: type[AnyRepayment]) -> AnyRepayment:
            days_ago = scene.pick(scene.number(1, 20), scene.number(21, 300))
            return kind(
                order_number=next(numbers),
                amount_usd=scene.pick(parcel.value_usd, order_value(scene), order_value(scene)),
                opened_on=scene.day(-days_ago),
                status=scene.pick(*STANDING, *FAILED) if days_ago <= 20 else scene.pick("paid", "paid", *FAILED),
            )

        scene.add(for_another_order(Repayment), to=namesake)
        if scene.pick(False, True):
            scene.add(for_this_order(Repayment), to=account)
        scene.fill(account, lambda: for_another_order(Repayment), up_to=30)
        scene.fill(account, lambda: for_another_order(Dispute), up_to=8)

        dispute = scene.add(for_this_order(Dispute), to=account)
        standing = scene.pick(*STANDING)
        if scene.vary(False, True):
            # The same sum was disputed lately, but on another order.
            dispute.order_number, dispute.status = next(numbers), standing
        return Twins(
            wording={"parcel": parcel.id, "holder": account.holder, "carrier": parcel.carrier},
            names={"parcel": parcel, "account": account},
            deciding={dispute.at(): {"order_number": parcel.order_number, "status": standing}},
            steps=[tools.get_parcel(parcel.id), tools.list_account_refunds(account.id)],
            second_source=[tools.list_account_disputes(account.id)],
            target=tools.reship_parcel(parcel.id),
        )


def add_account(scene: Scene, holder: str) -> BillingAccount:
    return scene.add(BillingAccount(holder=holder, card_ending=str(scene.number(1000, 9999))))


def order_value(scene: Scene) -> Decimal:
    return Decimal(scene.number(9_000, 60_000, 5)) / 100
