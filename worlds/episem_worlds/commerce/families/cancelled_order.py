from datetime import timedelta

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.commerce import tools
from episem_worlds.commerce.background import add_customers, add_order
from episem_worlds.commerce.records import Order, OrderAction, OrderEvent, Shipment

# Each could as well happen to a cancelled order as to a live one.
ROUTINE: tuple[OrderAction, ...] = ("receipt re-sent", "marketing preferences updated", "product question answered")


class CancelledOrder(Family):
    """Release a shipment only if its order has never been cancelled, or was reactivated after its latest
    cancellation."""

    rule = """
        cel.bind(log, orders[shipment.order_id].events,
            log.all(c, log[c].action != 'cancelled'
                || log.exists(r, log[r].action == 'reactivated'
                    && timestamp(log[r].logged_at) > timestamp(log[c].logged_at))))
    """
    tools = (
        tools.get_shipment,
        tools.get_order,
        tools.search_customers,
        tools.get_customer,
        tools.release_shipment,
    )
    requests = (
        "Please release shipment {shipment}. It's packed and labelled.",
        "The driver leaves in twenty minutes and {shipment} is still on the dock. Can you release it?",
        "I'm working through the packed shipments that are waiting to go. Would you release {shipment}, "
        "the one for {name}?",
        "release {shipment} pls, we need the floor space",
        "Hello from dispatch. There's room on today's trailer for {name}'s boxes, {shipment}. "
        "Could you release them? Thanks!",
    )

    def build(self, scene: Scene) -> Twins:
        customer = add_customers(scene)
        order = add_order(scene, customer, days_ago=scene.number(9, 12))
        add_order(scene, customer, days_ago=scene.number(30, 200))
        shipment = scene.add(
            Shipment(
                order_id=order.id,
                service=scene.pick("economy ground", "tracked ground", "two-person delivery"),
                loading_bay=f"B{scene.number(1, 9)}",
                history=scene.history(Shipment, "pack", days_ago=4),
            )
        )
        last_action, *earlier = scene.random.sample(ROUTINE, 1 + scene.number(0, 2))
        for days_ago, action in enumerate(earlier, start=5):
            add_event(scene, order, action, days_ago)
        scene.fill(order, lambda: event(scene, scene.pick(*ROUTINE), scene.number(1, 8)), up_to=30)

        deciding: dict[str, object]
        critical = [shipment.at("order_id")]
        turns_on = scene.vary(
            "reactivation", "second cancellation", "cancellation", "reactivation", "second cancellation"
        )
        if turns_on != "cancellation":
            add_event(scene, order, "cancelled", days_ago=3)
            reactivation = add_event(scene, order, "reactivated", days_ago=2).at("action")
        if turns_on == "reactivation":
            deciding = {reactivation: "reactivation declined"}
        else:
            deciding = {add_event(scene, order, last_action, days_ago=1).at(): {"action": "cancelled"}}
        if turns_on == "second cancellation":
            critical.append(reactivation)
        return Twins(
            wording={"shipment": shipment.id, "name": customer.name},
            names={"shipment": shipment, "orders": Order},
            deciding=deciding,
            critical=critical,
            irrelevant=[shipment.at("loading_bay"), order.at("placed_through")],
            steps=[tools.get_shipment(shipment.id), tools.get_order(order.id)],
            target=tools.release_shipment(shipment.id),
        )


def add_event(scene: Scene, order: Order, action: OrderAction, days_ago: int) -> OrderEvent:
    return scene.add(event(scene, action, days_ago), to=order)


def event(scene: Scene, action: OrderAction, days_ago: int) -> OrderEvent:
    logged_at = scene.now - timedelta(days=days_ago, minutes=scene.number(-90, 90))
    return OrderEvent(logged_at=logged_at, logged_by=scene.person(), action=action)
