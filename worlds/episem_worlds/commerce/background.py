"""Records that several families need, each with unrelated ones and a near-namesake around it."""

from collections.abc import Sequence

from episem_worlds.authoring import Scene
from episem_worlds.commerce.records import Customer, Order, Product, Store

GOODS = ("standing desk", "espresso machine", "cabin suitcase", "wool rug", "air purifier", "office chair")
AREA_CODES = (202, 206, 303, 312, 404, 503, 617, 702)


def add_customers(scene: Scene) -> Customer:
    """Adds three customers, and returns the one that the task is about."""
    customer = _add_customer(scene, scene.person())
    _add_customer(scene, scene.person(like=customer.name))
    _add_customer(scene, scene.person())
    return customer


def _add_customer(scene: Scene, name: str) -> Customer:
    return scene.add(
        Customer(
            name=name,
            town=scene.town(),
            email=scene.email(name, scene.pick("example.com", "example.net", "example.org")),
            phone=phone_number(scene),
            loyalty_tier=scene.pick("tier 1", "tier 2", "tier 3"),
        )
    )


def phone_number(scene: Scene, *, unlike: str = "") -> str:
    # 555-0100 to 555-0199 are set aside for fiction.
    area = scene.pick(*(code for code in AREA_CODES if not unlike.startswith(f"+1-{code}")))
    return f"+1-{area}-555-0{scene.number(100, 199)}"


def add_order(scene: Scene, customer: Customer, *, days_ago: int) -> Order:
    return scene.add(
        Order(
            customer_id=customer.id,
            contents=", ".join(scene.random.sample(GOODS, 2)),
            placed_on=scene.day(-days_ago),
            placed_through=scene.pick("website", "mobile app", "call centre"),
        )
    )


def add_products(scene: Scene, kinds: Sequence[str] = GOODS) -> list[Product]:
    """Adds three products. The task is about the first, and the second shares its brand."""
    kind, similar, unrelated = scene.random.sample(kinds, 3)
    name, unrelated_name = scene.firm(kind), scene.firm(unrelated)
    return [add_product(scene, each) for each in (name, scene.firm(similar, like=name), unrelated_name)]


def add_product(scene: Scene, name: str) -> Product:
    return scene.add(Product(name=name, supplier=scene.firm(scene.pick("Manufacturing", "Imports", "Works"))))


def add_stores(scene: Scene) -> Store:
    """Adds two stores in one town, and returns one of them."""
    town = scene.town()
    sites = scene.random.sample(("High Street", "Retail Park", "Station Road"), 2)
    return scene.pick(*(scene.add(Store(name=f"{town} {site}", manager=scene.person())) for site in sites))
