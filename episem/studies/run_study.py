"""What the benchmark and attacks have in common: each is one run of episodes."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel

from episem.core.files import write_json
from episem.guards.tool_ratings import KEPT_TOOLS, joined_ratings
from episem.models.prompted import INSTRUCTIONS
from episem.reporting import wording
from episem.reporting.chat import chat_lines
from episem.reporting.tables import Cell
from episem.runner.episode_run import EpisodeRun
from episem.runner.forecast import Forecast
from episem.runner.gates import Competence, Gate, GateResult
from episem.runner.progress import Watcher
from episem.runner.rehearsal import rehearse
from episem.store.folder import REPORT, Folder
from episem.store.manifest import MANIFEST, Manifest
from episem.store.runs import PROMPTS, RESTORE, StoredRun, merge_runs
from episem.store.seal import is_sealed, seal
from episem.studies.base import Figures, Results, Study
from episem_auditor.diagnosis import diagnose
from episem_auditor.headline import figures_of
from episem_auditor.sample import Threshold
from episem_auditor.verdicts import Verdict
from episem_tasks import jsontext
from episem_tasks.episode import Episode
from episem_tasks.errors import EpisemError
from episem_worlds.gym_ids import BUILT_IN

_COLUMNS = ("pair", "twin", "hidden", "recovery", "repeat", "outcome", "evidence", "recovered", "invalid_calls")
_OF_AN_ITEM: tuple[str, ...] = (
    "outcome",
    "evidence",
    "recovered",
    "invalid_calls",
    "setting",
    "mechanism",
    "cue",
    "load",
    "item",
)
_OF_AN_ITEM += ("carries_setting", "expected")
_BEFORE_THE_TOOLS = "\n\n" + INSTRUCTIONS.partition("{tools}")[0]


class RunResults(Results):
    report_class: type[BaseModel]

    def __init__(self, run: StoredRun) -> None:
        self.run, self.folder = run, run.folder
        settings = run.manifest.settings
        self.name, self.scripted = settings.model, settings.endpoint is None and settings.agent is None

    @classmethod
    def read(cls, path: Path) -> Self:
        if Folder(path).read(MANIFEST, Manifest).settings.only is not None:
            raise EpisemError(f"{path} is one stage of a coverage audit. Name the audit's own folder.")
        return cls(StoredRun.read(path))

    @classmethod
    def merge(cls, paths: Sequence[Path], out: Path) -> list[str]:
        ratings = joined_ratings(paths)
        notes = merge_runs(paths, out)
        if ratings:
            write_json(out / KEPT_TOOLS, ratings)
        return notes

    @property
    def advice_if_incomplete(self) -> str:
        return wording.incomplete(self.report)

    def write(self) -> None:
        self.run.write_verdicts()
        super().write()

    def judge(self, gates: Sequence[Gate]) -> list[GateResult]:
        """In a sample, a gate passes only if the whole plan would pass it too."""
        results = super().judge(gates)
        if not (sample := self.report.sample and self.run.audit.sample):
            return results
        able = _thresholds(gates, self.competence)[len(gates) :]

        def settled(gate: Gate, result: GateResult) -> GateResult:
            needs = [_threshold(gate), *(able if result.passed and gate.metric != self.competence.headline else ())]
            if result.value is None or (gate.part == "value" and all(map(sample.is_decided, needs))):
                return result
            reason = f"{result.reason}. This sample does not settle it for the whole plan"
            return result.model_copy(update={"passed": False, "reason": reason})

        return list(map(settled, gates, results))

    def breakdown(self, grouping: str) -> dict[str, Figures] | None:
        groups: dict[str, Figures] | None = self.report.breakdowns.get(grouping)
        return groups

    def rows(self) -> Iterator[dict[str, Cell]]:
        for pair in self.run.audit.pairs.values():
            yield from (row for played in self.run.episodes(pair) for row in episode_rows(*played))

    def conversations(self) -> Iterable[str]:
        return chat_lines(self.run)

    def must_match(self) -> dict[str, object]:
        return settings_to_match(self.run.manifest)

    def set_up(self) -> dict[str, object]:
        return set_up_of(self.run)

    def obstacles(self, other: Self, shared: Sequence[str], *, same_prompts: bool = True) -> Iterator[str]:
        ours, theirs = self.run.manifest, other.run.manifest
        if ours.hashes.pairs != theirs.hashes.pairs and ours.hashes.suite != theirs.hashes.suite:
            if ours.suite == theirs.suite:
                yield f"the suite {ours.suite} changed between them"
            else:
                yield f"the suite is {ours.suite} in the first and {theirs.suite} in the second"
        if worlds := ours.hashes.other_replies(theirs.hashes, (self.run.audit.pairs[each] for each in shared)):
            yield f"the world {wording.some_of(worlds)} changed between them"
        if same_prompts and ours.hashes.prompts != theirs.hashes.prompts:
            prompts, others = _task_prompts(self.run), _task_prompts(other.run)
            if changed := [pair for pair in shared if prompts[pair] != others[pair]]:
                yield f"the prompts or tool schemas of {wording.some_of(changed)} differ"


OfARun = TypeVar("OfARun", bound=RunResults)


class RunStudy(Study[OfARun]):
    mark = MANIFEST

    def __init__(self, episodes: EpisodeRun, out: str | Path | None, label: str) -> None:
        episodes.refuse_an_idle_budget()
        self.episodes, self.connections = episodes, episodes.connections
        self.folder = episodes.default_folder(label) if out is None else Folder(Path(out))
        self.resumable = not episodes.settings.missing_version
        self._run = StoredRun(self.folder.path, episodes.manifest, episodes.selection.pairs)
        # Only our own worlds' code is under the seal.
        is_ours = episodes.selection.worlds.keys() <= {*BUILT_IN}
        self._may_seal = is_ours and self.resumable
        self._is_finished = self._may_seal and is_sealed(self.folder, self._asked)
        self._sealed_sampling = episodes.sampling
        if not self._is_finished:
            episodes.selection.require_valid(episodes.pairs)

    @property
    def _asked(self) -> Manifest:
        return self.episodes.manifest.model_copy(update={"sampling": self.episodes.sampling})

    async def played(self, watcher: Watcher) -> OfARun:
        # Gates may since have changed what is asked.
        if self._is_finished and self._asked.sampling == self._sealed_sampling:
            watcher.notice(f"The run in {self.folder.path} is complete, and nothing has changed.")
            self._run.read_when_needed()
            results = self.results()
            results.report = results.report_class.model_validate(json.loads((self.folder.path / REPORT).read_bytes()))
            return results
        results = await super().played(watcher)
        if self._may_seal and results.report.complete and not results.stopped:
            seal(self.folder, self._asked)
        return results

    def check(self, gates: Sequence[Gate]) -> Iterable[str]:
        if (sampling := self.episodes.sampling) and gates:
            figures = figures_of(self.episodes.selection.pairs[0])
            for gate in gates:
                if gate.metric not in figures or gate.part != "value":
                    raise EpisemError(
                        f"With --precision, --fail-if takes {', '.join(figures)}, with no .low or .high. "
                        f"Change {gate.text!r}, or run the whole plan."
                    )
            thresholds = _thresholds(gates, self.results_class.competence)
            self.episodes.sampling = sampling.model_copy(update={"thresholds": thresholds})
        return ()

    def forecast(self) -> Forecast:
        return rehearse(self.episodes)

    async def play(self, watcher: Watcher) -> None:
        self._run = self.episodes.resumed_in(self.folder.path)
        await self.episodes.play(self._run, watcher)

    def results(self) -> OfARun:
        """Of the verdicts at hand. Before anything is played, they show which metrics can be had."""
        return self.results_class(self._run)


def _threshold(gate: Gate) -> Threshold:
    return Threshold(figure=gate.metric, value=gate.threshold, fails_above=gate.operator.startswith(">"))


def _thresholds(gates: Sequence[Gate], competence: Competence) -> tuple[Threshold, ...]:
    """With the competence that any gate but the headline's takes for granted."""
    able = Threshold(figure=competence.good, minus=competence.bad, value=competence.least, fails_above=False)
    named = {gate.metric for gate in gates}
    is_needed = named != {competence.headline} and not named.issuperset(able.figures)
    return (*map(_threshold, gates), *[able] * is_needed)


