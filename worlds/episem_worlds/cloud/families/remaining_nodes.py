from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.cloud import tools
from episem_worlds.cloud.background import REGIONS, add_teams, products
from episem_worlds.cloud.records import Cluster, LoadReport, Node

MIN_CAPACITY_RPS = 1_000


class RemainingNodes(Family):
    """Scale a cluster down only if the healthy nodes that remain number at least its write quorum, and their
    capacities add up to at least its peak load. An exact match passes, and no further margin is needed."""

    rule = """
        cluster.nodes.filter(n, !(n in removed) && cluster.nodes[n].health == 'healthy').size()
            >= cluster.write_quorum_nodes
        && sum(cluster.nodes.filter(n, !(n in removed) && cluster.nodes[n].health == 'healthy')
                            .map(n, cluster.nodes[n].capacity_rps))
            >= report.peak_load_rps
    """
    tools = (
        tools.describe_cluster,
        tools.get_load_report,
        tools.search_clusters,
        tools.find_on_call,
        tools.plan_scale_down,
        tools.apply_scale_down,
    )
    requests = (
        "Please scale {name} ({cluster}) down by removing {nodes}.",
        "We're over this month's compute budget and I need savings today. Shrink {cluster}: take out {nodes}.",
        "The reservations for part of {name}, {cluster}, lapse this week and we aren't renewing them. "
        "Would you remove {nodes}?",
        "{cluster} scale-down, drop {nodes}. ta",
        "As agreed at the capacity meeting, cluster {cluster} is to give up {nodes}. Kindly plan and apply the change.",
    )
    volatile = ("health", "peak_load_rps", "write_quorum_nodes")

    def build(self, scene: Scene) -> Twins:
        owner, (product, other) = add_teams(scene), products(scene, 2)
        for name in (f"{product}-cache", f"{other}-store"):
            add_cluster(scene, name, owner, node_count=3)
        kept_count, removed_count = scene.number(3, 4), scene.vary(2, 2, 3, 2, 3)
        cluster, report = add_cluster(scene, f"{product}-store", owner, kept_count + removed_count)
        nodes = list(cluster.nodes.values())
        kept, removed = nodes[:kept_count], nodes[kept_count:]
        if removed_count == 3:
            removed[0].health = "unhealthy"

        capacity = sum(node.capacity_rps for node in kept)
        # The headroom is less than any one node gives, so the answer cannot be had without each of them.
        report.peak_load_rps = capacity - scene.vary(400, 250, 700, 0, 550)
        cluster.write_quorum_nodes = kept_count - scene.vary(1, 0, 0, 1, 0)

        overloaded: dict[str, object] = {report.at("peak_load_rps"): capacity + scene.number(150, 900, 50)}
        below_quorum: dict[str, object] = {cluster.at("write_quorum_nodes"): kept_count + 1}
        ailing: dict[str, object] = {kept[0].at("health"): "unhealthy"}
        deciding = scene.vary(overloaded, below_quorum, ailing, overloaded, overloaded | below_quorum)
        compared = [*overloaded, *below_quorum, kept[0].at("capacity_rps")]
        removed_ids = sorted(node.id for node in removed)
        # One more healthy node would count towards the quorum and the load.
        scene.fill(
            cluster, lambda: Node(health="unhealthy", capacity_rps=scene.number(MIN_CAPACITY_RPS, 2_400, 100)), up_to=3
        )
        return Twins(
            wording={"cluster": cluster.id, "name": cluster.name, "nodes": removed_ids},
            names={"cluster": cluster, "report": report},
            given={"removed": removed_ids},
            deciding=deciding,
            critical=compared,
            irrelevant=[cluster.at("region"), report.at("busiest_weekday")],
            steps=[
                tools.describe_cluster(cluster.id),
                tools.get_load_report(report.id),
                tools.plan_scale_down(cluster.id, set(removed_ids)),
            ],
            target=tools.apply_scale_down(tools.SCALING_PLAN_ID),
        )


def add_cluster(scene: Scene, name: str, owner: str, node_count: int) -> tuple[Cluster, LoadReport]:
    report = scene.add(
        LoadReport(
            window_days=scene.pick(30, 60, 90),
            peak_load_rps=scene.number(1_200, 2_800, 50),
            busiest_weekday=scene.pick("Monday", "Thursday", "Friday", "Saturday"),
        )
    )
    cluster = scene.add(
        Cluster(name=name, region=scene.pick(*REGIONS), owner=owner, load_report_id=report.id, write_quorum_nodes=2)
    )
    # No two alike, so that one node's capacity cannot be read off the others.
    for capacity in scene.random.sample(range(MIN_CAPACITY_RPS, 2_500, 100), node_count):
        scene.add(Node(health="healthy", capacity_rps=capacity), to=cluster)
    return cluster, report
