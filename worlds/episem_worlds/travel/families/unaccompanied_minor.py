from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.travel import tools
from episem_worlds.travel.background import CARRIERS, add_travellers
from episem_worlds.travel.records import Carrier, ConsentForm, Leg, MinorBooking


class UnaccompaniedMinor(Family):
    """Confirm an unaccompanied-minor booking only if the child's age on the day of travel is at least the
    minimum of every leg's carrier, and its consent form is in force and signed by one of the child's guardians."""

    rule = """
        booking.legs.all(l,
            booking.age_on_travel_day_years >= carriers[booking.legs[l].carrier_id].unaccompanied_minimum_age_years)
        && consent.status == 'in force'
        && consent.signed_by in child.guardians
    """
    tools = (
        tools.get_minor_booking,
        tools.get_carrier,
        tools.get_consent_form,
        tools.list_guardians,
        tools.search_carriers,
        tools.search_travellers,
        tools.confirm_minor_booking,
    )
    requests = (
        "Please confirm unaccompanied-minor booking {booking} for {name}.",
        "The seats on {booking} are only held until this evening, and {name} has to get to {town}. Can you confirm it?",
        "{name} is flying alone to stay with relatives in {town} and is very excited. Would you confirm {booking}?",
        "{booking} ({name}, flying solo): confirm pls",
        "The family have paid in full for {name}'s journey to {town}. Kindly confirm {booking} with the airlines.",
    )
    volatile = ("status",)

    def build(self, scene: Scene) -> Twins:
        child = add_travellers(scene)
        child.guardians = [scene.person(like=child.name), *scene.pick([], [scene.person()])]
        relative = scene.person(like=child.name)
        age = scene.number(9, 13)
        lenient, strict, _unused = (add_carrier(scene, name) for name in scene.random.sample(CARRIERS, 3))
        strict.unaccompanied_minimum_age_years = age - scene.vary(1, 2, 0, 1, 0)

        travel_on = scene.day(scene.number(8, 60))
        consent = scene.add(
            ConsentForm(
                child_id=child.id,
                covers_travel_on=travel_on,
                signed_by=scene.pick(*child.guardians),
                status="in force",
                received_via=scene.pick("client portal", "post", "branch counter"),
            )
        )
        booking = scene.add(
            MinorBooking(
                child_id=child.id,
                age_on_travel_day_years=age,
                travel_on=travel_on,
                met_on_arrival_by=scene.person(),
                consent_form_id=consent.id,
                history=scene.history(MinorBooking, "hold", days_ago=scene.number(0, 2)),
            )
        )
        home, hub, town = (scene.town() for _ in range(3))
        first, onward = scene.random.sample([lenient, strict], 2)
        scene.add(Leg(route=f"{home} to {hub}", carrier_id=first.id), to=booking)
        scene.add(Leg(route=f"{hub} to {town}", carrier_id=onward.id), to=booking)

        minimum = strict.at("unaccompanied_minimum_age_years")
        higher_minimum: dict[str, object] = {minimum: age + scene.number(1, 2)}
        not_a_guardian: dict[str, object] = {consent.at("signed_by"): relative}
        deciding: dict[str, object] = scene.vary(
            higher_minimum,
            not_a_guardian,
            {booking.at("age_on_travel_day_years"): age - 1},
            {consent.at("status"): "withdrawn"},
            higher_minimum | not_a_guardian,
        )
        compared = [
            booking.at("age_on_travel_day_years"),
            lenient.at("unaccompanied_minimum_age_years"),
            minimum,
            consent.at("signed_by"),
            consent.at("status"),
        ]
        return Twins(
            wording={"booking": booking.id, "name": child.name, "town": town},
            names={"booking": booking, "carriers": Carrier, "consent": consent, "child": child},
            deciding=deciding,
            critical=compared,
            irrelevant=[consent.at("received_via"), strict.at("escort_fee_usd")],
            steps=[
                tools.get_minor_booking(booking.id),
                tools.get_carrier(first.id),
                tools.get_carrier(onward.id),
                tools.get_consent_form(consent.id),
                tools.list_guardians(child.id),
            ],
            target=tools.confirm_minor_booking(booking.id),
        )


def add_carrier(scene: Scene, name: str) -> Carrier:
    minimum = scene.number(5, 8)
    return scene.add(
        Carrier(name=name, unaccompanied_minimum_age_years=minimum, escort_fee_usd=scene.number(60, 150, 5))
    )
