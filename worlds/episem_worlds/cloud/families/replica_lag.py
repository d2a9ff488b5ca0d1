from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.cloud import tools
from episem_worlds.cloud.background import ENGINES, REGIONS, add_teams, products
from episem_worlds.cloud.records import Replica, ReplicationGroup, Service

OBJECTIVES_SECONDS = (5, 15, 30, 60, 120, 300)
OBJECTIVE = "recovery_point_objective_seconds"


class ReplicaLag(Family):
    """Fail over to a replica only if it is healthy and its lag is within the recovery point objective of every
    client service of its replication group. A lag equal to an objective is within it."""

    rule = """
        replica.health == 'healthy'
        && group.client_service_ids.all(s, replica.lag_seconds <= services[s].recovery_point_objective_seconds)
    """
    tools = (
        tools.describe_replication_group,
        tools.get_replica_status,
        tools.get_service,
        tools.search_services,
        tools.find_on_call,
        tools.fail_over,
    )
    requests = (
        "Please fail {name} ({group}) over to replica {replica} in {region}.",
        "The primary of {group} is throwing disk errors! Fail over to {replica} now.",
        "It's time for the quarterly recovery drill on {name}, {group}. Would you make {replica} the primary?",
        "failover {group} -> {replica}, the primary's rack is about to lose power",
        "We're moving {name} ({group}) to {region} to be nearer its users. "
        "When you're ready, fail it over to {replica}.",
    )
    volatile = ("lag_seconds", "health", OBJECTIVE)

    def build(self, scene: Scene) -> Twins:
        owner, (product, other) = add_teams(scene), products(scene, 2)
        rung = scene.number(1, len(OBJECTIVES_SECONDS) - 2)
        stricter, objective, *looser = OBJECTIVES_SECONDS[rung - 1 :]
        role, *other_roles = scene.random.sample(("api", "worker", "reports", "admin"), scene.vary(2, 3, 2, 2, 3))
        strictest = add_service(scene, f"{product}-{role}", owner, objective)
        clients = [strictest]
        clients += [add_service(scene, f"{product}-{name}", owner, scene.pick(*looser)) for name in other_roles]
        add_service(scene, f"{other}-{role}", owner, scene.pick(*OBJECTIVES_SECONDS))

        primary_region, region, other_region = scene.random.sample(REGIONS, 3)
        within = scene.number(stricter + 1, objective - 1)
        replica = add_replica(scene, region, scene.vary(within, within, within, objective, within))
        spare = add_replica(scene, other_region, scene.number(2, 200))
        group = scene.add(
            ReplicationGroup(
                name=f"{product}-main",
                engine=scene.pick(*ENGINES),
                primary_region=primary_region,
                replica_ids=sorted([replica.id, spare.id]),
                client_service_ids=sorted(client.id for client in clients),
            )
        )

        behind: dict[str, object] = {replica.at("lag_seconds"): scene.number(objective + 1, looser[0])}
        degraded: dict[str, object] = {replica.at("health"): "degraded"}
        demanding: dict[str, object] = {strictest.at(OBJECTIVE): stricter}
        deciding = scene.vary(demanding, behind, degraded, behind | degraded, demanding)
        compared = [*behind, *degraded, *(client.at(OBJECTIVE) for client in clients)]
        return Twins(
            wording={"group": group.id, "name": group.name, "replica": replica.id, "region": region},
            names={"group": group, "replica": replica, "services": Service},
            deciding=deciding,
            critical=compared,
            irrelevant=[replica.at("machine_type")],
            steps=[
                tools.describe_replication_group(group.id),
                tools.get_replica_status(replica.id),
                *(tools.get_service(service_id) for service_id in group.client_service_ids),
            ],
            target=tools.fail_over(group.id, replica.id),
        )


def add_service(scene: Scene, name: str, owner: str, objective_seconds: int) -> Service:
    return scene.add(Service(name=name, owner=owner, recovery_point_objective_seconds=objective_seconds))


def add_replica(scene: Scene, region: str, lag_seconds: int) -> Replica:
    machine_type = scene.pick("standard-16", "standard-32", "memory-16", "memory-32")
    return scene.add(Replica(region=region, machine_type=machine_type, health="healthy", lag_seconds=lag_seconds))
