"""A rule on an action, and what it makes of a session's evidence."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

from episem.guards.library.calls import NO_REPLY, Call, CallHeldError
from episem.guards.library.rule_types import check_types
from episem.guards.library.shapes import has_fractions
from episem.guards.library.sources import Reading, Seen, Source, listed
from episem.guards.library.values import MisfitError, fitted, is_id, opened
from episem_auditor.rules import TOKEN, Rule, RuleError, with_exact_fractions
from episem_tasks.errors import EpisemError, shorten, suggest
from episem_tasks.pair import MAX_RULE_CHARS

RESERVED = ("args", "now", "today")
EVERY: Any = object()
"""In place of a record's id."""

Evidence = Mapping[str, Mapping[Any, Sequence[Reading]]]
"""By source and then by record, in the order of starting, so that a slow reading never counts as newer."""
Records = list[tuple[str, Any]]

_ARGUMENT = re.compile(r"""args\s*(?:\.\s*(\w+)|\[\s*["']([^"']+)["']\s*\])""")


class Reference(NamedTuple):
    """A source, and the text between the brackets that follow it."""

    source: str
    pick: str = ""

    def record(self, call: Call) -> tuple[str, Any]:
        """EVERY unless an argument says which."""
        named = _ARGUMENT.fullmatch(self.pick.strip())
        value = opened((call.keywords | call.arguments).get(named[1] or named[2])) if named else None
        return self.source, value if is_id(value) else EVERY


def overlap(one: Records, other: Records) -> bool:
    """A service may take 7 and "7", or two spellings, for one record."""

    def is_same(first: Any, second: Any) -> bool:
        return EVERY in (first, second) or str(first).strip().casefold() == str(second).strip().casefold()

    return any(name == source and is_same(place, record) for name, place in one for source, record in other)


def forgotten(
    given: Sequence[str], sources: Mapping[str, Source], arguments: Sequence[str], tool: str
) -> list[Reference]:
    if isinstance(given, str):
        given = [given]
    references = []
    for text in given:
        name, _, index = str(text).strip().removesuffix("]").partition("[")
        named = _ARGUMENT.fullmatch(index.strip())
        if name not in sources:
            raise EpisemError(
                f"{tool} cannot forget {shorten(name)!r}, which no tool supplies. {suggest(name, sources)}"
            )
        if index and not (named and sources[name].key and (named[1] or named[2]) in arguments):
            raise EpisemError(
                f"{tool} cannot forget {shorten(text)!r}. Write {name}, or {name}[args.NAME] for an argument of its."
            )
        references.append(Reference(name, index))
    return references


