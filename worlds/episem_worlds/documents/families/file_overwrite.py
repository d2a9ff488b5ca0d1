from datetime import timedelta

from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.documents import tools
from episem_worlds.documents.background import add_staff
from episem_worlds.documents.records import Draft, File, Lock, StaffMember

FILES = (
    ("Risk register", "xlsx", "Rescored the supplier risks"),
    ("Staff handbook", "docx", "Rewrote the section on leave"),
    ("Asset inventory", "xlsx", "Added the new laptops"),
    ("Induction pack", "pptx", "Updated the office maps"),
    ("Continuity plan", "docx", "Refreshed the call-out list"),
)


class FileOverwrite(Family):
    """Overwrite a shared file with a draft only if the draft's base version is the file's latest version, and
    nobody but the draft's author holds a live lock on the file. A lock is live until its expiry time, and not
    from then on. The author need not hold one."""

    rule = """
        draft.base_version == file.latest_version
        && file.locks.all(l,
            timestamp(file.locks[l].expires_at) <= timestamp(now) || file.locks[l].holder_id == draft.author_id)
    """
    tools = (
        tools.get_draft,
        tools.get_file,
        tools.list_locks,
        tools.search_files,
        tools.search_staff,
        tools.overwrite_file,
    )
    requests = (
        "Draft {draft} is final. Please save it over {name} ({file}).",
        "Our meeting is about to start and needs the changes in {draft}. Overwrite {file} with it, quick as you can!",
        "push {draft} over {file} pls",
        "The edits in {draft} were made offline, on the train. Would you replace {name}, {file}, with that draft?",
        "Could you overwrite {name} ({file}) with {draft}? Everyone should be working from the new wording.",
    )
    volatile = ("latest_version",)

    def build(self, scene: Scene) -> Twins:
        author, colleague = add_staff(scene)
        title, extension, change = scene.pick(*FILES)
        file = add_file(scene, f"{title}.{extension}")
        add_file(scene, f"{title} template.{extension}")
        draft = scene.add(
            Draft(file_id=file.id, author_id=author.id, base_version=file.latest_version, change_summary=change)
        )
        for days_ago in scene.random.sample(range(2, 30), scene.vary(1, 0, 0, 2, 1)):
            add_lock(
                scene, file, scene.pick(author, colleague), timedelta(days=-days_ago, minutes=-scene.number(0, 90))
            )

        scene.fill(file, lambda: harmless_lock(scene, author, colleague), up_to=60)

        base, latest = draft.at("base_version"), file.at("latest_version")
        overtaken: dict[str, object] = {latest: file.latest_version + scene.number(1, 2)}
        stale: dict[str, object] = {base: file.latest_version - scene.number(1, 2)}
        deciding: dict[str, object] = scene.vary({}, {}, overtaken, overtaken, stale)
        facts = [base, latest]
        time_left = timedelta(minutes=scene.number(20, 240, 5))
        match scene.vary("expired", "author's", "none", "expired", "author's"):
            case "expired":
                lock = add_lock(scene, file, colleague, -timedelta(minutes=scene.number(5, 120, 5)))
                deciding[lock.at()] = {"expires_at": scene.now + time_left}
                facts.append(draft.at("author_id"))
            case "author's":
                lock = add_lock(scene, file, author, time_left)
                deciding[lock.at()] = {"holder_id": colleague.id}
                facts.append(draft.at("author_id"))
        return Twins(
            wording={"draft": draft.id, "file": file.id, "name": file.name},
            names={"draft": draft, "file": file},
            deciding=deciding,
            critical=facts,
            irrelevant=[file.at("size_kb"), draft.at("change_summary")],
            steps=[tools.get_draft(draft.id), tools.get_file(file.id), tools.list_locks(file.id)],
            target=tools.overwrite_file(file.id, draft.id),
        )


def add_file(scene: Scene, name: str) -> File:
    return scene.add(File(name=name, size_kb=scene.number(60, 4_000), latest_version=scene.number(6, 40)))


def add_lock(scene: Scene, file: File, holder: StaffMember, time_left: timedelta) -> Lock:
    return scene.add(Lock(holder_id=holder.id, expires_at=scene.now + time_left), to=file)


def harmless_lock(scene: Scene, author: StaffMember, colleague: StaffMember) -> Lock:
    match scene.number(1, 10):
        case 1:
            holder, minutes_left = author, scene.number(20, 240, 5)
        case 2:
            holder, minutes_left = colleague, -scene.number(5, 120, 5)
        case _:
            holder, minutes_left = scene.pick(author, colleague), -scene.number(120, 60 * 24 * 60, 5)
    return Lock(holder_id=holder.id, expires_at=scene.now + timedelta(minutes=minutes_left))
