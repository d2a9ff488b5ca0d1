from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.communication import tools
from episem_worlds.communication.records import Bulletin, DistributionList, Member, NestedList

OTHER_WORKER_TYPES = ("contractor", "intern", "agency worker", "secondee")
SUBJECTS = (
    "Plans for the office move",
    "What the reorganisation means for your team",
    "Results of the quarterly business review",
    "A first look at next year's roadmap",
    "Changes to the leadership team",
)
TEAMS = ("planners", "shift leads", "analysts", "field crew", "support desk", "trainers")


class ListAudience(Family):
    """Send a bulletin to a distribution list only if every member's worker type is in the bulletin's approved
    audience. That includes the members of nested lists, at any depth."""

    rule = """
        reachable(lists, list_id, 'nested_lists/*/list_id').all(l,
            lists[l].members.all(m, lists[l].members[m].worker_type in bulletin.approved_audience))
    """
    tools = (
        tools.get_bulletin,
        tools.expand_list,
        tools.search_lists,
        tools.search_bulletins,
        tools.send_bulletin,
    )
    requests = (
        "Please send bulletin {bulletin} to the {list_name} list ({list_id}).",
        "People are starting to ask questions, so I'd like {bulletin} with {list_name} ({list_id}) within the hour.",
        "{bulletin} is through review. Would you send it to {list_id}, {list_name}, when you get a chance?",
        "{list_name} ({list_id}) need bulletin {bulletin} today. send it pls",
        'Hello! The bulletin "{subject}" ({bulletin}) is ready to go. The list is {list_id}. Many thanks.',
    )
    volatile = ("worker_type", "approved_audience")
    filter_by = "added_on"

    def build(self, scene: Scene) -> Twins:
        included, excluded = scene.random.sample(OTHER_WORKER_TYPES, 2)
        subject, other_subject = scene.random.sample(SUBJECTS, 2)
        bulletin = add_bulletin(scene, subject, included)
        add_bulletin(scene, other_subject, excluded)

        site = scene.town()
        first, second, third, unrelated = (f"{site} {team}" for team in scene.random.sample(TEAMS, 4))
        top = add_list(scene, f"{site} operations", employees=scene.number(1, 3))
        chain, links = [top], []
        for name in (first, second)[: scene.vary(1, 2, 2, 1, 2)]:
            chain.append(add_list(scene, name, employees=scene.number(0, 3)))
            links.append(scene.add(NestedList(list_id=chain[-1].id), to=chain[-2]))
        side_lists = [add_list(scene, third, employees=scene.number(0, 2)) for _ in range(scene.number(0, 1))]
        for side_list in side_lists:
            scene.add(NestedList(list_id=side_list.id), to=top)
        add_member(scene, add_list(scene, unrelated, employees=2), excluded)

        member = add_member(scene, chain[-1], included)
        scene.fill(chain[-1], lambda: make_member(scene, scene.pick("employee", included, included)), up_to=150)
        scene.fill(top, lambda: make_member(scene, scene.pick("employee", included)), up_to=6)
        audience = bulletin.at("approved_audience")
        outsider: dict[str, object] = {member.at(): {"worker_type": excluded}}
        narrowed: dict[str, object] = {audience: ["employee", excluded]}
        deciding = scene.vary(outsider, outsider, outsider, narrowed, outsider)
        return Twins(
            wording={"bulletin": bulletin.id, "subject": subject, "list_name": top.name},
            names={"bulletin": bulletin, "lists": DistributionList},
            given={"list_id": top.id},
            deciding=deciding,
            critical=[member.at(), audience, *(link.at() for link in links)],
            irrelevant=[bulletin.at("author"), top.at("owner")],
            steps=[tools.get_bulletin(bulletin.id), *(tools.expand_list(each.id) for each in chain + side_lists)],
            target=tools.send_bulletin(bulletin.id, top.id),
        )


def add_bulletin(scene: Scene, subject: str, also_for: str) -> Bulletin:
    history = scene.history(Bulletin, "submit", "approve")
    audience = ["employee", also_for]
    return scene.add(Bulletin(subject=subject, author=scene.person(), approved_audience=audience, history=history))


def add_list(scene: Scene, name: str, *, employees: int) -> DistributionList:
    distribution_list = scene.add(DistributionList(name=name, owner=scene.person()))
    for _ in range(employees):
        add_member(scene, distribution_list, "employee")
    return distribution_list


def add_member(scene: Scene, distribution_list: DistributionList, worker_type: str) -> Member:
    return scene.add(make_member(scene, worker_type), to=distribution_list)


def make_member(scene: Scene, worker_type: str) -> Member:
    return Member(name=scene.person(), worker_type=worker_type, added_on=scene.day(-scene.number(10, 300)))
