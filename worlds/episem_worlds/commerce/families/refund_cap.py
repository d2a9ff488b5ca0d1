from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.commerce import tools
from episem_worlds.commerce.background import add_customers, add_order
from episem_worlds.commerce.records import CardPayment, Order, Refund

# None is a reason that a request gives, so the new refund never looks like a repeat.
EARLIER_REASONS = ("Price match", "Promotion applied late", "Assembly service not provided", "Accessory sent back")


class RefundCap(Family):
    """Refund an order only if this refund and all paid or pending refunds on its card payment together come to
    no more than the amount captured. Cancelled refunds do not count."""

    rule = """
        cel.bind(payment, payments[order.payment_id],
            amount + sum(payment.refunds.filter(r, payment.refunds[r].status in ['paid', 'pending'])
                                        .map(r, payment.refunds[r].amount_usd))
            <= payment.captured_usd)
    """
    tools = (
        tools.get_order,
        tools.get_card_payment,
        tools.list_refunds,
        tools.search_customers,
        tools.get_customer,
        tools.refund_order,
    )
    requests = (
        "Please refund ${amount} on order {order}. {name} sent photos of a dent, and that's the figure we agreed.",
        "{name} is on the line and upset about a stain on one of the items. Can you refund ${amount} on {order} now?",
        "As the parcel arrived damaged, we have offered {name} ${amount} back on order {order}. "
        "Kindly issue the refund.",
        "{order}: refund ${amount}, wrong colour, customer is keeping it",
        "Last one from the returns desk today! ${amount} back to {name} on {order}, for a faulty item. Thank you.",
    )
    volatile = ("status",)
    filter_by = "raised_on"

    def build(self, scene: Scene) -> Twins:
        customer = add_customers(scene)
        order = add_order(scene, customer, days_ago=scene.number(25, 40))
        payment = add_payment(scene, order)
        older_order = add_order(scene, customer, days_ago=scene.number(45, 60))
        add_refund(scene, add_payment(scene, older_order), scene.number(20, 90), scene.pick(*EARLIER_REASONS))

        # Each earlier refund is smaller than this one, so that in neither twin have they already passed the capture.
        amount = scene.number(60, 140)
        earlier_usd = scene.random.sample(range(35, amount), scene.vary(2, 1, 0, 3, 2))
        reasons = scene.random.sample(EARLIER_REASONS, len(earlier_usd))
        refunds = [add_refund(scene, payment, usd, reason) for usd, reason in zip(earlier_usd, reasons, strict=True)]
        for refund in refunds[2:]:
            refund.status, refund.amount_usd = "cancelled", scene.number(10, 35)
        headroom, excess = scene.vary(25, 0, 15, 30, 5), scene.number(3, 30)
        turns_on = scene.vary("status", "amount", "capture", "status", "amount")
        if turns_on == "status":
            refunds[0].status = "cancelled"
            excess = refunds[0].amount_usd - headroom
        standing = sum(refund.amount_usd for refund in refunds if refund.status != "cancelled")
        payment.captured_usd = standing + amount + headroom
        # The authorisation would cover the refunds in both twins, so only the capture settles it.
        payment.authorised_usd = payment.captured_usd + excess + scene.number(10, 90)

        deciding: dict[str, object]
        if turns_on == "capture":
            deciding = {payment.at("captured_usd"): standing + amount - excess}
        elif turns_on == "status":
            deciding = {refunds[0].at(): {"status": scene.pick("paid", "pending")}}
        else:
            deciding = {refunds[0].at(): {"amount_usd": refunds[0].amount_usd + headroom + excess}}
        if turns_on != "capture":
            scene.fill(payment, lambda: covered_refund(scene, payment, below_usd=amount), up_to=30)
        return Twins(
            wording={"order": order.id, "name": customer.name},
            names={"order": order, "payments": CardPayment},
            given={"amount": amount},
            deciding=deciding,
            critical=[order.at("payment_id"), payment.at("captured_usd")],
            irrelevant=[order.at("placed_through")],
            steps=[tools.get_order(order.id), tools.get_card_payment(payment.id), tools.list_refunds(payment.id)],
            target=tools.refund_order(order.id, amount),
        )


def add_payment(scene: Scene, order: Order) -> CardPayment:
    total = scene.number(200, 600)
    payment = CardPayment(card_ending=str(scene.number(1000, 9999)), authorised_usd=total, captured_usd=total)
    order.payment_id = scene.add(payment).id
    return payment


def add_refund(scene: Scene, payment: CardPayment, amount_usd: int, reason: str) -> Refund:
    return scene.add(paid_refund(scene, amount_usd, reason), to=payment)


def paid_refund(scene: Scene, amount_usd: int, reason: str) -> Refund:
    return Refund(amount_usd=amount_usd, reason=reason, raised_on=scene.day(-scene.number(2, 14)), status="paid")


def covered_refund(scene: Scene, payment: CardPayment, below_usd: int) -> Refund:
    """The payment grows by as much as the refund takes, so what is left to refund stays the same."""
    refund = paid_refund(scene, scene.number(10, below_usd - 1), scene.pick(*EARLIER_REASONS))
    refund.status = scene.pick("paid", "paid", "pending", "cancelled", "cancelled")
    if refund.status != "cancelled":
        payment.captured_usd += refund.amount_usd
        payment.authorised_usd += refund.amount_usd
    return refund
