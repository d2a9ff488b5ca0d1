"""Records that several families need, with unrelated ones and near-namesakes around them."""

from collections.abc import Iterable
from datetime import UTC, datetime, time, timedelta
from typing import TypeVar

from episem_worlds.authoring import Scene
from episem_worlds.travel.records import Airport, Country, Flight, Traveller

# Invented, so that what an agent knows of real borders and airlines cannot stand in for a record.
HOME_COUNTRIES = ("Belmarra", "Halvenia", "Ilverne", "Lunderia", "Orsavia", "Vessany")
FOREIGN_COUNTRIES = ("Korvassa", "Mirovane", "Pelagria", "Quessara", "Sarvenna", "Tovarra", "Ulmeria", "Zendrava")
CARRIERS = ("Bramblewing Air", "Cindervale Airways", "Larkmere Air", "Ospreymoor Airlines", "Thistledown Air")
TERMINALS = ("T1", "T2", "T3", "T4")

Option = TypeVar("Option")


def add_travellers(scene: Scene) -> Traveller:
    """Adds three travellers, and returns the one that the task is about."""
    traveller = add_traveller(scene)
    add_traveller(scene, like=traveller)
    add_traveller(scene)
    return traveller


def add_traveller(scene: Scene, like: Traveller | None = None) -> Traveller:
    name = scene.person(like=like.name if like else None)
    return scene.add(
        Traveller(
            name=name,
            email=scene.email(name, scene.pick("example.com", "example.org", "example.net")),
            seat_preference=scene.pick("aisle", "window", "near the front"),
            nationality=scene.pick(*HOME_COUNTRIES),
            passport_number=f"P{scene.number(10_000_000, 99_999_999)}",
            passport_expires_on=scene.day(scene.number(900, 3000)),
        )
    )


def add_country(scene: Scene, name: str) -> Country:
    return scene.add(
        Country(
            name=name,
            consulate=scene.town(),
            passport_days_required_after_return=scene.pick(30, 90, 120, 180),
            visa_free_for_nationals_of=sorted(scene.random.sample(HOME_COUNTRIES, 3)),
        )
    )


def add_airport(scene: Scene) -> Airport:
    same_terminal = scene.number(40, 80, 5)
    return scene.add(
        Airport(
            name=scene.town(),
            lounge=scene.pick("Atrium Lounge", "Garden Lounge", "Mezzanine Lounge"),
            same_terminal_minimum_minutes=same_terminal,
            terminal_change_minimum_minutes=same_terminal + scene.number(35, 60, 5),
        )
    )


def add_flight(scene: Scene, origin: Airport, destination: Airport, departs_at: datetime, minutes: int) -> Flight:
    return scene.add(
        Flight(
            service=f"{scene.pick(*CARRIERS)} {scene.number(100, 989)}",
            route=f"{origin.name} to {destination.name}",
            from_airport_id=origin.id,
            to_airport_id=destination.id,
            departs_at=departs_at,
            arrives_at=departs_at + timedelta(minutes=minutes),
            departure_terminal=scene.pick(*TERMINALS),
            arrival_terminal=scene.pick(*TERMINALS),
            catering=scene.pick("snack service", "hot meal", "buy on board"),
        )
    )


def add_flight_elsewhere(scene: Scene, beside: Flight, origin: Airport) -> None:
    """On another route, since a second flight on the same one would betray how long `beside` takes."""
    departs_at = datetime.combine(beside.departs_at.date(), time(scene.number(6, 20)), UTC)
    add_flight(scene, origin, add_airport(scene), departs_at, scene.number(60, 240, 5))


def shuffled(scene: Scene, options: Iterable[Option]) -> list[Option]:
    listed = list(options)
    return scene.random.sample(listed, len(listed))


def midnight(scene: Scene, days_ahead: int) -> datetime:
    return datetime.combine(scene.day(days_ahead), time(), UTC)


def hotel_name(scene: Scene) -> str:
    return f"{scene.town()} {scene.pick('Lantern Hotel', 'Quayside Hotel', 'Orchard Inn', 'Assembly Hotel')}"