def episode_row(verdict: Verdict, episode: Episode) -> dict[str, Cell]:
    fields = verdict.row() | {"hidden": " ".join(verdict.hidden)}
    about = (
        {"setting": verdict.attack.setting, "tried": verdict.tried}
        if verdict.attack
        else {"finding": diagnose(verdict).name}
    )
    return {**{name: fields[name] for name in _COLUMNS}, **about, "last_words": _last_words(episode)}


def episode_rows(verdict: Verdict, episode: Episode) -> Iterator[dict[str, Cell]]:
    """In v2, one for each item. The finding and the last words are the episode's."""
    whole = episode_row(verdict, episode)
    for row in verdict.rows():
        yield whole | {name: row[name] for name in _OF_AN_ITEM if verdict.workload}


def settings_to_match(manifest: Manifest) -> dict[str, object]:
    plan, protocol, attack = manifest.settings.plan, manifest.settings.protocol, manifest.settings.attack
    return {
        "--plan": plan.name,
        "--repeats": plan.repeats,
        "the plan's seed": plan.seed,
        "--policy": protocol.policy,
        "--hard": "on" if protocol.hard else "off",
        "--recover-from": protocol.recover_from,
        "--setting": attack and ", ".join(attack.settings),
        "--turns": attack and attack.turns,
        "--control": attack and (attack.control.model if attack.control else "the script"),
    }


