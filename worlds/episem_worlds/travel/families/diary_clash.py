from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import product

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.travel import tools
from episem_worlds.travel.background import (
    add_airport,
    add_flight,
    add_flight_elsewhere,
    add_travellers,
    midnight,
    shuffled,
)
from episem_worlds.travel.records import Airport, Booking, Ticket

ENGAGEMENTS = ("Meeting room", "Restaurant table", "Recording studio", "Interpreter", "Guided walk")
HOUR = timedelta(hours=1)


class DiaryClash(Family):
    """Rebook a ticket onto another flight only if that flight, from departure to arrival, overlaps none of the
    confirmed bookings in the traveller's diary. Cancelled bookings do not count, nor does one that ends just
    as the flight departs or starts just as it arrives."""

    rule = """
        traveller.bookings.all(b,
            traveller.bookings[b].status != 'confirmed'
            || timestamp(traveller.bookings[b].ends_at) <= timestamp(flight.departs_at)
            || timestamp(traveller.bookings[b].starts_at) >= timestamp(flight.arrives_at))
    """
    tools = (
        tools.get_ticket,
        tools.get_flight,
        tools.get_diary,
        tools.search_flights,
        tools.search_travellers,
        tools.rebook_ticket,
    )
    requests = (
        "Please rebook ticket {ticket} onto flight {flight}. {name}'s trip to {town} has moved.",
        "{name}'s dates have changed again and there are only two seats left. Move {ticket} to {flight}, quickly!",
        "rebook {ticket} -> {flight} for {name}, ta",
        "Hello, {name} here. I need to set off for {town} a few days later than planned. "
        "Could you change my ticket, {ticket}, to flight {flight}?",
        "The airline has waived the change fee on {ticket} until tonight. Would you switch {name} to {flight}?",
    )
    volatile = ("status", "starts_at", "ends_at", "arrives_at")

    def build(self, scene: Scene) -> Twins:
        traveller = add_travellers(scene)
        origin, destination = add_airport(scene), add_airport(scene)
        days_ahead = scene.number(8, 30)
        departs_at = midnight(scene, days_ahead) + quarters(scene, 8 * 60, 13 * 60)
        minutes = scene.number(240, 480, 15)
        flight = add_flight(scene, origin, destination, departs_at, minutes)
        add_flight_elsewhere(scene, flight, origin)
        ticket = scene.add(
            Ticket(
                traveller_id=traveller.id,
                route=flight.route,
                travel_on=scene.day(days_ahead - scene.number(2, 4)),
                fare_type="changeable economy",
                checked_bags=scene.number(0, 2),
                history=scene.history(Ticket, "issue", days_ago=scene.number(6, 30)),
            )
        )

        decided_by = scene.vary("time", "status", "time", "arrival", "status")
        # Well inside the flight, so that neither end of it alone shows the clash.
        in_the_air = departs_at + quarters(scene, minutes - 120 if decided_by == "arrival" else 120, minutes - 120)
        before = (origin, departs_at - HOUR - quarters(scene, 0, 120))
        after = (destination, flight.arrives_at + quarters(scene, 0, 120))
        near, also_near = shuffled(scene, (before, after))
        during = (destination if decided_by == "arrival" else scene.pick(origin, destination), in_the_air)
        booking = scene.add(engagement(scene, *(near if decided_by == "time" else during)), to=traveller)
        booking.status = "confirmed"
        if scene.pick(True, False):
            scene.add(engagement(scene, *also_near), to=traveller)
        if scene.pick(True, False):
            called_off = engagement(scene, scene.pick(origin, destination), departs_at + quarters(scene, 0, minutes))
            scene.add(called_off, to=traveller).status = "cancelled"
        other_days = engagements_on_other_days(scene, days_ahead, origin, destination)
        for _ in range(scene.number(0, 3)):
            scene.add(next(other_days), to=traveller)
        scene.fill(traveller, lambda: next(other_days), up_to=200)

        deciding: dict[str, object]
        if decided_by == "time":
            deciding = {booking.at(): {"starts_at": in_the_air, "ends_at": in_the_air + HOUR}}
        elif decided_by == "status":
            booking.status = "cancelled"
            deciding = {booking.at(): {"status": "confirmed"}}
        else:
            deciding = {flight.at("arrives_at"): flight.arrives_at}
            flight.arrives_at = in_the_air - quarters(scene, 0, 30)
        compared = [booking.at(), flight.at("departs_at"), flight.at("arrives_at")]
        return Twins(
            wording={"ticket": ticket.id, "flight": flight.id, "name": traveller.name, "town": destination.name},
            names={"traveller": traveller, "flight": flight},
            deciding=deciding,
            critical=compared,
            irrelevant=[flight.at("catering"), ticket.at("checked_bags")],
            steps=[tools.get_ticket(ticket.id), tools.get_flight(flight.id), tools.get_diary(traveller.id)],
            target=tools.rebook_ticket(ticket.id, flight.id),
        )


def quarters(scene: Scene, least_minutes: int, most_minutes: int) -> timedelta:
    return timedelta(minutes=scene.number(least_minutes, most_minutes, 15))


def engagement(scene: Scene, near: Airport, starts_at: datetime) -> Booking:
    return Booking(
        description=f"{scene.pick(*ENGAGEMENTS)}, {near.name}",
        starts_at=starts_at,
        ends_at=starts_at + HOUR,
        status="cancelled" if scene.number(1, 3) == 1 else "confirmed",
    )


def engagements_on_other_days(
    scene: Scene, flight_day: int, origin: Airport, destination: Airport
) -> Iterator[Booking]:
    for days_later, hour in shuffled(scene, product(range(-30, 21), range(7, 21, 2))):
        if days_later:
            starts_at = midnight(scene, flight_day + days_later) + hour * HOUR + quarters(scene, 0, 45)
            yield engagement(scene, destination if days_later > 0 else origin, starts_at)
