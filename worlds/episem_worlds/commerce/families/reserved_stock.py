from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.commerce import tools
from episem_worlds.commerce.background import GOODS, add_customers
from episem_worlds.commerce.records import OrderLine, Reservation, StockItem, WholesaleOrder

BUYERS = ("Interiors", "Lettings", "Home Stores", "Workspaces")


class ReservedStock(Family):
    """Confirm a wholesale order only if, for every line, the stock item's units on hand less its open reservations
    are at least the units ordered. A reservation is open if it is held through today or later."""

    rule = """
        order.lines.all(l, cel.bind(item, stock[order.lines[l].stock_item_id],
            item.units_on_hand
            - sum(item.reservations.filter(r, item.reservations[r].held_through >= today)
                                   .map(r, item.reservations[r].units))
            >= order.lines[l].units))
    """
    tools = (
        tools.get_wholesale_order,
        tools.get_stock_position,
        tools.search_stock,
        tools.search_customers,
        tools.confirm_wholesale_order,
    )
    requests = (
        "Please confirm wholesale order {order} for {buyer}. They have accepted our quote.",
        "{buyer} say they'll go elsewhere unless they hear from us today. Can you confirm {order} right away?",
        "Good news: {buyer} said yes! Would you send the confirmation for {order}?",
        "{order} ({buyer}) - confirm",
        "I'm closing off this week's trade sales and {order}, for {buyer}, is still waiting on us. "
        "Kindly confirm it when you can.",
    )

    def build(self, scene: Scene) -> Twins:
        add_customers(scene)
        order = scene.add(
            WholesaleOrder(
                buyer=scene.firm(scene.pick(*BUYERS)),
                account_manager=scene.person(),
                history=scene.history(WholesaleOrder, "accept", days_ago=scene.number(0, 2)),
            )
        )
        kinds = scene.random.sample(GOODS, 3)
        item, other = (add_stock(scene, scene.firm(kind)) for kind in kinds[:2])
        add_reservation(scene, add_stock(scene, scene.firm(kinds[2], like=item.name)), scene.number(1, 14))
        line, other_line = (
            scene.add(OrderLine(stock_item_id=each.id, units=scene.number(50, 150, 5)), to=order)
            for each in (item, other)
        )
        for _ in range(scene.vary(1, 0, 0, 2, 1)):
            add_reservation(scene, item, scene.pick(-9, -1, 0, 6, 13))
        for _ in range(scene.number(0, 2)):
            add_reservation(scene, other, scene.pick(-9, -1, 0, 6, 13))

        spare, other_spare, shortfall = scene.vary(6, 0, 12, 3, 9), scene.number(0, 40), scene.number(2, 20)
        turns_on = scene.vary("expiry", "units", "count", "last day", "both lines")
        deciding: dict[str, object] = {}
        if turns_on == "units":
            reservation = add_reservation(scene, item, scene.number(1, 14))
            deciding[reservation.at()] = {"units": reservation.units + spare + shortfall}
        elif turns_on != "count":
            reservation = add_reservation(scene, item, -scene.number(1, 6))
            still_held = scene.day(0 if turns_on == "last day" else scene.number(1, 14))
            deciding[reservation.at()] = {"held_through": still_held}
        item.units_on_hand = line.units + reserved(scene, item) + spare
        other.units_on_hand = other_line.units + reserved(scene, other) + other_spare
        if turns_on in ("count", "both lines"):
            deciding[other.at("units_on_hand")] = other.units_on_hand - other_spare - shortfall

        facts = [line.at("units"), item.at("units_on_hand"), other.at("units_on_hand")]
        return Twins(
            wording={"order": order.id, "buyer": order.buyer},
            names={"order": order, "stock": StockItem},
            deciding=deciding,
            critical=facts,
            irrelevant=[order.at("account_manager"), item.at("rack")],
            steps=[
                tools.get_wholesale_order(order.id),
                tools.get_stock_position(item.id),
                tools.get_stock_position(other.id),
            ],
            target=tools.confirm_wholesale_order(order.id),
        )


def add_stock(scene: Scene, name: str) -> StockItem:
    return scene.add(StockItem(name=name, rack=f"R{scene.number(10, 60)}", units_on_hand=scene.number(60, 300)))


def add_reservation(scene: Scene, item: StockItem, days_left: int) -> Reservation:
    holder, units = scene.firm(scene.pick(*BUYERS)), scene.number(15, 45, 5)
    return scene.add(Reservation(reserved_for=holder, units=units, held_through=scene.day(days_left)), to=item)


def reserved(scene: Scene, item: StockItem) -> int:
    return sum(held.units for held in item.reservations.values() if held.held_through >= scene.day())