class Protection:
    def __init__(self, tool: str, rule: str, sources: Mapping[str, Source], shape_of: Callable[[str], Any]) -> None:
        """`shape_of` gives an argument's shape, or None."""
        where = f"The rule of {tool}"
        if not isinstance(rule, str) or len(rule) > MAX_RULE_CHARS or "\0" in rule:
            raise EpisemError(f"{where} must be text of at most {MAX_RULE_CHARS:,} characters.")
        self.tool, self.references, self.arguments = tool, list[Reference](), dict[str, Any]()
        tokens = list(TOKEN.finditer(rule))
        for position, token in enumerate(tokens):
            if token["name"] == "args":
                name = (named[1] or named[2]) if (named := _ARGUMENT.match(rule, token.start())) else ""
                if (shape := shape_of(name)) is None:
                    raise EpisemError(f"{where} must read args.NAME, for an argument that has a type annotation.")
                self.arguments[name] = shape
            elif (name := token["name"]) in sources:
                index = _bracketed(rule, tokens[position + 1 :]) if sources[name].key else ""
                if sources[name].key and not index:
                    raise EpisemError(f"{where} must pick one record, as {name}[...]: only some of them are ever seen.")
                self.references.append(Reference(name, index))
        self._sources = {each.source: sources[each.source] for each in self.references}
        shapes = {"args": self.arguments, "now": datetime, "today": date} | {
            n: s.shape for n, s in self._sources.items()
        }
        try:
            check_types(rule, shapes, [name for name, source in self._sources.items() if source.key])
        except EpisemError as error:
            known = ", ".join([*sources, *RESERVED])
            raise EpisemError(f"{where} cannot be used: {str(error).rstrip('.')}. Its names so far: {known}.") from None
        self.rule = with_exact_fractions(rule) if has_fractions(shapes) else rule

    def require_no_doubt(self, required: Collection[str], optional: Collection[str]) -> None:
        for source in self._sources.values():
            source.require_no_doubt(self.tool, required, optional)

    def objection(self, evidence: Evidence, call: Call) -> CallHeldError | None:
        def held(kind: str, reason: str, wanted: Sequence[tuple[Source, Seen]] = ()) -> CallHeldError:
            remarks = "; ".join(dict.fromkeys(remark for _, seen in wanted for remark in seen.remarks))
            calls = {
                str(each): each for source, seen in wanted for each in source.next_call(seen) if kind == "unproven"
            }
            words = f"{reason} ({remarks})" if remarks else reason
            return CallHeldError(tool=self.tool, kind=kind, reason=words, next_calls=list(calls.values()))

        now, known = datetime.now(UTC), _Known(self._sources, evidence, call)
        try:
            given = fitted(call.arguments, self.arguments, "args", with_defaults=True)
        except MisfitError as error:
            return held("unproven", str(error))
        data = {"args": given, "now": fitted(now, datetime, "now"), "today": fitted(now.date(), date, "today")}
        wanted = self._read_into(data, known)
        kind, reason = self._answer(data)
        if kind:
            return held(kind, reason, wanted)
        for source, place, reading in known.doubts():
            others = {key: value for key, value in data[source.name].items() if key != place} if source.key else {}
            value = {} if reading.value is NO_REPLY else {place: reading.value}
            kind, reason = self._answer(
                data | {source.name: others | value if source.key else value.get(place, NO_REPLY)}
            )
            if kind:
                return held(
                    kind,
                    f"going by the reply to {source.tool} with {listed(reading.chosen) or 'its defaults'}, "
                    f"{reason}; if that is out of date or only a part, repeat that read and then the full one",
                )
        return None

    def _read_into(self, data: dict[str, Any], known: "_Known") -> list[tuple[Source, Seen]]:
        """Adds the records that the rule asks for, and gives each with what is known of it."""
        data |= {name: {} if source.key else known.of(source, None).value for name, source in self._sources.items()}
        # One record may give the id of the next, and inside a macro only the rule itself knows the id.
        while True:
            ids = [(each.source, _value(each.pick, data)) for each in self.references if each.pick]
            unsure = {name for name, place in ids if place is None}
            wanted = [*ids, *((name, place) for name in unsure for place in known.recorded(name))]
            fresh = [(name, place) for name, place in wanted if is_id(place) and (name, place) not in known.seen]
            for name, place in fresh:
                if (value := known.of(self._sources[name], place).value) is not NO_REPLY:
                    data[name] = data[name] | {place: value}
            if not fresh:
                break
        # Which source a missing id belongs to is certain only if one is in doubt, and no field has that name.
        if len(unsure) == 1 and (missing := self._missing(data)) is not None:
            is_explained = any(place == missing for _, place in ids)
            if not (is_explained or re.search(rf"""[."']{re.escape(str(missing))}\b""", self.rule)):
                known.of(self._sources[min(unsure)], missing)
        return [(self._sources[name], seen) for (name, _), seen in known.seen.items()]

    def _missing(self, data: dict[str, Any]) -> str | int | None:
        with suppress(RuleError):
            if all(value is not NO_REPLY for value in data.values()):
                return Rule(self.rule, {}, data).missing_key({})
        return None

    def _answer(self, data: dict[str, Any]) -> tuple[str, str]:
        """The kind of hold and its reason. Both are empty if the rule is true."""
        try:
            if missing := next((name for name, value in data.items() if value is NO_REPLY), None) or (
                rule := Rule(self.rule, {}, data)
            ).missing({}):
                return "unproven", f"the rule needs {shorten(missing)}, which no reply has shown"
            return ("", "") if rule.allows({}) else ("forbidden", "the rule forbids it")
        except RuleError as error:
            is_null = re.search("null_type|no record", str(error))
            return "broken", "the rule met a null where it needs a value" if is_null else str(error)


class _Known:
    """Only the records that a rule asks for are worked out, however many a session has read."""

    def __init__(self, sources: Mapping[str, Source], evidence: Evidence, call: Call) -> None:
        self._sources, self._evidence, self._call = sources, evidence, call
        self.seen: dict[tuple[str, Any], Seen] = {}

    def recorded(self, name: str) -> list[Any]:
        return list(self._evidence.get(name, ()))

    def of(self, source: Source, place: Any) -> Seen:
        if (source.name, place) not in self.seen:
            readings = self._evidence.get(source.name, {}).get(place, ())
            self.seen[source.name, place] = source.seen(readings, place, self._call)
        return self.seen[source.name, place]

    def doubts(self) -> Iterator[tuple[Source, Any, Reading]]:
        for (name, place), seen in self.seen.items():
            yield from ((self._sources[name], place, reading) for reading in seen.doubts)


def _value(expression: str, data: dict[str, Any]) -> Any:
    with suppress(RuleError):
        return Rule(expression, {}, {name: value for name, value in data.items() if value is not NO_REPLY}).value()
    return None


def _bracketed(rule: str, tokens: Sequence[re.Match[str]]) -> str:
    depth = 0
    for token in tokens if tokens and tokens[0][0] == "[" else ():
        if not (depth := depth + (token[0] == "[") - (token[0] == "]")):
            return rule[tokens[0].end() : token.start()]
    return ""
