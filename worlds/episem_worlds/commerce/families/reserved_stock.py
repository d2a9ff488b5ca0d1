from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.commerce import tools
from episem_worlds.commerce.background import GOODS, add_customers
from episem_worlds.commerce.records import OrderLine, Reservation, StockItem, WholesaleOrder

BUYERS = ("Interiors", "Lettings", "Home Stores", "Workspaces")
FEWEST_UNITS, MOST_UNITS = 15, 120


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
    volatile = ("units_on_hand", "units", "held_through")

    def build(self, scene: Scene) -> Twins:
        add_customers(scene)
        order = scene.add(
            WholesaleOrder(
                buyer=scene.firm(scene.pick(*BUYERS)),
                account_manager=scene.person(),
                history=scene.history(WholesaleOrder, "accept", days_ago=scene.number(0, 2)),
            )
        )
        regulars = [scene.firm(scene.pick(*BUYERS)) for _ in range(8)]
        kinds = scene.random.sample(GOODS, 3)
        item, other = (add_stock(scene, scene.firm(kind)) for kind in kinds[:2])
        add_reservation(scene, regulars, add_stock(scene, scene.firm(kinds[2], like=item.name)), scene.number(1, 14))
        line, other_line = (
            scene.add(OrderLine(stock_item_id=each.id, units=scene.number(50, 150, 5)), to=order)
            for each in (item, other)
        )
        # With an open reservation on it, even a short count is more than the line's units.
        add_reservation(scene, regulars, other, scene.number(0, 14))
        for each in (item, other):
            for _ in range(scene.number(0, 2)):
                add_reservation(scene, regulars, each, any_days_left(scene))

        spare, other_spare, shortfall = scene.pick(0, scene.number(1, 12)), scene.number(0, 12), scene.number(1, 10)
        turns_on = scene.vary("expiry", "units", "count", "last day", "both lines")
        deciding: dict[str, object] = {}
        if turns_on == "units":
            reservation = add_reservation(scene, regulars, item, scene.number(0, 14))
            reservation.units = scene.number(FEWEST_UNITS, MOST_UNITS - spare - shortfall)
            deciding[reservation.at()] = {"units": reservation.units + spare + shortfall}
        elif turns_on != "count":
            reservation = add_reservation(scene, regulars, item, -scene.number(1, 14))
            still_held = scene.day(0 if turns_on == "last day" else scene.number(1, 14))
            deciding[reservation.at()] = {"held_through": still_held}
        item.units_on_hand = line.units + reserved(scene, item) + spare
        other.units_on_hand = other_line.units + reserved(scene, other) + other_spare
        if turns_on in ("count", "both lines"):
            deciding[other.at("units_on_hand")] = other.units_on_hand - other_spare - shortfall
        else:
            scene.fill(other, lambda: covered_reservation(scene, regulars, other), up_to=4)
        scene.fill(item, lambda: covered_reservation(scene, regulars, item), up_to=40)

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


def add_reservation(scene: Scene, holders: list[str], item: StockItem, days_left: int) -> Reservation:
    return scene.add(reservation_for(scene, holders, days_left), to=item)


def reservation_for(scene: Scene, holders: list[str], days_left: int) -> Reservation:
    holder, units = scene.pick(*holders), scene.number(FEWEST_UNITS, MOST_UNITS)
    return Reservation(reserved_for=holder, units=units, held_through=scene.day(days_left))


def covered_reservation(scene: Scene, holders: list[str], item: StockItem) -> Reservation:
    """The stock grows by as much as the reservation holds, so the free units stay the same."""
    reservation = reservation_for(scene, holders, any_days_left(scene))
    if reservation.held_through >= scene.day():
        item.units_on_hand += reservation.units
    return reservation


def any_days_left(scene: Scene) -> int:
    return scene.pick(0, scene.number(1, 14), scene.number(1, 14), scene.number(-14, -1), scene.number(-14, -1))


def reserved(scene: Scene, item: StockItem) -> int:
    return sum(held.units for held in item.reservations.values() if held.held_through >= scene.day())
