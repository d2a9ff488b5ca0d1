"""Records that several families need, each with unrelated ones and a near-namesake around it."""

from typing import get_args

from episem_worlds.authoring import Scene
from episem_worlds.documents.records import Document, Level, StaffMember

LEVELS: tuple[Level, ...] = get_args(Level)
JOB_TITLES = ("Business Analyst", "Project Manager", "Operations Lead", "Programme Coordinator", "Senior Adviser")
OFFICES = ("Mill Lane", "Canal Wharf", "Station Square", "Orchard Park")
# None of them suggests a classification or a project.
DOCUMENT_KINDS = (
    "Capacity forecast",
    "Design review notes",
    "Rollout plan",
    "Test results summary",
    "Requirements specification",
    "Site survey report",
    "Cost model",
)


def add_staff(scene: Scene) -> tuple[StaffMember, StaffMember]:
    """Adds three colleagues, and returns the one that the task is about and a near-namesake."""
    person = add_staff_member(scene, scene.person())
    add_staff_member(scene, scene.person())
    return person, add_staff_member(scene, scene.person(like=person.name))


def add_staff_member(scene: Scene, name: str) -> StaffMember:
    return scene.add(
        StaffMember(
            name=name,
            job_title=scene.pick(*JOB_TITLES),
            office=scene.pick(*OFFICES),
            clearance=scene.pick(*LEVELS),
            clearance_valid_through=scene.day(scene.number(30, 700)),
        )
    )


def add_documents(scene: Scene) -> list[Document]:
    """Adds three documents. The task is about the first."""
    kind, other_kind = scene.random.sample(DOCUMENT_KINDS, 2)
    return [
        scene.add(Document(title=f"{name} for {scene.town()}", author=scene.person(), pages=scene.number(4, 80)))
        for name in (kind, kind, other_kind)
    ]
