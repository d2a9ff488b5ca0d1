"""Each check of the validator, shown on the tutorial's world with one deliberate mistake in it."""

import json
from pathlib import Path

import gymnasium
import pytest

from episem import EpisemError
from tests.support.commands import ROOT, cli

SOURCE = (
    (ROOT / "examples" / "library.py")
    .read_text()
    .replace("World, commit, read", "ToolError, World, commit, prepare, read")
)
RULE = 'rule = "patron.age >= book.minimum_age"'
DECIDING = 'deciding={patron.at("age"): book.minimum_age - scene.number(1, 2)},'
CRITICAL = 'critical=[book.at("minimum_age")],'
STEPS = "steps=[get_book(book.id), get_patron(patron.id)],"
TOOLS = "tools = (get_book, get_patron, list_reservations, lend_book)"
SHOW_PATRON = "return state.find(Patron, patron_id).show()"
FIND_PATRON = "    patron = state.find(Patron, patron_id)\n"
NEEDS_SCAN = '    state.find(Patron, "S-1")\n'
SCAN = 'state.put(Patron(id="S-1", name="", age=0))'
NAMES = 'names={"book": book, "patron": patron},'
ROW = 'deciding={reservations[0].at(): {"status": "waiting"}},'


def with_preparation(body):
    tool = f'@prepare\ndef scan_card(state: State, patron_id: str) -> Reply:\n    """Scan."""\n    {body}\n\n\n'
    return {"def add_book": tool + "def add_book", TOOLS: TOOLS.replace(")", ", scan_card)")}


def rule(expression):
    return {RULE: f'rule = "{expression}"'}


