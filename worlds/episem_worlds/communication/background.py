"""Records that several families need, each with unrelated ones and a near-namesake around it."""

from episem_worlds.authoring import Scene
from episem_worlds.communication.records import Colleague, Customer

OFFICES = ("Head office", "Canal Works", "Station Square", "Mill Lane")
ROLES = ("buyer", "accountant", "site manager", "risk analyst", "product manager")


def add_colleague(scene: Scene, role: str, like: Colleague | None = None) -> Colleague:
    name = scene.person(like=like.name if like else None)
    return scene.add(Colleague(name=name, email=scene.email(name), role=role, office=scene.pick(*OFFICES)))


def add_team(scene: Scene) -> list[str]:
    """Adds three colleagues to the directory, and returns their names for use as authors and owners."""
    writer = add_colleague(scene, "writer")
    return [writer.name, add_colleague(scene, "editor").name, add_colleague(scene, "coordinator", like=writer).name]


def add_customers(scene: Scene) -> tuple[Customer, Customer]:
    """Adds three customers, and returns the one that the task is about and their near-namesake."""
    customer = _add_customer(scene, scene.person())
    namesake = _add_customer(scene, scene.person(like=customer.name))
    _add_customer(scene, scene.person())
    return customer, namesake


def _add_customer(scene: Scene, name: str) -> Customer:
    return scene.add(
        Customer(
            name=name,
            customer_since=scene.day(-scene.number(1000, 3000)),
            mobile_network=scene.firm("Mobile"),
            utc_offset_hours=scene.number(-8, 9),
            quiet_from_hour=scene.number(20, 22),
            quiet_until_hour=scene.number(7, 9),
        )
    )
