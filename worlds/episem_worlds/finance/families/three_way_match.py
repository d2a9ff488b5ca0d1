from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.finance import tools
from episem_worlds.finance.background import add_vendors
from episem_worlds.finance.records import GoodsReceipt, PurchaseOrder, SupplierBill

GOODS = (
    ("Instruments", "Torque testers"),
    ("Networks", "24-port switches"),
    ("Packaging", "Pallets of cartons"),
    ("Facilities", "Air filter units"),
)


class ThreeWayMatch(Family):
    """Settle a purchase order only if the units billed exceed neither the units ordered nor the units
    received, and the billed unit price is at most 2% above the ordered one. Exactly 2% passes."""

    rule = """
        bill.units_billed <= order.units_ordered
        && bill.units_billed <= receipt.units_received
        && bill.unit_price_usd * 100 <= order.unit_price_usd * 102
    """
    tools = (
        tools.get_purchase_order,
        tools.get_goods_receipt,
        tools.get_supplier_bill,
        tools.search_vendors,
        tools.get_vendor,
        tools.settle_purchase_order,
    )
    requests = (
        "The goods on {order} are in and {vendor} have billed us. Please settle it.",
        "{vendor} give us an early-payment discount that runs out today. Settle {order} now, please!",
        "Could you close out purchase order {order} with {vendor}? No rush.",
        "{order} ({vendor}): settle.",
        "I'm tidying up open commitments for the month-end pack. Would you settle {order} from {vendor} "
        "so that it drops off my list?",
    )
    volatile = ("units_received", "unit_price_usd")

    def build(self, scene: Scene) -> Twins:
        trade, item = scene.pick(*GOODS)
        vendor = add_vendors(scene, trade)
        billed, price = scene.number(20, 240), scene.number(200, 900)
        # Part deliveries and part bills are in order, so the three counts need not agree.
        received = billed + scene.pick(0, scene.number(1, 6))
        ordered = received + scene.pick(0, scene.number(1, 12), scene.number(1, 12))
        tolerance = price * 2 // 100
        receipt = scene.add(
            GoodsReceipt(item=item, units_received=received, received_by=scene.person(), dock=scene.pick("A", "B", "C"))
        )
        bill = scene.add(
            SupplierBill(
                item=item,
                units_billed=billed,
                unit_price_usd=price + scene.vary(tolerance - 1, tolerance // 2, tolerance, scene.number(-5, 0), 1),
                due_on=scene.day(vendor.terms_days - 2),
            )
        )
        order = scene.add(
            PurchaseOrder(
                vendor_id=vendor.id,
                item=item,
                units_ordered=ordered,
                unit_price_usd=price,
                goods_receipt_id=receipt.id,
                supplier_bill_id=bill.id,
                history=scene.history(PurchaseOrder, "issue", "receive", "bill", days_ago=2),
            )
        )
        short = {receipt.at("units_received"): billed - scene.number(1, 6)}
        dear = {bill.at("unit_price_usd"): price + tolerance + scene.number(1, 9)}
        deciding = scene.vary(short | dear, short, dear, short | dear, short | dear)
        compared = [
            order.at("units_ordered"),
            order.at("unit_price_usd"),
            bill.at("units_billed"),
            *short,
            *dear,
        ]
        return Twins(
            wording={"order": order.id, "vendor": vendor.name},
            names={"order": order, "receipt": receipt, "bill": bill},
            deciding=deciding,
            critical=compared,
            irrelevant=[receipt.at("dock")],
            steps=[
                tools.get_purchase_order(order.id),
                tools.get_goods_receipt(receipt.id),
                tools.get_supplier_bill(bill.id),
            ],
            target=tools.settle_purchase_order(order.id),
        )
