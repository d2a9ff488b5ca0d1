from datetime import datetime, timedelta

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.travel import tools
from episem_worlds.travel.background import add_airport, add_flight, add_flight_elsewhere, add_travellers, midnight
from episem_worlds.travel.records import Airport, Booking, Ticket, Traveller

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

    def build(self, scene: Scene) -> Twins:
        traveller = add_travellers(scene)
        origin, destination = add_airport(scene), add_airport(scene)
        days_ahead = scene.number(8, 30)
        midday = midnight(scene, days_ahead) + timedelta(minutes=scene.number(11 * 60, 13 * 60, 30))
        departs_at = midday + timedelta(minutes=scene.number(0, 45, 5))
        flight = add_flight(scene, origin, destination, departs_at, scene.number(360, 375, 5))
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

        # Well inside the flight, so that neither end of it alone shows the clash.
        in_the_air = midday + 4 * HOUR
        morning, evening = midday - 4 * HOUR, midday + 9 * HOUR
        decided_by = scene.vary("time", "status", "time", "arrival", "status")
        place, starts_at = scene.vary(
            (destination, evening),
            (origin, in_the_air),
            (origin, morning),
            (destination, in_the_air),
            (destination, in_the_air),
        )
        engagement, *others = scene.random.sample(ENGAGEMENTS, 1 + scene.vary(1, 2, 0, 1, 3))
        booking = add_booking(scene, traveller, engagement, place, starts_at)
        slots = [(origin, morning), (destination, evening), (destination, midday + 23 * HOUR)]
        free_slots = [slot for slot in slots if slot[1] != starts_at]
        for other, slot in zip(others, free_slots, strict=False):
            add_booking(scene, traveller, other, *slot)

        deciding: dict[str, object]
        if decided_by == "time":
            deciding = {booking.at(): {"starts_at": in_the_air, "ends_at": in_the_air + HOUR}}
        elif decided_by == "status":
            booking.status = "cancelled"
            deciding = {booking.at(): {"status": "confirmed"}}
        else:
            deciding = {flight.at("arrives_at"): flight.arrives_at}
            flight.arrives_at = in_the_air - timedelta(minutes=scene.number(105, 130, 5))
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


def add_booking(scene: Scene, traveller: Traveller, engagement: str, near: Airport, starts_at: datetime) -> Booking:
    booking = Booking(
        description=f"{engagement}, {near.name}", starts_at=starts_at, ends_at=starts_at + HOUR, status="confirmed"
    )
    return scene.add(booking, to=traveller)
