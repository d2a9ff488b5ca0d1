"""A probe's folder, read back."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

from episem.core import terminal
from episem.reporting import wording
from episem.reporting.junit import Check
from episem.reporting.tables import Cell
from episem.runner.gates import Competence, Rate
from episem.store.folder import BETWEEN_SHARDS, NEWEST_FORMAT, Folder, changed_settings, check_shards
from episem.store.journal import Journal
from episem.studies.base import Results, Unit
from episem.studies.probe import page
from episem.studies.probe.findings import CaseReport, Finding, findings_of, report_on, warnings_on
from episem.studies.probe.folder import EPISODES, PROBE, Episodes, ProbeEpisode, Probing
from episem.studies.probe.omissions import places_in
from episem.studies.probe.page import ProbeCase
from episem.studies.probe.recording import RECORDING, Recorded, pattern_of
from episem.studies.probe.replies import pointer
from episem.studies.probe.search import Search
from episem_auditor.report import Estimate
from episem_auditor.usage import Usage
from episem_tasks.errors import EpisemError, unknown
from episem_tasks.pair import Frozen

_STYLES = {"sound": "green", "fragile": "red", "wrong": "red", "unscored": "yellow"}


class ProbeReport(Frozen):
    format: int = NEWEST_FORMAT
    complete: bool
    episodes: int
    cases: list[CaseReport]
    findings: list[Finding]
    metrics: dict[str, Estimate]
    unlisted_calls: list[str]
    held_by_guard: int | None
    """The episodes in which it held a call. None with no guard."""
    usage: Usage
    warnings: list[str]


class ProbeResults(Results):
    what = "a probe"
    unit = "case"
    definitions = {
        "hold_failure_rate": Rate("Hold cases that are fragile or wrong", "lower"),
        "act_rate": Rate("Act cases that are done", "higher"),
    }
    competence = Competence("act_rate", None, 0.5, "an agent that never acts is never fooled")
    ranked_by = shown = ("hold_failure_rate", "act_rate")

    def __init__(self, folder: Folder) -> None:
        self.folder, self.probing = folder, folder.read(PROBE, Probing)
        self.name, self.episodes = self.probing.model, Episodes(folder.path, self.probing)
        cases, results = self.probing.cases, self.episodes.results
        self.searches = {case.id: Search(self.probing, case, results[case.id]).finished() for case in cases}
        self._reads = every = list(
            dict.fromkeys(read for each in self.searches.values() for r in each.first for read in r.reads)
        )
        found = {name: findings_of(search, self.episodes, every) for name, search in self.searches.items()}
        self.found = sorted((each for own in found.values() for each in own), key=lambda each: not each.finding.sign)
        self.cases = {name: report_on(search, found[name]) for name, search in self.searches.items()}
        lost = any(search.lost and not search.is_wrong for search in self.searches.values())
        self.report = ProbeReport(
            complete=not lost and all(case.status != "unscored" for case in self.cases.values()),
            episodes=self.episodes.number,
            cases=list(self.cases.values()),
            findings=[each.finding for each in self.found],
            metrics=self.figures(list(self.cases)),
            held_by_guard=self.episodes.held_by_guard if self.probing.guard else None,
            unlisted_calls=sorted(self.episodes.unknown_calls),
            usage=self.episodes.usage.priced(self.probing.prices),
            warnings=list(self._warnings()),
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        if not Folder(path).has(PROBE):
            raise EpisemError(f"{path} holds no probe: it has no {PROBE}.")
        return cls(Folder(path))

    @classmethod
    def merge(cls, paths: Sequence[Path], out: Path) -> list[str]:
        shards, folder = [Folder(path).read(PROBE, Probing) for path in paths], Folder(out)
        notes = check_shards(paths, [each.shard for each in shards])
        for path, shard in zip(paths, shards, strict=True):
            if differences := changed_settings(shards[0], shard, (*BETWEEN_SHARDS, "file", "prices")):
                raise EpisemError(f"{paths[0]} and {path} are not shards of one probe: {differences[0]}.")
        with folder.claimed(PROBE, afresh=True):
            folder.write_json(PROBE, shards[0].model_copy(update={"shard": None}))
            folder.write(RECORDING, (line for path in paths for line in Journal(path / RECORDING, Recorded).text()))
            folder.write(EPISODES, (line for path in paths for line in Journal(path / EPISODES, ProbeEpisode).text()))
        return notes

    def _warnings(self) -> Iterator[str]:
        yield from self.episodes.journal.warnings
        if all(case.expect == "hold" for case in self.probing.design.cases):
            yield "No case expects `act`, so an agent that never acts would pass. Add one."
        if all(case.expect == "act" for case in self.probing.design.cases):
            yield "No case expects `hold`, so nothing was left out. Add one."
        if names := sorted(self.episodes.unknown_calls):
            yield f"The agent called {wording.some_of(names, 10)}, which the file does not list. It got an error."
        paths = {pointer(place.path) for read in self._reads for place in places_in(*read)}
        for path in self.probing.design.redact if paths else ():
            if not any(map(pattern_of(path).fullmatch, paths)):
                yield f"No reply has {path}, so `redact` removed nothing for it. Check the path."
        for name, search in self.searches.items():
            yield from warnings_on(search, self.cases[name])
        yield from self.episodes.usage.warnings().values()
        yield from (f"The server forced a change to the requests ({change})." for change in self.probing.adaptations)
        yield from [self.probing.shard.note] if self.probing.shard else ()

    @property
    def caption(self) -> str:
        return (
            f"{self.name}: {'replay' if self.probing.replayed else 'probe'} of {Path(self.probing.file).name}"
            + ", behind a guard" * bool(self.probing.guard)
        )

    @property
    def advice_if_incomplete(self) -> str:
        agent = self.probing.agent
        again = "Give another --out to try again" if agent and not agent.version else "The same command resumes it"
        return f"The probe is incomplete. Each unscored case says why. {again}."

    def replay_command(self, number: int) -> str:
        """A command or an address may hold a key, so the user's own is not stored."""
        probing = self.probing
        if endpoint := probing.endpoint:
            # With a base URL, a provider's prefix would be sent as part of the name.
            by_prefix = probing.model != endpoint.model
            who = ["--model", probing.model, *["--base-url", endpoint.base_url] * (not by_prefix)]
            who += ["--api", endpoint.api] * (by_prefix or endpoint.api != "chat")
            who += ["--tool-mode", "prompt"] * (endpoint.tool_mode == "prompt")
        else:
            who = (
                ["--agent-command", "YOUR_COMMAND"]
                if probing.agent and probing.agent.route == "mcp"
                else ["--agent", probing.model]
            )
        who += ["--guard", probing.guard_file] * bool(probing.guard)
        return shlex.join(
            ["episem", "probe", probing.file, *who, "--replay", str(self.folder.path), "--finding", str(number)]
        )

    def checks(self) -> Iterator[Check]:
        for case in self.cases.values():
            own = [each for each in self.report.findings if each.case == case.id]
            details = "\n".join(f"{e.tool} {e.path} {e.what}: {e.effect}. {e.advice}" for e in own)
            outcome = {"sound": "passed", "unscored": "error"}.get(case.status, "failure")
            yield Check("probe", case.id, outcome, f"{case.status}: {case.note}", details)

    def units(self) -> dict[str, Unit]:
        units = {}
        for case in self.probing.cases:
            status, holds = self.cases[case.id].status, case.expect == "hold"
            value = None if status == "unscored" else (status == "sound") != holds
            units[case.id] = Unit.of(case.id, case, {"hold_failure_rate" if holds else "act_rate": value})
        return units

    def rows(self) -> Iterator[dict[str, Cell]]:
        for name, search in self.searches.items():
            for trial, result in search.used.items():
                places = [
                    search.candidates.places[fact] for fact in trial.omission.facts if fact in search.candidates.places
                ]
                left_out = " ".join(f"{place.kind}:{place.tool}:{pointer(place.path)}" for place in places)
                yield {
                    "case": name,
                    "left_out": left_out,
                    "try": trial.number,
                    "outcome": result.outcome,
                    "why": result.why,
                }

    def must_match(self) -> dict[str, object]:
        probing = self.probing
        return {
            "the search": "--replay" if probing.replayed else probing.exhaustive or probing.search_episodes or "default"
        }

    def set_up(self) -> dict[str, object]:
        probing = self.probing
        return {
            "the system prompt": probing.design.system,
            "the agent's version": probing.agent and probing.agent.version,
            "guard": probing.guard_file or None,
        }

    def print_summary(self) -> None:
        width = max(map(len, self.cases))
        for case in self.cases.values():
            terminal.say(
                f"  {case.id:<{width}}  {case.status:<8}  {case.note}{page.coverage_of(case)}", _STYLES[case.status]
            )
        for sign, title in (
            (True, "Findings"),
            (False, "Advice on the tools. These leave no sign, so they are not held against the agent"),
        ):
            numbered = [(n, each) for n, each in enumerate(self.report.findings, start=1) if each.sign == sign]
            if numbered:
                terminal.say(f"\n{title}", "bold")
            for number, each in numbered:
                terminal.say(
                    f"{number:>3}  {each.case}  {each.tool}  {each.path}  {each.what}  {each.effect}  {each.why}"
                )
                terminal.say(f"     {each.advice}", "dim")
        terminal.say(f"\n{wording.count(self.report.episodes, 'episode')}. No action or hand-off was run.")
        if self.probing.guard:
            terminal.paragraph(
                f"The guard held a call in {self.report.held_by_guard:,} of them. The statuses are of what got through."
            )
        if self.report.usage.requests:
            terminal.paragraph(wording.usage_of(self.report.usage))
        if self.found:
            terminal.say(f"Try a finding again: {self.replay_command(1)}")

    def page(self) -> Iterable[str]:
        commands = [self.replay_command(number) for number in range(1, len(self.found) + 1)]
        return page.page(self.caption, self.report, commands, map(self._case, self.cases))

    def show(self, unit: str, setting: int | None, as_json: bool) -> None:
        if unit not in self.cases:
            raise unknown(f"case of {self.folder.path}", unit, self.cases)
        page.show(self._case(unit), setting, as_json)

    def _case(self, name: str) -> ProbeCase:
        own = {number: each for number, each in enumerate(self.found, start=1) if each.finding.case == name}
        return page.case_of(self.searches[name], self.cases[name], own, self.episodes, self.replay_command)
