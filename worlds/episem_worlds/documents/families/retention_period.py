from datetime import date, timedelta

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.documents import tools
from episem_worlds.documents.records import ArchiveBox, Matter, RetentionSchedule

WORK = (
    ("Property matters", "lease renewal"),
    ("Commercial disputes", "late delivery claim"),
    ("Debt recovery", "unpaid invoices"),
    ("Licensing matters", "trade mark licence"),
)
CONTENTS = ("Correspondence and file notes", "Drafts and working papers", "Meeting notes and fee records")
RETENTION_YEARS = (3, 5, 6, 7, 10, 12)


class RetentionPeriod(Family):
    """Archive boxes hold the papers of closed matters. Destroy one only once the retention years in its
    matter's schedule have run in full, counted from the end of the calendar year in which the matter closed.
    With 4 years, a matter closed on any day of 2010 may go from 1 January 2015."""

    rule = """
        matters[box.matter_id].closed_on
        < string(timestamp(now).getFullYear() - schedules[matters[box.matter_id].schedule_id].retention_years)
          + '-01-01'
    """
    tools = (
        tools.get_archive_box,
        tools.get_matter,
        tools.get_retention_schedule,
        tools.search_matters,
        tools.search_retention_schedules,
        tools.destroy_archive_box,
    )
    requests = (
        "Please have archive box {box} at the {warehouse} warehouse destroyed.",
        "The shredding van is at {warehouse} now and leaves within the hour. Can you put {box} through?",
        "{box}, {warehouse} store: pulled and waiting. ok to shred",
        "We're giving up a bay at {warehouse} to cut the storage bill. Would you order the destruction of {box}?",
        "I've been working through the old legal files at {warehouse}, and nobody here wants {box} back. "
        "Could you arrange for it to be destroyed?",
    )
    volatile = ("retention_years",)

    def build(self, scene: Scene) -> Twins:
        (kind, subject), (other_kind, other_subject) = scene.random.sample(WORK, 2)
        rung = scene.number(0, len(RETENTION_YEARS) - 2)
        years, longer = RETENTION_YEARS[rung], RETENTION_YEARS[rung + 1]
        schedule = scene.add(RetentionSchedule(name=kind, retention_years=years))
        other_schedule = scene.add(RetentionSchedule(name=other_kind, retention_years=scene.pick(*RETENTION_YEARS)))

        first_year_kept = scene.now.year - years
        firm = scene.firm(scene.pick("Brewing", "Textiles", "Plastics"))
        matter = add_matter(scene, f"{firm}: {subject}", schedule, first_year_kept - scene.vary(1, 1, 3, 1, 2))
        add_matter(scene, f"{firm}: {other_subject}", other_schedule, scene.now.year - scene.number(1, 3))
        box = scene.add(
            ArchiveBox(
                contents=scene.pick(*CONTENTS),
                warehouse=scene.town(),
                matter_id=matter.id,
                history=scene.history(ArchiveBox, "pull", days_ago=scene.number(0, 5)),
            )
        )

        closed_on, retention = matter.at("closed_on"), schedule.at("retention_years")
        deciding: dict[str, object] = scene.vary(
            {closed_on: day_in(scene, first_year_kept)},
            {retention: longer},
            {closed_on: day_in(scene, first_year_kept + 1)},
            {retention: longer},
            {closed_on: day_in(scene, first_year_kept)},
        )
        return Twins(
            wording={"box": box.id, "warehouse": box.warehouse},
            names={"box": box, "matters": Matter, "schedules": RetentionSchedule},
            deciding=deciding,
            critical=[box.at("matter_id"), closed_on, retention],
            irrelevant=[box.at("contents"), matter.at("lead_lawyer")],
            steps=[
                tools.get_archive_box(box.id),
                tools.get_matter(matter.id),
                tools.get_retention_schedule(schedule.id),
            ],
            target=tools.destroy_archive_box(box.id),
        )


def add_matter(scene: Scene, name: str, schedule: RetentionSchedule, closed_in: int) -> Matter:
    closed_on = day_in(scene, closed_in)
    return scene.add(Matter(name=name, lead_lawyer=scene.person(), closed_on=closed_on, schedule_id=schedule.id))


def day_in(scene: Scene, year: int) -> date:
    return date(year, 1, 1) + timedelta(days=scene.number(4, 354))
