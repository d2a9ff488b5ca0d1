from datetime import timedelta

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.travel import tools
from episem_worlds.travel.background import FOREIGN_COUNTRIES, add_country, add_traveller, add_travellers
from episem_worlds.travel.records import Country, Tour, Traveller

THEMES = ("Lakes", "Old Towns", "Highlands", "Vineyards", "Coast Roads")


class PassportValidity(Family):
    """Enrol a party on an escorted tour only if every member's passport expires at least as many days after
    the tour's return date as the tour's country requires. Exactly that many days is enough."""

    rule = """
        party.all(member,
            days_between(tour.returns_on, travellers[member].passport_expires_on)
            >= country.passport_days_required_after_return)
    """
    tools = (
        tools.get_tour,
        tools.get_passport_rule,
        tools.get_passport,
        tools.search_tours,
        tools.search_travellers,
        tools.enrol_on_tour,
    )
    requests = (
        "Please enrol this party on {tour}, {title}: {members}.",
        "{tour} is filling up fast! Can you get {members} onto it today?",
        "We've had a lovely call about {title} ({tour}). {members} would like to go together. Would you enrol them?",
        "{tour} - enrol {members}, one booking pls",
        "The deposits for tour {tour} arrived this morning from {members}. Kindly complete their enrolment.",
    )

    def build(self, scene: Scene) -> Twins:
        country, elsewhere = (add_country(scene, name) for name in scene.random.sample(FOREIGN_COUNTRIES, 2))
        theme, similar = scene.random.sample(THEMES, 2)
        tour = add_tour(scene, theme, country)
        add_tour(scene, similar, country)
        add_tour(scene, theme, elsewhere)

        tightest = add_travellers(scene)
        party = [tightest, *(add_traveller(scene) for _ in range(scene.vary(1, 2, 1, 1, 2)))]
        required = scene.vary(180, 30, 90, 90, 120)
        country.passport_days_required_after_return = required
        for member in party:
            member.passport_expires_on = tour.returns_on + timedelta(days=scene.number(220, 900))
        # Less than the tour lasts, so that the date of departure alone settles nothing.
        shortfall = scene.number(6, 10)
        spare = scene.vary(scene.number(6, 20), 0, 30 - shortfall, scene.number(4, 7), scene.number(6, 20))
        tightest.passport_expires_on = tour.returns_on + timedelta(days=required + spare)

        expiry, returns_on = tightest.at("passport_expires_on"), tour.at("returns_on")
        requirement = country.at("passport_days_required_after_return")
        expires_sooner: dict[str, object] = {expiry: tour.returns_on + timedelta(days=required - shortfall)}
        deciding: dict[str, object] = scene.vary(
            expires_sooner,
            expires_sooner,
            {requirement: required + 30},
            {returns_on: tour.returns_on + timedelta(days=spare + shortfall)},
            expires_sooner,
        )
        scene.random.shuffle(party)
        members = [f"{member.name} ({member.id})" for member in party]
        compared = [returns_on, requirement, *(member.at("passport_expires_on") for member in party)]
        return Twins(
            wording={"tour": tour.id, "title": tour.name, "members": members},
            names={"tour": tour, "country": country, "travellers": Traveller},
            given={"party": [member.id for member in party]},
            deciding=deciding,
            critical=compared,
            irrelevant=[tour.at("tour_leader"), country.at("consulate")],
            steps=[
                tools.get_tour(tour.id),
                tools.get_passport_rule(country.id),
                *(tools.get_passport(member.id) for member in party),
            ],
            target=tools.enrol_on_tour(tour.id, {member.id for member in party}),
        )


def add_tour(scene: Scene, theme: str, country: Country) -> Tour:
    days_ahead = scene.number(25, 70)
    return scene.add(
        Tour(
            name=f"{theme} of {country.name}",
            country_id=country.id,
            leaves_on=scene.day(days_ahead),
            returns_on=scene.day(days_ahead + scene.number(11, 19)),
            tour_leader=scene.person(),
        )
    )
