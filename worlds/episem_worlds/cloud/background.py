"""Names, times and records that several families need."""

from datetime import datetime, timedelta

from episem_worlds.authoring import Scene
from episem_worlds.cloud.records import Database, Team

PRODUCTS = ("billing", "catalogue", "checkout", "loyalty", "orders", "pricing", "returns", "search", "shipping")
REGIONS = ("north-1", "north-2", "east-1", "south-1", "west-1", "west-2")
TEAMS = ("Core Platform", "Data Platform", "Storefront", "Fulfilment", "Customer Systems", "Developer Tools")
ENGINES = ("PostgreSQL 15", "PostgreSQL 16", "MariaDB 11")


def products(scene: Scene, count: int) -> list[str]:
    return scene.random.sample(PRODUCTS, count)


def hours_ago(scene: Scene, hours: int, minutes: int = 0) -> datetime:
    return scene.now - timedelta(hours=hours, minutes=minutes)


def revision_hash(scene: Scene) -> str:
    return f"{scene.random.getrandbits(40):010x}"


def add_teams(scene: Scene) -> str:
    """Adds three teams, and returns the name of the one that owns what the task is about."""
    names = scene.random.sample(TEAMS, 3)
    for name in names:
        scene.add(Team(name=name, on_call=scene.person(), mailbox=scene.email(name)))
    return names[0]


def add_database(scene: Scene, name: str, owner: str) -> Database:
    return scene.add(
        Database(
            name=name,
            engine=scene.pick(*ENGINES),
            environment="production",
            region=scene.pick(*REGIONS),
            owner=owner,
        )
    )