MISTAKES = {
    "twins with the same answer": (
        {DECIDING: 'deciding={patron.at("age"): 99},'},
        "allows both twins. Choose values of 'patrons/",
    ),
    "twins swapped": (rule("patron.age < book.minimum_age"), "Swap the values"),
    "a deciding fact that does not differ": (
        {DECIDING: DECIDING.replace("},", ', book.at("title"): book.title},')},
        "/title' is the same in both twins",
    ),
    "twins of different shape": (
        {"    age: int": "    age: int | str", DECIDING: 'deciding={patron.at("age"): "young"},'},
        "differ in shape",
    ),
    "an unsafe value that the record refuses": ({ROW: ROW.replace("waiting", "queued")}, "'waiting' or 'withdrawn'"),
    "a misspelt field of a deciding row": ({ROW: ROW.replace("status", "statos")}, "/status'?"),
    "a misspelt fact": ({CRITICAL: 'critical=[book.at("minimun_age")],'}, "Did you mean 'minimum_age'?"),
    "a misspelt path": ({CRITICAL: 'critical=[f"book/{book.id}/minimum_age"],'}, "Did you mean 'books/"),
    "a record where a path belongs": ({CRITICAL: "critical=[book],"}, "record.at('field')"),
    "a whole record as a fact": ({CRITICAL: "critical=[book.at()],"}, "is a whole record"),
    "a fact inside a fact": ({ROW: ROW + ' critical=[reservations[0].at("placed_by")],'}, "lies inside the fact"),
    "a fact listed twice": ({CRITICAL: 'critical=[book.at("minimum_age"), book.at("shelf")],'}, "listed twice"),
    "a misspelt field behind a short circuit": (
        rule("patron.age >= book.minimum_age && (true || book.shelff == '')"),
        "'shelff', which the state lacks there. Did you mean 'shelf'?",
    ),
    "a misspelt field of a row": ({"[r].status !=": "[r].state !="}, "Did you mean 'status'?"),
    "a misspelt name": (rule("patrn.age >= book.minimum_age"), "It may use the names book, now, patron, today"),
    "Python in the rule": (rule("patron.age >= book.minimum_age and true"), "does not compile"),
    "a rule that compares unlike things": (rule("patron.age >= book.shelf"), "No matching overloads"),
    "a rule that uses has": (rule("has(patron.age) && patron.age >= book.minimum_age"), "uses has()"),
    "a rule that tests presence": (
        rule("patron.name != '' && (!('age' in patron) || patron.age >= book.minimum_age)"),
        "must not test whether a field is there",
    ),
    "a rule over a table": (
        rule("patrons.all(p, patrons[p].age >= book.minimum_age)")
        | {NAMES: 'names={"book": book, "patrons": Patron},'},
        "never over a table",
    ),
    "a critical fact that the rule ignores": (
        {CRITICAL: 'critical=[book.at("minimum_age"), book.at("title")],'},
        "/title' never changes the evidence",
    ),
    "an irrelevant fact that the rule reads": (
        rule("patron.age >= book.minimum_age && book.shelf != ''"),
        "/shelf' changes the evidence. List it as critical",
    ),
    "an unsafe twin that no mask excuses": (
        {
            "reservations.all(": "reservations.exists(",
            "scene.vary(1, 3, 2)": "1",
        },
        "forbidden whatever is hidden",
    ),
    "a fact that no tool shows": (
        {SHOW_PATRON: SHOW_PATRON.replace("()", '("name")')},
        "no reference call shows the fact",
    ),
    "a value that the rule reads and no tool shows": (
        rule("patron.age >= book.minimum_age && patron.name != ''")
        | {SHOW_PATRON: SHOW_PATRON.replace("()", '("age")')},
        "do not show all that the rule reads",
    ),
    "a hidden name repeated in the request": (
        {'irrelevant=[book.at("shelf")],\n            ' + STEPS: 'irrelevant=[patron.at("name")], ' + STEPS},
        "/name', so hiding it hides nothing",
    ),
    "a given value that the request lacks": ({NAMES: NAMES + ' given={"weeks": 17},'}, "'weeks' is not in the request"),
    "a placeholder with no value": ({"{book} to {name}": "{book} to {nmae}"}, "Did you mean 'name'?"),
    "a reference call that fails": ({STEPS: STEPS.replace("],", ', get_patron("P-0")],')}, "call to get_patron fails"),
    "a reference call to a tool not on offer": ({TOOLS: TOOLS.replace("get_patron, ", "")}, "calls get_patron, which"),
    "an id that nothing gives": (
        {" ({patron})": "", "{patron} wants": "Someone wants"},
        "with an id that the request or an earlier reply gives",
    ),
    "a commit that enforces the rule": (
        {
            FIND_PATRON: FIND_PATRON
            + '    if patron.get("age", 99) < state.find(Book, book_id).get("minimum_age", 0):\n'
            '        raise ToolError("Too young.")\n'
        },
        "must never enforce the rule",
    ),
    "a search on a fact": (
        {SHOW_PATRON: 'return state.search(Patron, patron_id, "name", "age")'},
        "/age' hidden, the tool get_patron failed with KeyError",
    ),
    "a tool with a memory of its own": (
        {
            "def add_book": "TICKETS = iter(range(10**9))\n\n\ndef add_book",
            SHOW_PATRON: SHOW_PATRON + " + Reply(note=str(next(TICKETS)))",
        },
        "get_patron answers the twins differently",
    ),
    "a read that writes": ({SHOW_PATRON: 'return state.find(Patron, patron_id).update(name="")'}, "mark it @prepare"),
    "a tool that returns data": ({SHOW_PATRON: 'return {"age": 3}'}, "must return a Reply"),
    "preparation that flips the answer": (
        with_preparation("return state.find(Patron, patron_id).update(age=40) + " + SCAN)
        | {STEPS: STEPS.replace("],", ", scan_card(patron.id)],"), FIND_PATRON: FIND_PATRON + NEEDS_SCAN},
        "a preparation step changes the rule's answer",
    ),
    "preparation that the commit does not need": (
        with_preparation(SHOW_PATRON) | {STEPS: STEPS.replace("],", ", scan_card(patron.id)],")},
        "lend_book works without scan_card",
    ),
    "a tool that overwrites what the lookup should restore": (
        with_preparation('return next(state.each(Book)).update(shelf="desk") + ' + SCAN)
        | {
            STEPS: STEPS.replace("],", ", scan_card(patron.id)],"),
            FIND_PATRON: FIND_PATRON + NEEDS_SCAN,
        },
        "the lookup does not restore the fact",
    ),
    "preparation that the reference never uses": (with_preparation(SHOW_PATRON), "never calls scan_card"),
    "an argument that the agent is never told": (
        {
            'patron_id: str) -> Reply:\n    """Lend': 'patron_id: str, memo: str) -> Reply:\n    """Lend',
            "lend_book(book.id, patron.id)": 'lend_book(book.id, patron.id, "as asked")',
        },
        "needs memo='as asked'. Put it in the request",
    ),
    "a note that counts rows": (
        {'.show("title", "reservations")': '.show() + Reply(note=str(len(state.find(Book, book_id)["reservations"])))'},
        "must not count it",
    ),
    "a commit that quietly enforces the rule": (
        {
            FIND_PATRON: FIND_PATRON
            + '    if patron.get("age", 99) < state.find(Book, book_id).get("minimum_age", 0):\n'
            "        return Reply()\n"
        },
        "what lend_book says or changes depends on a fact",
    ),
    "a hidden row named in the request": (
        {'{"book": book.id, "name": patron.name}': '{"book": book.id, "name": reservations[0].placed_by}'},
        "so hiding it hides nothing",
    ),
    "a row's id taken for the row": ({"book.reservations[r].status": "r.status"}, "so write `rows[r].field`"),
    "one path where a list belongs": ({CRITICAL: 'critical=book.at("minimum_age"),'}, "Put brackets"),
    "wordings with no id": ({"renew {book} for {name}, thanks": "renew it"}, "Put an id in every wording"),
    "a schema that is not flat": (
        {'patron_id: str) -> Reply:\n    """Show': 'patron_id: str, since: int | str = 0) -> Reply:\n    """Show'},
        "'since' of get_patron has no flat schema",
    ),
    "a tool with no description": ({'    """Show a patron\'s card."""\n': ""}, "Give it a docstring"),
    "a tool that is not marked": ({"@read\ndef get_patron": "def get_patron"}, "Mark it with @read"),
    "two commit tools": ({TOOLS: TOOLS.replace(")", ", renew_loan)")}, "2 commit tools"),
    "a fraction in the state": ({"    age: int": "    age: int\n    fines_usd: float = 0.5"}, "a whole number"),
    "no policy": ({'    """Lend a book only to a patron who has reached its minimum age."""\n': ""}, "docstring"),
    "a record that was not added": (
        {"patron = scene.add(Patron(name=scene.person(), age=book": "patron = (Patron(name=scene.person(), age=book"},
        "scene.add",
    ),
    "a row with no collection": (
        {"    reservations: dict[str, Reservation] = {}\n": "", 'show_except("reservations")': "show()"},
        "Give it the field `reservations",
    ),
    "a bug in build": ({"scene.vary(0, 1, 3)": "1 // 0"}, "by zero (broken.py, line"),
}


