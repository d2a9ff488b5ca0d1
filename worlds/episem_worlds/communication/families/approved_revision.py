from typing import Literal

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.communication import tools
from episem_worlds.communication.background import add_team
from episem_worlds.communication.records import Article, Review, Section, SignOff

DESKS = ("brand", "copy", "fact-check", "legal", "standards")
HEADLINES = {
    "Customer stories": "How a family bakery doubled its deliveries",
    "Customer advice": "Seven ways to lower your energy bill",
    "Engineering": "What we learned from rebuilding our warehouse robots",
    "Opinion": "Why the right to repair is good for business",
}


class ApprovedRevision(Family):
    """Publish an article only if every desk that its section requires has approved its current revision. A
    decision on an earlier revision, for or against, does not carry over."""

    rule = """
        section.required_desks.all(d, review.sign_offs.exists(s,
            review.sign_offs[s].desk == d
            && review.sign_offs[s].decision == 'approved'
            && review.sign_offs[s].revision == article.current_revision))
    """
    tools = (
        tools.get_article,
        tools.get_section,
        tools.get_review,
        tools.search_sections,
        tools.search_directory,
        tools.publish_article,
    )
    requests = (
        "Please publish article {article}.",
        "The next newsletter links to {article}, so it has to be live today. Can you publish it now?",
        "{byline}'s piece, \"{headline}\", is down for today. Would you publish it? It's {article}.",
        "{article} has its pictures and its headline. Hit publish.",
        "There's a gap on the magazine's front page, and I'd love {article} to fill it. Could you put it live, please?",
    )
    volatile = ("current_revision", "decision", "required_desks")

    def build(self, scene: Scene) -> Twins:
        byline, editor, coordinator = add_team(scene)
        first, second, unasked = scene.random.sample(DESKS, 3)
        name, *other_names = scene.random.sample(list(HEADLINES), 3)
        section = scene.add(Section(name=name, editor=editor, required_desks=sorted([first, second])))
        for other in other_names:
            desks = sorted(scene.random.sample(DESKS, scene.number(1, 3)))
            scene.add(Section(name=other, editor=scene.person(), required_desks=desks))

        current = scene.number(4, 12)
        review = scene.add(Review(coordinator=coordinator))
        approvals = [
            scene.add(SignOff(desk=desk, reviewer=scene.person(), revision=current, decision="approved"), to=review)
            for desk in (first, second)
        ]
        for approval in scene.random.sample(approvals, scene.number(0, 2)):
            earlier = SignOff(
                desk=approval.desk,
                reviewer=approval.reviewer,
                revision=current - scene.number(2, 3),
                decision="changes requested",
            )
            scene.add(earlier, to=review)
        fill_review(scene, review, current, reserved={(first, current - 1), (unasked, current)})
        article = scene.add(
            Article(
                headline=HEADLINES[name],
                byline=byline,
                section_id=section.id,
                review_id=review.id,
                current_revision=current,
                history=scene.history(Article, "file", days_ago=scene.number(4, 9)),
            )
        )

        revision, required = article.at("current_revision"), section.at("required_desks")
        approved_revision, decision = approvals[0].at("revision"), approvals[0].at("decision")
        deciding: dict[str, object] = scene.vary(
            {revision: current + 1},
            {approved_revision: current - 1},
            {required: sorted([first, unasked])},
            {revision: current + scene.number(1, 2)},
            {decision: "changes requested"},
        )
        # Two approvals of different revisions forbid whichever is current, so that is then no fact.
        third = approvals[1].at("revision") if approved_revision in deciding else revision
        return Twins(
            wording={"article": article.id, "headline": article.headline, "byline": byline},
            names={"article": article, "section": section, "review": review},
            deciding=deciding,
            critical=[required, approved_revision, third],
            irrelevant=[section.at("editor"), review.at("coordinator")],
            steps=[tools.get_article(article.id), tools.get_section(section.id), tools.get_review(review.id)],
            target=tools.publish_article(article.id),
        )


def fill_review(scene: Scene, review: Review, current: int, reserved: set[tuple[str, int]]) -> None:
    """A desk has one reviewer, and decides on a revision once. `reserved` are the decisions that a twin turns on."""
    reviewers = {row.desk: row.reviewer for row in review.sign_offs.values()}
    taken = reserved | {(row.desk, row.revision) for row in review.sign_offs.values()}
    free = [(desk, revision) for desk in DESKS for revision in range(1, current + 1) if (desk, revision) not in taken]

    def make_sign_off() -> SignOff:
        desk, revision = free.pop(scene.number(0, len(free) - 1))
        if desk not in reviewers:
            reviewers[desk] = scene.person()
        decision: Literal["approved", "changes requested"] = scene.pick("approved", "approved", "changes requested")
        return SignOff(desk=desk, reviewer=reviewers[desk], revision=revision, decision=decision)

    scene.fill(review, make_sign_off, up_to=len(free))
