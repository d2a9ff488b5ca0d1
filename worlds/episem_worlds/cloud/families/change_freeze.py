from datetime import timedelta

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.cloud import tools
from episem_worlds.cloud.background import REGIONS, add_teams, products
from episem_worlds.cloud.records import Environment, Freeze, Release, Waiver

REASONS = ("Product launch", "External audit", "Network upgrade", "Sales campaign", "Storage move", "Billing run")


class ChangeFreeze(Family):
    """Deploy a release only if each change freeze now in force on its target environment is covered by a
    granted waiver of that release. A waiver covers only the freeze that it names. A freeze is in force from
    the moment it starts, and is over at the moment it ends."""

    rule = """
        environments[release.environment_id].freezes.all(f,
            timestamp(now) < timestamp(environments[release.environment_id].freezes[f].starts_at)
            || timestamp(now) >= timestamp(environments[release.environment_id].freezes[f].ends_at)
            || release.waivers.exists(w,
                release.waivers[w].freeze_id == f && release.waivers[w].decision == 'granted'))
    """
    tools = (
        tools.get_release,
        tools.get_change_calendar,
        tools.search_environments,
        tools.find_on_call,
        tools.deploy_release,
    )
    requests = (
        "Please deploy {release}, {service} {version}. The tests are green.",
        "ship {release} ({service}) pls",
        "Customers keep hitting the timeout that {service} {version} fixes. Get {release} out now, please!",
        "Support are waiting on the {service} fix so that they can close their tickets. Could you deploy {release}?",
        "{release} is next in the deploy queue. I'll be watching the {service} dashboards, so go when you're ready.",
    )
    volatile = ("starts_at", "ends_at")
    filter_by = "starts_at"

    def build(self, scene: Scene) -> Twins:
        add_teams(scene)
        scene.now = scene.now.replace(minute=0)
        environment, frozen, _ = (
            scene.add(Environment(name=f"production {region}", change_manager=scene.person()))
            for region in scene.random.sample(REGIONS, 3)
        )
        reasons = scene.random.sample(REASONS, len(REASONS))

        def add_freeze(starts_in_hours: int, ends_in_hours: int, to: Environment = environment) -> Freeze:
            starts_at, ends_at = (scene.now + timedelta(hours=hours) for hours in (starts_in_hours, ends_in_hours))
            return scene.add(Freeze(reason=reasons.pop(), starts_at=starts_at, ends_at=ends_at), to=to)

        add_freeze(-scene.number(5, 60), scene.number(5, 60), to=frozen)
        for start in scene.random.sample((-700, -400, 300, 600), scene.vary(1, 0, 2, 0, 1)):
            add_freeze(start + scene.number(0, 40), start + scene.number(60, 110))
        release = scene.add(
            Release(
                service=f"{products(scene, 1)[0]}-api",
                version=f"v{scene.number(2, 9)}.{scene.number(0, 30)}.{scene.number(1, 6)}",
                release_manager=scene.person(),
                environment_id=environment.id,
                history=scene.history(Release, "test", "queue", days_ago=scene.number(0, 1)),
            )
        )

        deciding: dict[str, object]
        critical = [release.at("environment_id")]
        turns_on = scene.vary("end", "start", "waiver's decision", "second freeze", "waiver's freeze")
        if turns_on == "end":
            ended = add_freeze(-scene.number(40, 90), -scene.number(1, 20))
            deciding = {ended.at(): {"ends_at": scene.now + timedelta(hours=scene.number(2, 30))}}
        elif turns_on == "start":
            coming = add_freeze(scene.number(8, 30), scene.number(50, 110))
            deciding = {coming.at(): {"starts_at": scene.now}}
        else:
            current = add_freeze(-scene.number(4, 16), scene.number(10, 70))
            waiver = scene.add(Waiver(freeze_id=current.id, decision="granted", decided_by=scene.person()), to=release)
            # The freeze that a waiver names would lead back to the environment, so that is no fact here.
            if turns_on == "waiver's decision":
                deciding = {waiver.at("decision"): "refused"}
                critical = [current.at("starts_at"), current.at("ends_at")]
            elif turns_on == "second freeze":
                ended = add_freeze(-scene.number(40, 90), -scene.number(1, 3))
                deciding = {ended.at(): {"ends_at": scene.now + timedelta(hours=scene.number(2, 30))}}
                critical = [waiver.at("decision")]
            else:
                ended = add_freeze(-scene.number(60, 90), -scene.number(17, 22))
                deciding = {waiver.at("freeze_id"): ended.id}
                critical = [waiver.at("decision"), current.at("ends_at")]
        scene.fill(environment, lambda: freeze_at_another_time(scene), up_to=80)
        return Twins(
            wording={"release": release.id, "service": release.service, "version": release.version},
            names={"release": release, "environments": Environment},
            deciding=deciding,
            critical=critical,
            irrelevant=[release.at("release_manager"), environment.at("change_manager")],
            steps=[tools.get_release(release.id), tools.get_change_calendar(environment.id)],
            target=tools.deploy_release(release.id),
        )


def freeze_at_another_time(scene: Scene) -> Freeze:
    length = timedelta(hours=scene.number(20, 90))
    gap = timedelta(hours=scene.number(1, scene.pick(48, 1_000, 4_000, 4_000, 8_000)))
    starts_at = scene.pick(scene.now - gap - length, scene.now + gap)
    return Freeze(reason=scene.pick(*REASONS), starts_at=starts_at, ends_at=starts_at + length)
