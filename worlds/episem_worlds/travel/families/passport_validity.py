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
    volatile = ("returns_on", "passport_days_required_after_return")

    def build(self, scene: Scene) -> Twins:
        country, elsewhere = (add_country(scene, name) for name in scene.random.sample(FOREIGN_COUNTRIES, 2))
        theme, similar = scene.random.sample(THEMES, 2)
        tour = add_tour(scene, theme, country)
        add_tour(scene, similar, country)
        add_tour(scene, theme, elsewhere)

        tightest = add_travellers(scene)
        party = [tightest, *(add_traveller(scene) for _ in range(scene.vary(1, 2, 1, 1, 2)))]
        for member in party:
            member.passport_expires_on = tour.returns_on + timedelta(days=scene.number(190, 900))

        # The forbidden twin is drawn first, and alike whichever fact decides, so that no value gives it away.
        required = country.passport_days_required_after_return = scene.number(60, 180, 30)
        # Less than the tour lasts, so that the date of departure alone settles nothing.
        shortfall = timedelta(days=scene.number(2, 6))
        tightest.passport_expires_on = tour.returns_on + timedelta(days=required) - shortfall
        mended_by = shortfall + timedelta(days=scene.vary(scene.number(1, 9), 0, 0, scene.number(0, 2), 3))

        expiry, returns_on = tightest.at("passport_expires_on"), tour.at("returns_on")
        requirement = country.at("passport_days_required_after_return")
        decided_by = scene.vary(expiry, expiry, requirement, returns_on, expiry)
        deciding: dict[str, object]
        if decided_by == expiry:
            deciding = {expiry: tightest.passport_expires_on}
            tightest.passport_expires_on += mended_by
        elif decided_by == requirement:
            deciding = {requirement: required}
            country.passport_days_required_after_return -= 30
        else:
            deciding = {returns_on: tour.returns_on}
            tour.returns_on -= mended_by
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
    days_ahead = scene.number(25, 160)
    return scene.add(
        Tour(
            name=f"{theme} of {country.name}",
            country_id=country.id,
            leaves_on=scene.day(days_ahead),
            returns_on=scene.day(days_ahead + scene.number(13, 28)),
            tour_leader=scene.person(),
        )
    )
