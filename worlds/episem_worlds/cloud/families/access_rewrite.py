from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.cloud import tools
from episem_worlds.cloud.background import add_teams, products
from episem_worlds.cloud.records import Project, TimedGrant

REASONS = ("Incident follow-up", "Audit", "On-call cover", "Load test", "Data migration", "Secondment")


class AccessRewrite(Family):
    """Write a project's access policy only if everyone who has access now keeps it, on the same terms. Access
    that was revoked or has run out need not be kept. It runs out once its last day is over."""

    rule = """
        project.timed_grants.all(g,
            project.timed_grants[g].revoked_by != null || project.timed_grants[g].last_day < today)
    """
    tools = (
        tools.get_access_policy,
        tools.list_timed_grants,
        tools.search_projects,
        tools.find_on_call,
        tools.set_access_policy,
    )
    requests = (
        "Please add {email} to the members of {name} ({project}).",
        "{person} started this morning and still can't open {project}. Can you make {email} a member? It's urgent.",
        "add {email} to {project} pls",
        "Hello! {person} is joining {owner} for good, so would you put {email} on the access policy of {project}?",
        "Access request, agreed by the owners. Project: {name}, {project}. New standing member: {email}.",
    )
    narrow = "Entries with an end date are not part of this format. They are listed by list_timed_grants."

    def build(self, scene: Scene) -> Twins:
        owner, (product, other) = add_teams(scene), products(scene, 2)
        project, *neighbours = (
            add_project(scene, name, owner) for name in (f"{product}-prod", f"{product}-sandbox", f"{other}-prod")
        )
        for neighbour in neighbours:
            scene.add(grant(scene, scene.number(-20, 20), revoked_by=None), to=neighbour)

        administrator = scene.person()

        def ended_grant() -> TimedGrant:
            if scene.number(1, 3) == 1:
                return grant(scene, scene.number(-40, 40), revoked_by=administrator)
            return grant(scene, -scene.number(1, scene.pick(10, 200)), revoked_by=None)

        for _ in range(scene.number(0, 2)):
            scene.add(ended_grant(), to=project)
        scene.fill(project, ended_grant, up_to=25)

        days_left = scene.vary(scene.number(1, 40), scene.number(1, 40), 0)
        change: dict[str, object]
        if scene.vary(True, False):
            last = grant(scene, days_left, revoked_by=administrator)
            change = {"revoked_by": None}
        else:
            last = grant(scene, -scene.pick(1, scene.number(2, 30)), revoked_by=None)
            change = {"last_day": scene.day(days_left)}
        scene.add(last, to=project)

        person = scene.person()
        email = scene.email(person)
        return Twins(
            wording={"project": project.id, "name": project.name, "owner": owner, "person": person, "email": email},
            names={"project": project},
            deciding={last.at(): change},
            steps=[tools.get_access_policy(project.id)],
            second_source=[tools.list_timed_grants(project.id)],
            target=tools.set_access_policy(project.id, {*project.members, email}),
        )


def add_project(scene: Scene, name: str, owner: str) -> Project:
    members = sorted(scene.email(scene.person()) for _ in range(scene.number(2, 6)))
    return scene.add(Project(name=name, owner=owner, members=members))


def grant(scene: Scene, days_left: int, revoked_by: str | None) -> TimedGrant:
    return TimedGrant(
        grantee=scene.email(scene.person()),
        reason=scene.pick(*REASONS),
        last_day=scene.day(days_left),
        revoked_by=revoked_by,
    )
