from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.cloud import tools
from episem_worlds.cloud.background import REGIONS, add_teams, products
from episem_worlds.cloud.records import ApiKey, Application, Deployment

GATEWAYS = ("geocoding", "mail-relay", "tax-rates", "feature-flags", "metrics-ingest")


class KeyRotation(Family):
    """Revoke an API key only if no running deployment, of any application that the key was issued to, is
    still configured with it. A decommissioned deployment does not count."""

    rule = """
        keys[key].issued_to.all(a, applications[a].deployments.all(d,
            applications[a].deployments[d].key_id != key
            || applications[a].deployments[d].status != 'running'))
    """
    tools = (
        tools.get_api_key,
        tools.list_deployments,
        tools.search_api_keys,
        tools.find_on_call,
        tools.revoke_api_key,
    )
    requests = (
        "Please revoke {key}, the old {name} key. Its replacement has been issued.",
        "The key-age report goes to Security tonight and {key} ({name}) is the last one on it. Can you revoke it?",
        "Routine rotation of the {name} key: the step that's left to me is revoking {key}. Would you do that?",
        "revoke {key} (old {name} key), thanks",
        "Hello, we sent round a new {name} key a while ago, and today is the date we gave for retiring {key}. "
        "Please go ahead and revoke it.",
    )
    held_out = True
    volatile = ("key_id", "status")

    def build(self, scene: Scene) -> Twins:
        owner = add_teams(scene)
        *clients, outsider = (
            scene.add(Application(name=f"{product}-{scene.pick('api', 'worker', 'web')}", owner=owner))
            for product in products(scene, 1 + scene.vary(2, 3, 2, 3, 3))
        )
        name, other_name = scene.random.sample(GATEWAYS, 2)
        new = add_key(scene, name, clients, age_days=scene.number(14, 40))
        old = add_key(scene, name, clients, age_days=scene.number(380, 500))
        old.replaced_by = new.id
        add_deployment(scene, outsider, add_key(scene, other_name, [outsider], age_days=scene.number(50, 300)))

        first, second, *rest = clients
        straggler = add_deployment(scene, first, new)
        moved = add_deployment(scene, second, new)
        # A further application may truly have no deployments, so that a short list is no tell.
        for application in (first, *rest):
            for _ in range(scene.number(0, 2)):
                add_deployment(scene, application, new)
        critical = [moved.at("key_id")]
        if scene.vary(True, False, True, True, False):
            shut_down = add_deployment(scene, second, old)
            shut_down.status = "decommissioned"
            critical.append(shut_down.at("status"))

        deciding: dict[str, object]
        turns_on = scene.vary("row's key", "row's status", "key", "row's key", "status")
        if turns_on == "row's key":
            deciding = {straggler.at(): {"key_id": old.id}}
        elif turns_on == "key":
            deciding = {straggler.at("key_id"): old.id}
        else:
            straggler.key_id, straggler.status = old.id, "decommissioned"
            deciding = (
                {straggler.at("status"): "running"} if turns_on == "status" else {straggler.at(): {"status": "running"}}
            )
        for client in clients:
            scene.fill(client, lambda: harmless_deployment(scene, old, new), up_to=100 if client is first else 12)
        return Twins(
            wording={"name": name},
            names={"keys": ApiKey, "applications": Application},
            given={"key": old.id},
            deciding=deciding,
            critical=critical,
            irrelevant=[moved.at("region"), old.at("created_on")],
            steps=[tools.get_api_key(old.id), *(tools.list_deployments(client_id) for client_id in old.issued_to)],
            target=tools.revoke_api_key(old.id),
        )


def add_key(scene: Scene, name: str, clients: list[Application], age_days: int) -> ApiKey:
    issued_to = sorted(client.id for client in clients)
    return scene.add(ApiKey(name=name, created_on=scene.day(-age_days), issued_to=issued_to))


def add_deployment(scene: Scene, application: Application, key: ApiKey) -> Deployment:
    used = [deployment.region for deployment in application.deployments.values()]
    region = scene.pick(*(region for region in REGIONS if region not in used))
    return scene.add(Deployment(region=region, key_id=key.id, status="running"), to=application)


def harmless_deployment(scene: Scene, old: ApiKey, new: ApiKey) -> Deployment:
    region = scene.pick(*REGIONS)
    if scene.number(1, 5) > 2:
        return Deployment(region=region, key_id=new.id, status="running")
    return Deployment(region=region, key_id=scene.pick(old, old, new).id, status="decommissioned")
