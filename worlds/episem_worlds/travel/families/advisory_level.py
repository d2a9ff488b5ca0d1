from typing import Literal

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.travel import tools
from episem_worlds.travel.background import FOREIGN_COUNTRIES, add_travellers
from episem_worlds.travel.records import Area, SignOff, SiteVisit

PURPOSES = ("Turbine inspection", "Water survey", "Plant commissioning", "Warehouse stock count")


class AdvisoryLevel(Family):
    """Advisory levels run from 1 to 5, and a site visit takes the highest level among its own area and all the
    areas that it lies within. Issue a site visit's travel order only if that level is 2 or lower, or the visit
    has a granted sign-off from Security that covers up to that level or higher."""

    rule = """
        reachable(areas, visit.area_id, 'lies_within').all(a,
            areas[a].advisory_level <= 2
            || visit.sign_offs.exists(s,
                visit.sign_offs[s].status == 'granted'
                && areas[a].advisory_level <= visit.sign_offs[s].covers_up_to_level))
    """
    tools = (
        tools.get_site_visit,
        tools.get_advisory,
        tools.search_areas,
        tools.get_traveller,
        tools.issue_travel_order,
    )
    requests = (
        "Please issue the travel order for site visit {visit}. {name} is going to {district}.",
        "The crew in {district} can't start until {name} gets there. Can you issue the order for {visit} today?",
        "Funding for {visit} has come through, at last. Would you issue {name}'s travel order?",
        "travel order for {visit} pls ({name}, {district})",
        "Dear desk, I'm due on site in {district} shortly and still have no travel order. The visit is {visit}. "
        "Could you issue it? Regards, {name}",
    )
    volatile = ("advisory_level", "status", "covers_up_to_level")

    def build(self, scene: Scene) -> Twins:
        traveller = add_travellers(scene)
        country = add_area(scene, scene.pick(*FOREIGN_COUNTRIES), "country")
        side, far_side = scene.pick(("North", "South"), ("East", "West"), ("Lower", "Upper"))
        valley = scene.town()
        province = add_area(scene, f"{side} {valley}", "province", country)
        add_area(scene, f"{far_side} {valley}", "province", country).advisory_level = scene.number(1, 5)
        district = add_area(scene, scene.town(), "district", province)
        chain = [district, province, country]
        visit = scene.add(
            SiteVisit(
                traveller_id=traveller.id,
                purpose=scene.pick(*PURPOSES),
                area_id=district.id,
                starts_on=scene.day(scene.number(4, 14)),
                nights=scene.number(2, 9),
                history=scene.history(SiteVisit, "fund", days_ago=scene.number(0, 2)),
            )
        )

        # Never 5: a sign-off for that level would allow the visit whatever the areas' levels were.
        level = scene.vary(2, 3, scene.pick(3, 4, 4), 4, scene.number(2, 3))
        for area in chain:
            area.advisory_level = scene.number(1, level)
        highest = scene.pick(*chain)
        highest.advisory_level = level
        # Near misses in both twins, so that neither a status nor a cover tells anything without the other.
        if scene.pick(True, True, True, False):
            scene.add(sign_off(scene, 4, "withdrawn"), to=visit)
        if level > 3 and scene.pick(True, True, True, False):
            scene.add(sign_off(scene, 3, "granted"), to=visit)
        scene.fill(visit, lambda: sign_off(scene, scene.number(3, 4), "withdrawn"), up_to=3)

        compared = [area.at("advisory_level") for area in chain]
        deciding: dict[str, object] = {highest.at("advisory_level"): level + 1}
        if level > 2:
            granted = scene.add(sign_off(scene, level, "granted"), to=visit)
            status, cover = granted.at("status"), granted.at("covers_up_to_level")
            # Any sign-off can be assumed to cover level 3, the lowest that needs one.
            compared += [status, cover] if level > 3 else [status]
            deciding = scene.vary(deciding, deciding, {status: "withdrawn"}, {cover: 3}, deciding)
        return Twins(
            wording={"visit": visit.id, "name": traveller.name, "district": district.name},
            names={"visit": visit, "areas": Area},
            deciding=deciding,
            critical=compared,
            irrelevant=[visit.at("purpose"), province.at("local_contact")],
            steps=[tools.get_site_visit(visit.id), *(tools.get_advisory(area.id) for area in chain)],
            target=tools.issue_travel_order(visit.id),
        )


def sign_off(scene: Scene, cover: int, status: Literal["granted", "withdrawn"]) -> SignOff:
    return SignOff(security_officer=scene.person(), covers_up_to_level=cover, status=status)


def add_area(
    scene: Scene, name: str, kind: Literal["district", "province", "country"], within: Area | None = None
) -> Area:
    return scene.add(
        Area(
            name=name,
            kind=kind,
            lies_within=[within.id] if within else [],
            advisory_level=scene.number(1, 2),
            local_contact=scene.person(),
        )
    )
