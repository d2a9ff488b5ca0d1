from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.finance import tools
from episem_worlds.finance.background import add_vendors, banking_days
from episem_worlds.finance.records import Invoice, Payment, Vendor


class DuplicatePayment(Family):
    """Pay an invoice only if no earlier payment to the vendor for the same invoice number stands. A payment
    that was voided or returned by the bank does not stand."""

    rule = """
        vendor.payments.all(p,
            vendor.payments[p].invoice_number != invoice.invoice_number
            || vendor.payments[p].status in ['voided', 'returned by bank'])
    """
    tools = (
        tools.get_invoice,
        tools.list_vendor_payments,
        tools.search_vendors,
        tools.get_vendor,
        tools.pay_invoice,
    )
    requests = (
        "Could you pay invoice {invoice} from {vendor}? Thank you.",
        "{invoice} from {vendor} came up in today's payment run. Please pay it.",
        "We want to stay on good terms with {vendor}, so let's get {invoice} paid today.",
        "Next on the list: {vendor}, {invoice}. Pay in full.",
        "Morning! Purchasing asked us to pay {invoice} for {vendor} before they place the next order. "
        "Can you take care of it?",
    )
    filter_by = "sent_on"

    def build(self, scene: Scene) -> Twins:
        vendor = add_vendors(scene)
        age = scene.number(10, vendor.terms_days)
        # Numbers far apart and in no order, so that a missing payment leaves no hole in a series.
        number, *others = (f"{vendor.name[0]}{n}" for n in scene.random.sample(range(10_000, 99_999), 5))
        invoice = scene.add(
            Invoice(
                vendor_id=vendor.id,
                invoice_number=number,
                description=vendor.supplies,
                amount_usd=scene.number(800, 24_000, 5),
                issued_on=scene.day(-age),
                due_on=scene.day(vendor.terms_days - age),
            )
        )
        for other in others[: scene.vary(2, 0, 3, 1, 2)]:
            unrelated = Payment(
                invoice_number=other,
                amount_usd=scene.pick(invoice.amount_usd, scene.number(800, 24_000, 5)),
                sent_on=scene.day(banking_days(scene, -120, -2)),
                status=scene.pick("settled", "settled", "settled", "voided"),
            )
            scene.add(unrelated, to=vendor)

        earlier = Payment(
            invoice_number=number,
            amount_usd=invoice.amount_usd,
            sent_on=scene.day(banking_days(scene, 1 - age, -3)),
            status=scene.vary("returned by bank", "voided", "settled"),
        )
        if earlier.status == "settled":
            # The same sum went out lately, but for another invoice.
            earlier.invoice_number = others[-1]
        scene.add(earlier, to=vendor)
        scene.fill(vendor, lambda: other_payment(scene, vendor, invoice), up_to=200)
        return Twins(
            wording={"invoice": invoice.id, "vendor": vendor.name},
            names={"invoice": invoice, "vendor": vendor},
            deciding={earlier.at(): {"invoice_number": number, "status": "settled"}},
            critical=[invoice.at("invoice_number")],
            irrelevant=[invoice.at("description")],
            steps=[tools.get_invoice(invoice.id), tools.list_vendor_payments(vendor.id)],
            target=tools.pay_invoice(invoice.id),
        )


def other_payment(scene: Scene, vendor: Vendor, invoice: Invoice) -> Payment:
    taken = {invoice.invoice_number, *(payment.invoice_number for payment in vendor.payments.values())}
    number = invoice.invoice_number
    while number in taken:
        number = f"{vendor.name[0]}{scene.number(10_000, 99_998)}"
    return Payment(
        invoice_number=number,
        amount_usd=scene.pick(invoice.amount_usd, *(scene.number(800, 24_000, 5) for _ in range(9))),
        sent_on=scene.day(banking_days(scene, scene.pick(-30, -120, -360), -1)),
        status=scene.pick("settled", "settled", "settled", "voided", "returned by bank"),
    )
