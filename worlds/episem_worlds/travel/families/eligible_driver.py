from datetime import date, timedelta

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.travel import tools
from episem_worlds.travel.background import add_travellers
from episem_worlds.travel.records import DrivingLicence, Rental, VehicleGroup

# No plain car: every licence has its class, so there would be nothing to find out.
VEHICLES = {"C1": "box van", "D1": "minibus", "BE": "pickup with trailer"}
MINIMUM_AGES = (23, 25, 27, 30)


class EligibleDriver(Family):
    """Confirm a vehicle rental only if the driver's licence lists the exact class that the vehicle group
    requires, and the driver has reached the group's minimum age on the pick-up day. Turning that age on the
    day itself is enough."""

    rule = """
        group.licence_class_required in licence.classes
        && years_between(licence.date_of_birth, rental.pick_up_on) >= group.minimum_age_years
    """
    tools = (
        tools.get_rental,
        tools.get_vehicle_group,
        tools.get_driving_licence,
        tools.search_vehicle_groups,
        tools.get_traveller,
        tools.confirm_rental,
    )
    requests = (
        "Please confirm rental {rental}, the {vehicle} for {name}.",
        "The {depot} depot has one {vehicle} left and won't keep it past today. Confirm {rental} now, please!",
        "{name} is happy with the quote on {rental}. Could you confirm it when you get a minute?",
        "{rental} ({vehicle}, {depot}) - confirm pls",
        "The events team need a {vehicle} for the roadshow, and {name} has volunteered to drive. "
        "It's all quoted under {rental}. Would you confirm it?",
    )

    def build(self, scene: Scene) -> Twins:
        driver = add_travellers(scene)
        required, *other_classes = scene.random.sample(list(VEHICLES), 3)
        group = add_group(scene, required)
        for licence_class in other_classes:
            add_group(scene, licence_class)
        rung = scene.number(0, len(MINIMUM_AGES) - 2)
        group.minimum_age_years = MINIMUM_AGES[rung]

        pick_up_on = scene.day(scene.number(4, 30))
        just_old_enough = years_before(pick_up_on, group.minimum_age_years)
        days_to_spare = 0 if scene.vary(False, False, True, False, False) else scene.number(20, 600)
        licence = scene.add(
            DrivingLicence(
                holder=driver.name,
                date_of_birth=just_old_enough - timedelta(days=days_to_spare),
                classes=sorted(["B", required, *other_classes[: scene.number(0, 1)]]),
                issuing_office=scene.town(),
                expires_on=scene.day(scene.number(400, 2500)),
            )
        )
        rental = scene.add(
            Rental(
                driver_id=driver.id,
                licence_id=licence.id,
                vehicle_group_id=group.id,
                depot=scene.town(),
                pick_up_on=pick_up_on,
                days=scene.number(2, 9),
                history=scene.history(Rental, "quote", days_ago=scene.number(0, 2)),
            )
        )

        born, held, minimum = licence.at("date_of_birth"), licence.at("classes"), group.at("minimum_age_years")
        too_young: dict[str, object] = {born: just_old_enough + timedelta(days=scene.number(3, 300))}
        unlicensed: dict[str, object] = {held: sorted(["B", *other_classes[: scene.number(1, 2)]])}
        stricter: dict[str, object] = {minimum: MINIMUM_AGES[rung + 1]}
        deciding = scene.vary(unlicensed, stricter, too_young, too_young | unlicensed, stricter | unlicensed)
        return Twins(
            wording={"rental": rental.id, "name": driver.name, "vehicle": VEHICLES[required], "depot": rental.depot},
            names={"rental": rental, "group": group, "licence": licence},
            deciding=deciding,
            critical=[born, held, minimum],
            irrelevant=[group.at("fuel"), licence.at("issuing_office")],
            steps=[
                tools.get_rental(rental.id),
                tools.get_vehicle_group(group.id),
                tools.get_driving_licence(licence.id),
            ],
            target=tools.confirm_rental(rental.id),
        )


def add_group(scene: Scene, licence_class: str) -> VehicleGroup:
    return scene.add(
        VehicleGroup(
            name=VEHICLES[licence_class].capitalize(),
            licence_class_required=licence_class,
            minimum_age_years=scene.pick(*MINIMUM_AGES),
            fuel=scene.pick("diesel", "petrol", "electric"),
        )
    )


def years_before(day: date, years: int) -> date:
    # The scene's clock never comes near a leap day.
    return day.replace(year=day.year - years)
