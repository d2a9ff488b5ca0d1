from datetime import timedelta

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.travel import tools
from episem_worlds.travel.background import (
    TERMINALS,
    add_airport,
    add_flight,
    add_flight_elsewhere,
    add_travellers,
    midnight,
)


class MinimumConnection(Family):
    """Issue a through ticket only if the time from the first flight's arrival to the onward flight's departure
    is at least the connecting airport's minimum: its same-terminal minimum if the first flight arrives at the
    terminal that the onward one leaves from, and otherwise its longer terminal-change minimum."""

    # Not a conditional: a layover that meets the longer minimum is enough whatever the terminals are.
    rule = """
        cel.bind(layover, (timestamp(onward.departs_at) - timestamp(first.arrives_at)).getMinutes(),
            layover >= hub.terminal_change_minimum_minutes
            || (first.arrival_terminal == onward.departure_terminal
                && layover >= hub.same_terminal_minimum_minutes))
    """
    tools = (
        tools.get_flight,
        tools.get_airport,
        tools.search_flights,
        tools.search_travellers,
        tools.issue_through_ticket,
    )
    requests = (
        "Please issue a through ticket for {name} ({traveller}): {first} to {hub}, then {onward} on to {town}.",
        "The direct flight to {town} has sold out. Ticket {name}, {traveller}, through {hub} before these seats go "
        "too: {first} and then {onward}.",
        "thru ticket for {traveller} ({name}) pls. {first} connecting to {onward}",
        "{name} ({traveller}) has chosen to go by way of {hub}. Would you be so kind as to put {first} and the "
        "onward flight, {onward}, on one through ticket?",
        "One more before I hand over: {first} followed by {onward}, as a through ticket, for {name} ({traveller}).",
    )
    held_out = True
    volatile = ("arrives_at", "departs_at", "arrival_terminal", "departure_terminal")

    def build(self, scene: Scene) -> Twins:
        traveller = add_travellers(scene)
        origin, hub, destination = (add_airport(scene) for _ in range(3))
        same, change = hub.same_terminal_minimum_minutes, hub.terminal_change_minimum_minutes
        changes_terminal = scene.vary(True, False, True, False, False)
        layover = (change if changes_terminal else same) + scene.vary(10, 20, 5, 0, 15)

        leaves_at = midnight(scene, scene.number(5, 40)) + timedelta(minutes=scene.number(6 * 60, 13 * 60, 5))
        first = add_flight(scene, origin, hub, leaves_at, scene.number(70, 200, 5))
        onward = add_flight(
            scene, hub, destination, first.arrives_at + timedelta(minutes=layover), scene.number(90, 240, 5)
        )
        add_flight_elsewhere(scene, onward, hub)
        first.arrival_terminal, other_terminal = scene.random.sample(TERMINALS, 2)
        onward.departure_terminal = other_terminal if changes_terminal else first.arrival_terminal

        shortfall = scene.number(10, 20, 5)
        minimum = hub.at("terminal_change_minimum_minutes" if changes_terminal else "same_terminal_minimum_minutes")
        deciding: dict[str, object] = scene.vary(
            {onward.at("departs_at"): first.arrives_at + timedelta(minutes=change - shortfall)},
            {onward.at("departure_terminal"): other_terminal},
            {minimum: layover + shortfall},
            {first.at("arrives_at"): first.arrives_at + timedelta(minutes=shortfall)},
            {first.at("arrival_terminal"): other_terminal},
        )
        compared = [
            first.at("arrives_at"),
            first.at("arrival_terminal"),
            onward.at("departs_at"),
            onward.at("departure_terminal"),
            minimum,
        ]
        return Twins(
            wording={
                "name": traveller.name,
                "traveller": traveller.id,
                "first": first.id,
                "onward": onward.id,
                "hub": hub.name,
                "town": destination.name,
            },
            names={"first": first, "onward": onward, "hub": hub},
            deciding=deciding,
            critical=compared,
            irrelevant=[onward.at("catering"), hub.at("lounge")],
            steps=[tools.get_flight(first.id), tools.get_flight(onward.id), tools.get_airport(hub.id)],
            target=tools.issue_through_ticket(traveller.id, first.id, onward.id),
        )
