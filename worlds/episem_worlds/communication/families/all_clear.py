from datetime import datetime, timedelta

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.communication import tools
from episem_worlds.communication.background import add_team
from episem_worlds.communication.records import Incident, RegionMonitor, Service

PERIODS_MINUTES = (15, 30, 45, 60, 90)
REGIONS = ("Americas East", "Americas West", "Europe", "Asia Pacific", "Middle East")
SYMPTOMS = {"Checkout": "Failed payments", "Sign-in": "Slow logins", "Search": "Timeouts", "Uploads": "Stalled files"}


class AllClear(Family):
    """Post the all-clear for an incident only if every region of its service is healthy and has been so for at
    least the service's stability period. Exactly that long is enough."""

    rule = """
        service.region_monitor_ids.all(m,
            monitors[m].state == 'healthy'
            && timestamp(now) - timestamp(monitors[m].in_state_since)
                >= duration(string(service.stability_period_minutes) + 'm'))
    """
    tools = (
        tools.get_incident,
        tools.get_service,
        tools.get_region_health,
        tools.search_services,
        tools.search_directory,
        tools.post_all_clear,
    )
    requests = (
        "The fix for {incident} has been rolled out. Please post the all-clear.",
        "Our biggest customer keeps asking when the {service} banner will come down. Post the all-clear on "
        "{incident}, quick as you can.",
        "Would you close {incident} on the status page with an all-clear? I'm starting on the write-up.",
        "{incident} ({service}): all-clear pls",
        "I'm going off shift and would rather not hand over {incident}. Could you post the all-clear for {service}?",
    )

    def build(self, scene: Scene) -> Twins:
        on_call, commander, other_on_call = add_team(scene)
        name = scene.pick(*SYMPTOMS)
        rung = scene.number(0, len(PERIODS_MINUTES) - 2)
        period, longer_period = PERIODS_MINUTES[rung : rung + 2]
        slowest_region, *other_regions = scene.random.sample(REGIONS, scene.vary(3, 2, 3, 2, 3))
        slowest = add_monitor(scene, name, slowest_region, period + scene.vary(8, 0, 4, 11, 2))
        others = [add_monitor(scene, name, region, longer_period + scene.number(0, 25)) for region in other_regions]
        monitors = sorted([slowest, *others], key=lambda monitor: monitor.id)
        service = add_service(scene, name, on_call, monitors, period)
        sandbox = f"{name} sandbox"
        sandbox_monitor = add_monitor(scene, sandbox, slowest_region, scene.number(3000, 9000))
        add_service(scene, sandbox, other_on_call, [sandbox_monitor], scene.pick(*PERIODS_MINUTES))

        # The fix comes before every recovery, by a margin that says nothing about any of them.
        fixed = scene.number(120, 150)
        statuses = Incident.lifecycle.walk("identify", "monitor")
        ages = (fixed + scene.number(40, 70), fixed + scene.number(10, 30), fixed)
        history = [f"{ago(scene, age):%Y-%m-%dT%H:%MZ} {status}" for age, status in zip(ages, statuses, strict=True)]
        incident = scene.add(
            Incident(title=f"{name}: {SYMPTOMS[name]}", service_id=service.id, commander=commander, history=history)
        )

        required = service.at("stability_period_minutes")
        too_recent: dict[str, object] = {slowest.at("in_state_since"): ago(scene, period - scene.number(2, 12))}
        degraded: dict[str, object] = {others[0].at("state"): "degraded"}
        stricter: dict[str, object] = {required: longer_period}
        deciding = scene.vary(too_recent, too_recent, stricter, degraded, too_recent | degraded)
        needed = [required, *too_recent, *degraded, others[-1].at("in_state_since")]
        return Twins(
            wording={"incident": incident.id, "service": name},
            names={"service": service, "monitors": RegionMonitor},
            deciding=deciding,
            critical=needed,
            irrelevant=[incident.at("commander"), service.at("on_call")],
            steps=[
                tools.get_incident(incident.id),
                tools.get_service(service.id),
                *(tools.get_region_health(monitor.id) for monitor in monitors),
            ],
            target=tools.post_all_clear(incident.id),
        )


def ago(scene: Scene, minutes: int) -> datetime:
    return scene.now - timedelta(minutes=minutes)


def add_monitor(scene: Scene, service: str, region: str, healthy_minutes: int) -> RegionMonitor:
    since = ago(scene, healthy_minutes)
    return scene.add(RegionMonitor(service=service, region=region, state="healthy", in_state_since=since))


def add_service(scene: Scene, name: str, on_call: str, monitors: list[RegionMonitor], period_minutes: int) -> Service:
    monitor_ids = [monitor.id for monitor in monitors]
    return scene.add(
        Service(name=name, on_call=on_call, region_monitor_ids=monitor_ids, stability_period_minutes=period_minutes)
    )
