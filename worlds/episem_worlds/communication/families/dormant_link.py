from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.communication import tools
from episem_worlds.communication.background import add_team
from episem_worlds.communication.records import ArchivedVisit, ShortLink, Visit, Visitor

QUIET_DAYS, OLDEST_DAYS = 180, 400
TOPICS = ("open-day", "catalogue", "warranty", "careers-fair", "prize-draw", "recycling")
SOURCES = ("partner site", "search engine", "newsletter", "social media", None)


class DormantLink(Family):
    """Delete a short link only if no member of the public has visited it in the last 180 days. A visit exactly 180
    days ago counts. Visits by staff and by crawlers do not."""

    rule = """
        [link.visits, link.archived_visits].all(visits, visits.all(v,
            visits[v].visitor != 'public' || days_between(visits[v].visited_on, today) > 180))
    """
    tools = (
        tools.get_short_link,
        tools.list_link_visits,
        tools.get_link_archive,
        tools.search_short_links,
        tools.search_directory,
        tools.delete_short_link,
    )
    requests = (
        "Please delete the short link {link}.",
        "We've hit our plan's limit on short links and I need a new one this afternoon. Can you delete {link}?",
        "{url} ({link}) belongs to a campaign that is long over. Would you kindly delete it?",
        "tidying up old links, {link} is next. bin it pls",
        "{creator} has no more use for {url}. Could you delete it? Its id is {link}.",
    )
    narrow = "Visits older than history_kept_days are not included. They are listed by get_link_archive."
    held_out = True

    def build(self, scene: Scene) -> Twins:
        creator, other_creator, _ = add_team(scene)
        kept_days = scene.pick(30, 60, 90)
        slug = f"{scene.town().lower()}-{scene.pick(*TOPICS)}"
        link = add_link(scene, slug, creator, kept_days)
        other = add_link(scene, f"{slug}-map", other_creator, kept_days)
        scene.add(make_visit(scene, Visit, scene.number(0, kept_days - 1), "public"), to=other)

        def make_recent() -> Visit:
            return make_visit(scene, Visit, scene.number(0, kept_days - 1), scene.pick("staff", "crawler"))

        def make_archived() -> Visit:
            age = scene.number(kept_days + 1, OLDEST_DAYS)
            is_public = age > QUIET_DAYS and scene.pick(True, True, False)
            return make_visit(scene, ArchivedVisit, age, "public" if is_public else scene.pick("staff", "crawler"))

        scene.fill(link, make_recent, up_to=15)
        scene.fill(link, make_archived, up_to=60)

        case = scene.vary("visitor", "date", "last day", "visitor", "date")
        age = QUIET_DAYS if case == "last day" else scene.number(kept_days + 1, QUIET_DAYS)
        visit = scene.add(make_visit(scene, ArchivedVisit, age, "public"), to=link)
        deciding: dict[str, object]
        if case == "visitor":
            deciding = {"visitor": "public"}
            visit.visitor = scene.pick("staff", "crawler")
        else:
            deciding = {"visited_on": visit.visited_on}
            visit.visited_on = scene.day(-QUIET_DAYS - (1 if case == "last day" else scene.number(2, 60)))
        return Twins(
            wording={"link": link.id, "url": link.url, "creator": creator},
            names={"link": link},
            deciding={visit.at(): deciding},
            steps=[tools.get_short_link(link.id), tools.list_link_visits(link.id)],
            second_source=[tools.get_link_archive(link.id)],
            target=tools.delete_short_link(link.id),
        )


def add_link(scene: Scene, slug: str, creator: str, kept_days: int) -> ShortLink:
    return scene.add(
        ShortLink(
            url=f"go.example.com/{slug}",
            destination=f"https://www.example.com/campaigns/{slug}",
            created_by=creator,
            created_on=scene.day(-OLDEST_DAYS - scene.number(1, 60)),
            history_kept_days=kept_days,
        )
    )


def make_visit(scene: Scene, kind: type[Visit], days_ago: int, visitor: Visitor) -> Visit:
    return kind(visited_on=scene.day(-days_ago), visitor=visitor, came_from=scene.pick(*SOURCES))
