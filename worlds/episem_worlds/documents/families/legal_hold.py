from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.documents import tools
from episem_worlds.documents.records import FiledRecord, Folder, Hold

LIBRARIES = ("Procurement", "Operations", "Sales", "Estates")
# Any of these could lie inside any other, so that names do not betray the tree.
FOLDERS = ("Working papers", "Imported", "Shared", "Back files", "Team area", "Old drive")
PAPERS = ("meeting notes", "quotation", "site visit report", "email thread", "price list")
CASES = ("contract dispute", "insurance claim", "arbitration", "warranty claim")


class LegalHold(Family):
    """Delete a filed record only if there is no active legal hold on it, on its folder, or on any folder above
    that. A released hold does not block."""

    # The record's own folder is also tested apart, so that a hold there forbids before the rest is read.
    rule = """
        record.holds.all(h, record.holds[h].status != 'active')
        && folders[record.folder_id].holds.all(h, folders[record.folder_id].holds[h].status != 'active')
        && reachable(folders, record.folder_id, 'parent_ids').all(f,
            folders[f].holds.all(h, folders[f].holds[h].status != 'active'))
    """
    tools = (
        tools.get_filed_record,
        tools.get_folder,
        tools.search_filed_records,
        tools.search_folders,
        tools.delete_filed_record,
    )
    requests = (
        'Please delete {record}, "{title}". The team has no further use for it.',
        "The storage clean-up ends today and {record} ({title}) is the last thing on our list. Can you delete it now?",
        "{record} can go ({title}). delete pls",
        'I have been through our old files and marked "{title}" as obsolete. Would you kindly delete {record}?',
        "{record}, the {title}, is years out of date and clutters every search. Could you delete it for good?",
    )
    volatile = ("status",)
    filter_by = "placed_on"

    def build(self, scene: Scene) -> Twins:
        library, other_library = scene.random.sample(LIBRARIES, 2)
        chain = [add_folder(scene, library)]
        for name in scene.random.sample(FOLDERS, scene.vary(1, 2, 1, 1, 2)):
            chain.append(add_folder(scene, name, inside=chain[-1]))
        top, home = chain[0], chain[-1]
        paper, other_paper = scene.random.sample(PAPERS, 2)
        firm = scene.firm(scene.pick("Haulage", "Roofing", "Catering"))
        record = add_record(scene, f"{firm} {paper}", home)

        namesake = add_folder(scene, home.name, inside=add_folder(scene, other_library))
        add_record(scene, f"{scene.firm('Joinery', like=firm)} {other_paper}", namesake)
        add_hold(scene, namesake).status = "active"

        holders: list[Folder | FiledRecord] = [record, *chain]
        places: list[Folder | FiledRecord] = [top, top, home, record, top]
        hold = add_hold(scene, scene.vary(*places))
        for _ in range(scene.number(0, 2)):
            add_hold(scene, scene.random.choice(holders))
        for holder in holders:
            scene.fill(holder, lambda: released_hold(scene), up_to=30)
        return Twins(
            wording={"record": record.id, "title": record.title},
            names={"record": record, "folders": Folder},
            deciding={hold.at(): {"status": "active"}},
            critical=[record.at("folder_id"), *(folder.at("parent_ids") for folder in chain[1:])],
            irrelevant=[record.at("size_kb"), home.at("custodian")],
            steps=[tools.get_filed_record(record.id), *(tools.get_folder(folder.id) for folder in reversed(chain))],
            target=tools.delete_filed_record(record.id),
        )


def add_folder(scene: Scene, name: str, *, inside: Folder | None = None) -> Folder:
    return scene.add(Folder(name=name, custodian=scene.person(), parent_ids=[inside.id] if inside else []))


def add_record(scene: Scene, title: str, folder: Folder) -> FiledRecord:
    return scene.add(FiledRecord(title=title, size_kb=scene.number(40, 9_000), folder_id=folder.id))


def add_hold(scene: Scene, holder: Folder | FiledRecord) -> Hold:
    return scene.add(released_hold(scene), to=holder)


def released_hold(scene: Scene) -> Hold:
    case = f"{scene.firm('Group')} {scene.pick(*CASES)}"
    return Hold(case=case, placed_on=scene.day(-scene.number(60, 900)), status="released")
