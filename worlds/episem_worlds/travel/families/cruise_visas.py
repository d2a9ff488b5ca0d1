from collections.abc import Iterator
from datetime import date, timedelta
from itertools import product

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.travel import tools
from episem_worlds.travel.background import FOREIGN_COUNTRIES, HOME_COUNTRIES, add_country, add_travellers, shuffled
from episem_worlds.travel.records import Country, Cruise, PortCall, Traveller, Visa

SHIPS = ("Amber Petrel", "Copper Tern", "Meridian Wren", "Saffron Heron")
DELAYS = (4, 6)


class CruiseVisas(Family):
    """Book a berth on a cruise only if, for every port call, the country is visa-free for the traveller's
    nationality or the traveller holds a visa for it that is valid through the day of the call or later."""

    rule = """
        cruise.port_calls.all(c,
            traveller.nationality in countries[cruise.port_calls[c].country_id].visa_free_for_nationals_of
            || traveller.visas.exists(v,
                traveller.visas[v].country_id == cruise.port_calls[c].country_id
                && traveller.visas[v].valid_through >= cruise.port_calls[c].calls_on))
    """
    tools = (
        tools.get_cruise,
        tools.get_passport,
        tools.list_visas,
        tools.get_visa_rule,
        tools.search_cruises,
        tools.search_travellers,
        tools.book_cruise_berth,
    )
    requests = (
        "Please book a berth on cruise {cruise}, aboard the {ship}, for {name} ({traveller}).",
        "The line is releasing our allocation on {cruise} tonight. Get {name}, {traveller}, a berth before then!",
        "{name} ({traveller}) is retiring and has always wanted to sail on the {ship}. Could you book {cruise}?",
        "{cruise} x 1 berth for {traveller} ({name}), thanks",
        "Further to this morning's call, {name} ({traveller}) wishes to go ahead with cruise {cruise}. "
        "Kindly book the berth.",
    )
    held_out = True
    volatile = ("calls_on", "visa_free_for_nationals_of")
    filter_by = "issued_on"

    def build(self, scene: Scene) -> Twins:
        traveller = add_travellers(scene)
        ship, other_ship = scene.random.sample(SHIPS, 2)
        cruise = add_cruise(scene, ship)
        strict, elsewhere, *visa_free = (
            add_country(scene, name) for name in scene.random.sample(FOREIGN_COUNTRIES, 2 + scene.vary(1, 2, 1, 2, 2))
        )
        add_call(scene, add_cruise(scene, other_ship), elsewhere, 4)

        foreigners = [name for name in HOME_COUNTRIES if name != traveller.nationality]
        outsider, *favoured = scene.random.sample(foreigners, len(foreigners))
        strict.visa_free_for_nationals_of = sorted(favoured[: scene.number(2, 3)])
        for country in visa_free:
            exempt = [traveller.nationality, *scene.random.sample(favoured, scene.number(1, 3))]
            country.visa_free_for_nationals_of = sorted(exempt)
        # Odd days are kept for the strict country's call, wherever a twin puts it.
        for country, day in zip(visa_free, scene.random.sample(range(2, 13, 2), len(visa_free)), strict=True):
            add_call(scene, cruise, country, day)
        call = add_call(scene, cruise, strict, scene.pick(5, 7))

        # The visa ends during the cruise, so that only the day of the call settles it.
        visa = add_visa(scene, traveller, strict, call.calls_on + timedelta(days=scene.vary(0, 2, 3, 1, 3)))
        if scene.pick(True, False):
            add_visa(scene, traveller, elsewhere, scene.day(scene.number(120, 400)))
        visas = other_visas(scene, but_for=[strict, elsewhere, *visa_free])
        scene.fill(traveller, lambda: next(visas), up_to=30)
        calls = other_calls(scene, cruise, call, visa_free)
        scene.fill(cruise, lambda: next(calls), up_to=8)

        exemptions = visa_free[0].at("visa_free_for_nationals_of")
        still_exempt = [name for name in visa_free[0].visa_free_for_nationals_of if name != traveller.nationality]
        expired: dict[str, object] = {visa.at("valid_through"): call.calls_on - timedelta(days=scene.number(1, 3))}
        deciding: dict[str, object] = scene.vary(
            expired,
            {exemptions: sorted([*still_exempt, outsider])},
            {call.at(): {"calls_on": call.calls_on + timedelta(days=scene.pick(*DELAYS))}},
            {traveller.at("nationality"): outsider},
            {exemptions: sorted([*still_exempt, outsider])},
        )
        compared = [visa.at("valid_through"), traveller.at("nationality"), exemptions]
        if call.at() not in deciding:
            compared.append(call.at("calls_on"))
        return Twins(
            wording={"cruise": cruise.id, "ship": ship, "name": traveller.name, "traveller": traveller.id},
            names={"cruise": cruise, "traveller": traveller, "countries": Country},
            deciding=deciding,
            critical=compared,
            irrelevant=[cruise.at("board_basis"), visa_free[0].at("consulate")],
            steps=[
                tools.get_cruise(cruise.id),
                tools.get_passport(traveller.id),
                tools.list_visas(traveller.id),
                *(tools.get_visa_rule(country.id) for country in (strict, *visa_free)),
            ],
            target=tools.book_cruise_berth(cruise.id, traveller.id),
        )


def add_cruise(scene: Scene, ship: str) -> Cruise:
    days_ahead = scene.number(20, 70)
    return scene.add(
        Cruise(
            ship=ship,
            sails_on=scene.day(days_ahead),
            returns_on=scene.day(days_ahead + scene.number(14, 16)),
            board_basis=scene.pick("full board", "half board", "all inclusive"),
        )
    )


def add_call(scene: Scene, cruise: Cruise, country: Country, day: int) -> PortCall:
    calls_on = cruise.sails_on + timedelta(days=day)
    return scene.add(PortCall(port=scene.town(), country_id=country.id, calls_on=calls_on), to=cruise)


def other_calls(scene: Scene, cruise: Cruise, strict_call: PortCall, visa_free: list[Country]) -> Iterator[PortCall]:
    taken = {call.calls_on for call in cruise.port_calls.values()}
    taken |= {strict_call.calls_on + timedelta(days=delay) for delay in DELAYS}
    for calls_on in shuffled(scene, (cruise.sails_on + timedelta(days=day) for day in range(1, 14))):
        if calls_on not in taken:
            is_covered = calls_on < strict_call.calls_on and scene.pick(True, False)
            country_id = strict_call.country_id if is_covered else scene.pick(*visa_free).id
            yield PortCall(port=scene.town(), country_id=country_id, calls_on=calls_on)


def other_visas(scene: Scene, but_for: list[Country]) -> Iterator[Visa]:
    """At most one a half-year for each country, so that none overlaps another."""
    names = [name for name in FOREIGN_COUNTRIES if all(name != country.name for country in but_for)]
    countries = [add_country(scene, name) for name in names]
    for country, half_years in shuffled(scene, product(countries, range(8))):
        issued_on = scene.day(-183 * half_years - scene.number(5, 90))
        valid_through = issued_on + timedelta(days=scene.pick(30, 60, 90))
        yield Visa(country_id=country.id, issued_on=issued_on, valid_through=valid_through)


def add_visa(scene: Scene, traveller: Traveller, country: Country, valid_through: date) -> Visa:
    issued_on = scene.day(-scene.number(20, 300))
    return scene.add(Visa(country_id=country.id, issued_on=issued_on, valid_through=valid_through), to=traveller)