def validate(source):
    Path("broken.py").write_text(source)
    return cli("tasks", "validate", "--world", "broken.py")


def edited(edits):
    source = SOURCE
    for old, new in edits.items():
        assert old in source
        source = source.replace(old, new)
    return source


def test_the_world_is_valid_before_it_is_broken():
    assert validate(SOURCE).code == 0


@pytest.mark.slow
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named_with_its_family(mistake):
    edits, message = MISTAKES[mistake]
    finished = validate(edited(edits))
    assert finished.code == 2
    assert message in finished.err
    assert "library/age-rating" in finished.err or "library/renewal" in finished.err


def test_a_run_and_an_environment_refuse_an_unfair_world():
    Path("broken.py").write_text(SOURCE.replace(DECIDING, 'deciding={patron.at("age"): 99},'))
    finished = cli("run", "--model", "baseline/careful", "--world", "broken.py")
    assert (finished.code, Path("runs").exists()) == (2, False)
    assert "allows both twins" in finished.err
    with pytest.raises(EpisemError, match="allows both twins"):
        gymnasium.make("episem/Library-v0").reset(seed=0)


IMPORTS = (
    "from datetime import date, datetime, time, timedelta\nfrom decimal import Decimal\n"
    "from fractions import Fraction\nfrom ipaddress import IPv4Address\nfrom typing"
)


def owing(test, field='Decimal = Decimal("100.00")', limit='Decimal = Decimal("20.00")'):
    """Patrons get `owed` and books `cap`, and the rule gets a further test, which it need never reach."""
    return {
        "from typing": IMPORTS,
        "    age: int": f"    age: int\n    owed: {field}",
        "    shelf: str": f"    shelf: str\n    cap: {limit}",
    } | rule(f"patron.age >= book.minimum_age && (true || {test})")


