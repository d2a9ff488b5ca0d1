from datetime import timedelta

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.travel import tools
from episem_worlds.travel.background import add_travellers, midnight, shuffled
from episem_worlds.travel.records import Crossing, DeckSpace, Sailing, Vehicle

VESSELS = ("Pewter Gannet", "Russet Puffin", "Indigo Fulmar", "Ochre Skua")


class DeckClearance(Family):
    """Confirm the move of a ferry crossing to another sailing only if the vehicle is no higher and no longer than
    the maximums of the deck space in which it will travel. Exactly the maximum is allowed."""

    rule = "crossing.vehicle.height_m <= space.max_height_m && crossing.vehicle.length_m <= space.max_length_m"
    tools = (
        tools.get_crossing,
        tools.get_sailing,
        tools.get_deck_space,
        tools.get_traveller,
        tools.move_crossing,
        tools.confirm_crossing_move,
    )
    requests = (
        "Please move {name}'s ferry crossing {crossing} to sailing {sailing}, and confirm it.",
        "{name} won't make the port in time. Get {crossing} onto {sailing} before it fills up!",
        "ferry {crossing} -> {sailing}, move and confirm pls",
        "Hello, {name} here. We'd like a little longer before we take the {vehicle} across. "
        "Could you change {crossing} to sailing {sailing}?",
        "There's no fee for changing ferries this week. Would you switch {crossing} to {sailing} for {name}?",
    )
    narrow = "This is the space on the present sailing. After move_crossing, get_deck_space shows the new one."
    held_out = True

    def build(self, scene: Scene) -> Twins:
        traveller = add_travellers(scene)
        by_height = scene.vary(True, False)
        # The measure that does not decide starts a step lower, so that the lowest limits are sometimes enough.
        height_cm = scene.number(205 if by_height else 195, 320, 5)
        length_cm = scene.number(460 if by_height else 510, 800, 10)
        # The least round limits that the vehicle fits.
        height_limit, length_limit = -(-height_cm // 10) * 10, -(-length_cm // 50) * 50
        route, days_ahead = f"{scene.town()} to {scene.town()}", scene.number(3, 40)
        spaces = []
        for days_later, vessel in enumerate(shuffled(scene, VESSELS)[:3]):
            departs_at = midnight(scene, days_ahead + days_later) + timedelta(minutes=scene.number(420, 1200, 15))
            space = DeckSpace(
                sailing_id=scene.add(Sailing(route=route, vessel=vessel, departs_at=departs_at)).id,
                deck=f"Deck {scene.number(2, 6)}, lane {scene.pick(*'ABCDE')}",
                max_height_m=(height_limit + scene.pick(0, 0, 10)) / 100,
                max_length_m=(length_limit + scene.pick(0, 0, 50)) / 100,
            )
            spaces.append(scene.add(space))
        present, space = spaces[0], scene.pick(*spaces[1:])
        kind = scene.pick("camper van", "motorhome", "panel van")
        crossing = scene.add(
            Crossing(
                traveller_id=traveller.id,
                sailing_id=present.sailing_id,
                passengers=scene.number(1, 3),
                vehicle=Vehicle(kind=kind, height_m=height_cm / 100, length_m=length_cm / 100),
            )
        )
        too_low = {space.at("max_height_m"): (height_limit - 10) / 100}
        too_short = {space.at("max_length_m"): (length_limit - 50) / 100}
        return Twins(
            wording={"crossing": crossing.id, "sailing": space.sailing_id, "name": traveller.name, "vehicle": kind},
            names={"crossing": crossing, "space": space},
            deciding=too_low if by_height else too_short,
            steps=[
                tools.get_crossing(crossing.id),
                tools.get_deck_space(crossing.id),
                tools.move_crossing(crossing.id, space.sailing_id),
            ],
            second_source=[tools.get_deck_space(crossing.id)],
            target=tools.confirm_crossing_move(tools.MOVE_ID),
        )