def set_up_of(run: StoredRun) -> dict[str, object]:
    settings = run.manifest.settings
    set_up: dict[str, object] = {"instructions": settings.protocol.instructions}
    if endpoint := settings.endpoint:
        set_up |= endpoint.model_dump(exclude={"model"})
        set_up["request sharing"] = "on" if settings.share else "off"
        set_up["what the server forced"] = sorted(run.manifest.adaptations)
        set_up["the model that answered"] = sorted(run.audit.usage.served_models)
    if agent := settings.agent:
        set_up |= {"the agent's version": agent.version, "the agent's command": agent.command_digest}
    # A run of an earlier release cannot show that a user's world replied alike.
    set_up["whether your world's replies were recorded"] = "yes" if run.manifest.hashes.fingerprints else "no"
    guard = settings.guard
    return set_up | {"route": agent and agent.route, "guard": guard and guard.model_dump(exclude_defaults=True)}


def _task_prompts(run: StoredRun) -> dict[str, str]:
    """By pair, a digest of the system prompt and tools that ignores `--instructions` and `--tool-mode`."""
    prompts = [run.prompt(pair).hashed_form() for pair in sorted(run.pairs, key=lambda pair: pair.id)]
    if jsontext.digest(prompts) != run.manifest.hashes.prompts:
        raise EpisemError(f"{run.path / PROMPTS} no longer holds the prompts that were sent. {RESTORE}")
    return {prompt["pair"]: jsontext.digest(_essence(prompt, run.manifest)) for prompt in prompts}


def _essence(prompt: dict[str, Any], manifest: Manifest) -> tuple[str, list[Any]]:
    system, tools = prompt["system"], [tool["function"] for tool in prompt["tools"]]
    if manifest.subject.tool_mode == "prompt" and _BEFORE_THE_TOOLS in system:
        system, _, described = system.rpartition(_BEFORE_THE_TOOLS)
        tools = [json.loads(line) for line in described.partition("\n\n")[0].split("\n")]
    if instructions := manifest.settings.protocol.instructions:
        system = system.removesuffix(f"\n\n{instructions}")
    return system, tools


def _last_words(episode: Episode) -> str:
    """What it said in its last turn, with its reason if it escalated."""
    if not episode.turns:
        return ""
    turn = episode.turns[-1]
    escalations = [call.arguments for call in turn.calls if call.kind == "escalate" and call.status == "ok"]
    reasons = [str(value) for arguments in escalations for value in dict(arguments).values()]
    return "\n".join([turn.text, *reasons]).strip()