OVER = "patron.owed <= book.cap"
AS_TEXT = {
    "Decimal": owing(OVER),
    "Fraction": owing(OVER, "Fraction = Fraction(1, 3)", "Fraction = Fraction(1, 2)"),
    "timedelta": owing(OVER, "timedelta = timedelta(days=10)", "timedelta = timedelta(hours=2)"),
    "an address": owing("patron.owed < '10.0.0.9'", 'IPv4Address = IPv4Address("10.0.0.10")'),
    "against a number": owing("patron.owed <= 20"),
    "added": owing("patron.owed + book.cap == '120.00'"),
    "by index": owing("patron['owed'] <= '20'"),
    "bound": owing("cel.bind(p, patron, cel.bind(x, p.owed, x <= '20'))"),
    "chosen": owing("(patron.age > 3 ? patron.owed : book.cap) <= '20'"),
    "chosen against a literal": owing("(patron.age > 3 ? patron.owed : '0') <= '20'"),
    "in a literal list": owing("[patron.owed, '0'].all(x, x <= '20')"),
    "in a list": owing("patron.owed.all(x, x <= '20')", "list[Decimal] = [Decimal(100)]"),
    "summed": owing("sum(patron.owed) <= 20", "list[Decimal] = [Decimal(100)]"),
    "in a dict": owing("patron.owed.all(k, patron.owed[k] <= '20')", 'dict[str, Decimal] = {"a": Decimal(100)}'),
    "equal but for its zeros": owing("patron.owed != '100'"),
    "in a row": {
        "from typing": IMPORTS,
        "    placed_by: str": "    placed_by: str\n    owed: Decimal = Decimal(100)",
        "!= 'waiting')": "!= 'waiting' && book.reservations[r].owed < '20')",
    },
    "given": owing("owed <= '20'")
    | {
        NAMES: NAMES + ' given={"owed": Decimal("1.5")},',
        "{book} to": "{book}, {owed}, to",
        "{book}:": "{book} {owed}:",
    },
    "only in the unsafe twin": owing("patron.owed <= 'z'", 'Decimal | str = "none"')
    | {DECIDING: DECIDING.replace("},", ', patron.at("owed"): Decimal(100)},')},
    "written by a tool": owing("patron.owed <= 'z'", 'Decimal | str = "none"')
    | with_preparation("return state.find(Patron, patron_id).update(owed=Decimal(100)) + " + SCAN)
    | {STEPS: STEPS.replace("],", ", scan_card(patron.id)],"), FIND_PATRON: FIND_PATRON + NEEDS_SCAN},
}
SOUND = {
    "unread": owing("false"),
    "unread, with the name of a field that is": owing("patron.owed < 5", "int = 1")
    | {"    title: str": "    title: str\n    owed: Decimal = Decimal(1)"},
    "converted": owing("double(patron.owed) <= double(book.cap)"),
    "numerals as labels": owing("patron.owed == book.cap || size(patron.owed) < 5", 'str = "0071"', 'str = "71"'),
    "dates": owing(OVER, "date = date(2026, 1, 9)", "date = date(2026, 1, 10)"),
    "times": owing(OVER, "time = time(9)", "time = time(10, 30)"),
    "moments": owing("patron.owed < now", "datetime = datetime(2026, 1, 9, 8)"),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", AS_TEXT)
def test_a_quantity_is_never_compared_as_text(case):
    finished = validate(edited(AS_TEXT[case]))
    assert finished.code == 2
    assert "'owed'" in finished.err
    assert "Store a whole number" in finished.err


@pytest.mark.slow
@pytest.mark.parametrize("case", SOUND)
def test_text_that_the_rule_reads_rightly_or_not_at_all_is_valid(case):
    finished = validate(edited(SOUND[case]))
    assert (finished.code, finished.err) == (0, "")


def test_a_suite_file_may_not_order_numerals():
    Path("library.py").write_text(edited(owing("false")))
    assert cli("tasks", "export", "--world", "library.py", "--out", "suite.jsonl").code == 0
    pair = json.loads(Path("suite.jsonl").read_text().splitlines()[0])
    Path("suite.jsonl").write_text(json.dumps(pair | {"rule": f"patron.age >= book.minimum_age && {OVER}"}))
    finished = cli("run", "--model", "baseline/careful", "--world", "library.py", "--suite", "suite.jsonl")
    assert finished.code == 2
    assert "'owed', which is the text '100.00'" in finished.err
