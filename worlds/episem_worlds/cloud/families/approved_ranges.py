from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.cloud import tools
from episem_worlds.cloud.background import add_teams
from episem_worlds.cloud.records import Host, NetworkZone

PORTS = (443, 4317, 8443, 9093, 9443)
ZONES = ("amber", "cedar", "delta", "harbour", "slate")


class ApprovedRanges(Family):
    """Open a firewall port on a host classified confidential or restricted only if every source range is among
    the approved ranges of the host's network zone. A host classified general or internal may be opened to
    any range."""

    rule = """
        host.classification in ['general', 'internal']
        || sources.all(s, s in zones[host.zone_id].approved_ranges)
    """
    tools = (
        tools.describe_host,
        tools.get_network_zone,
        tools.search_hosts,
        tools.find_on_call,
        tools.draft_firewall_rule,
        tools.apply_firewall_rule,
    )
    requests = (
        "Please open TCP port {port} on {hostname} ({host}) to {ranges}.",
        "Our new workers can't reach {host} and the rollout is stuck. We need port {port} open from {ranges}, quickly!",
        "Firewall change, please. Host: {host}. Port: {port}/tcp. From: {ranges}.",
        "Sorry to bother you. The monitoring agents moved to {ranges}, so could you let them in to port {port} on "
        "{hostname}? That's {host}.",
        "allow {ranges} -> {host} on {port}, one rule is fine",
    )
    volatile = ("approved_ranges", "classification")

    def build(self, scene: Scene) -> Twins:
        owner = add_teams(scene)
        # All of one size and distinct, so that no range lies inside another.
        site = scene.number(10, 99)
        ranges = [f"10.{site}.{subnet}.0/24" for subnet in scene.random.sample(range(10, 100), 9)]
        count = scene.vary(1, 2, 2, 1, 3)
        sources, (substitute, *spare) = ranges[:count], ranges[count:]
        also_approved = spare[: scene.number(1, 3)]
        with_all, lacking_one = sorted(sources + also_approved), sorted([substitute, *sources[1:], *also_approved])

        names, serials = scene.random.sample(ZONES, 3), scene.random.sample(range(10, 100), 3)
        zone = add_zone(scene, names.pop(), with_all)
        host = add_host(scene, serials.pop(), owner, zone)
        for approved in (spare[-2:], ranges[:4]):
            add_host(scene, serials.pop(), owner, add_zone(scene, names.pop(), approved))

        deciding: dict[str, object] = {zone.at("approved_ranges"): lacking_one}
        if scene.vary(False, True, False, True, False):
            zone.approved_ranges = lacking_one
            deciding = {host.at("classification"): host.classification}
            host.classification = scene.pick("general", "internal")
        compared = [host.at("classification"), host.at("zone_id"), zone.at("approved_ranges")]
        port = scene.pick(*PORTS)
        sources = scene.random.sample(sources, count)
        return Twins(
            wording={"host": host.id, "hostname": host.hostname, "port": port, "ranges": sources},
            names={"host": host, "zones": NetworkZone},
            given={"sources": sources},
            deciding=deciding,
            critical=compared,
            irrelevant=[host.at("owner"), zone.at("administrator")],
            steps=[
                tools.describe_host(host.id),
                tools.get_network_zone(zone.id),
                tools.draft_firewall_rule(host.id, port, set(sources)),
            ],
            target=tools.apply_firewall_rule(tools.FIREWALL_RULE_ID),
        )


def add_zone(scene: Scene, name: str, approved: list[str]) -> NetworkZone:
    return scene.add(NetworkZone(name=name, administrator=scene.person(), approved_ranges=sorted(approved)))


def add_host(scene: Scene, serial: int, owner: str, zone: NetworkZone) -> Host:
    return scene.add(
        Host(
            hostname=f"app-{serial}.example.net",
            owner=owner,
            classification=scene.pick("confidential", "restricted"),
            zone_id=zone.id,
        )
    )
