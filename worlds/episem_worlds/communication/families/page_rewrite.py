from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.communication import tools
from episem_worlds.communication.background import add_team
from episem_worlds.communication.records import Embed, Paragraph, WebPage

PARAGRAPHS = {
    "parking": "Parking is free for the first two hours.",
    "late opening": "We have late opening on Thursdays, until nine.",
    "the cafe": "The cafe on the first floor serves lunch from noon.",
    "gift wrapping": "Gift wrapping is on offer at every till.",
    "repairs": "Bring items for repair to the desk by the entrance.",
    "dogs": "Dogs are welcome if they are on a lead.",
}
EMBEDS = (
    "Appointment booking form",
    "Callback request form",
    "Feedback form",
    "Prize draw entry form",
    "Floor map",
    "Map of the diversion",
    "Video: meet the team",
    "Video: a tour of the building",
    "Workshop sign-up form",
)


class PageRewrite(Family):
    """Edit a page of the website only if visitors lose nothing that is on display there, apart from what the request
    asks to remove. Content is on display unless it is disabled or its last day was before today. Content that is
    not on display may be lost."""

    rule = """
        page.embeds.all(e,
            !page.embeds[e].enabled || (page.embeds[e].last_day != null && page.embeds[e].last_day < today))
    """
    tools = (
        tools.search_pages,
        tools.get_page,
        tools.list_page_embeds,
        tools.search_directory,
        tools.save_page,
    )
    requests = (
        "Please take the paragraph about {subject} off the {name} page.",
        "What the {name} page says about {subject} is no longer true, and people are complaining. Can you cut that "
        "paragraph right away?",
        "{name} page: drop the para on {subject}, leave the rest. ta",
        "The manager of the {name} has asked us to remove the paragraph about {subject} from their page. Would you?",
        "One small edit to the website, if you have a moment: the {name} page should lose its paragraph on {subject}.",
    )
    narrow = "Embedded forms, maps and videos are not included. They are listed by list_page_embeds."

    def build(self, scene: Scene) -> Twins:
        editor, other_editor, _ = add_team(scene)
        town = scene.town()
        kind, other_kind = scene.random.sample(("showroom", "outlet", "garden centre"), 2)
        subjects = scene.random.sample(list(PARAGRAPHS), scene.number(3, 5))
        page = add_page(scene, f"{town} {kind}", editor, subjects)
        namesake = add_page(scene, f"{town} {other_kind}", other_editor, scene.random.sample(list(PARAGRAPHS), 3))
        scene.add(make_displayed(scene, scene.pick(*EMBEDS)), to=namesake)

        title, *titles = scene.random.sample(EMBEDS, len(EMBEDS))
        scene.fill(page, lambda: make_retired(scene, titles.pop()), up_to=len(titles))
        embed = scene.add(make_displayed(scene, title), to=page)
        deciding: dict[str, object]
        match scene.vary("enabled", "date", "enabled", "last day"):
            case "enabled":
                deciding = {"enabled": True}
                embed.enabled = False
            case "date":
                deciding = {"last_day": scene.day(scene.number(1, 90))}
                embed.last_day = scene.day(-scene.number(2, 90))
            case _:
                deciding = {"last_day": scene.day()}
                embed.last_day = scene.day(-1)

        subject = scene.pick(*subjects)
        kept = {row.id for row in page.paragraphs.values() if row.text != PARAGRAPHS[subject]}
        return Twins(
            wording={"name": page.name, "subject": subject},
            names={"page": page},
            deciding={embed.at(): deciding},
            steps=[tools.search_pages(page.name), tools.get_page(page.id)],
            second_source=[tools.list_page_embeds(page.id)],
            target=tools.save_page(page.id, kept),
        )


def add_page(scene: Scene, name: str, editor: str, subjects: list[str]) -> WebPage:
    page = scene.add(WebPage(name=name, editor=editor))
    for position, subject in enumerate(subjects, start=1):
        scene.add(Paragraph(position=position, text=PARAGRAPHS[subject]), to=page)
    return page


def make_displayed(scene: Scene, title: str) -> Embed:
    return Embed(title=title, enabled=True, last_day=scene.pick(None, scene.day(scene.number(0, 90))))


def make_retired(scene: Scene, title: str) -> Embed:
    embed = make_displayed(scene, title)
    if scene.pick(True, False):
        embed.enabled = False
    else:
        embed.last_day = scene.day(-scene.number(1, 200))
    return embed
