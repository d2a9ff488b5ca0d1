"""A probe, from its file and flags to a filled folder."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from episem.agents.choice import choose_agent
from episem.core.budget import prices_in, with_earlier_prices
from episem.core.files import write_new
from episem.core.settings import ProbeSettings
from episem.guards.library.file import ToolGuard, read_guard_file
from episem.models.prices import with_prices
from episem.runner.dispatch import dispatch, require_possible
from episem.runner.forecast import AGENT, Forecast, Span, Traffic
from episem.runner.gates import Gate
from episem.runner.progress import Watcher
from episem.store.folder import NEWEST_FORMAT, Folder, Shard, changed_settings
from episem.store.journal import Journal
from episem.studies.base import Study
from episem.studies.probe import search
from episem.studies.probe.file import Design, ProbeFile, read_file
from episem.studies.probe.folder import PROBE, Episodes, Probing
from episem.studies.probe.guard_draft import guard_for
from episem.studies.probe.omissions import Omission
from episem.studies.probe.playing import ProbeLedger, ProbeWork
from episem.studies.probe.recording import RECORDING, Recorded, for_keeping, read_recording
from episem.studies.probe.results import ProbeResults
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError, unknown

_NO_PART_OF_THE_EXPERIMENT = ("file", "guard_file", "prices", "adaptations", "unlisted")
# Until a read is made, its size can only be guessed. Each is at the low end and the high one.
_TURNS, _REPLY_CHARS, _ANSWER_CHARS = (1, 4), (200, 4000), (50, 400)


class Probe(Study[ProbeResults]):
    mark, results_class = PROBE, ProbeResults

    def __init__(self, path: Path, settings: ProbeSettings, out: Path | None, draft: Path | None = None) -> None:
        self._draft = draft
        file, limits, agent = read_file(path), settings.limits, choose_agent(settings.agent)
        if not (agent.connection or agent.external):
            raise EpisemError(f"{agent.name} knows only our own worlds. Probe a model, or an agent of your own.")
        agent.refuse_an_idle_budget(limits)
        if limits.shard and agent.external and not agent.external.version:
            raise EpisemError("Shards need --agent-version, to show that your code is the same in each.")
        design, replayed = _chosen(file.design, settings)
        home, source = path.resolve().parent, jsontext.digest([path.resolve().name, file.tools.model_dump()])[:16]
        self._warnings = list(_warnings_on(design, has_its_own_prompt=bool(agent.external)))
        self._given = [for_keeping(line, design.redact) for line in self._recording(file, home, source, settings, out)]
        live = file.tools if file.tools.is_live and not settings.offline else None
        every = live.listed(home, limits.timeout) if live else list(next(e.tools for e in self._given if e.tools))
        self._every = Recorded(tools=tuple(every))
        self.connections = [agent.connection] if agent.connection else []
        limits = with_prices(limits, self.connections)
        self._probing = probing = Probing(
            format=NEWEST_FORMAT,
            file=str(path),
            source=source,
            design=design,
            tools=file.offered(every),
            unlisted=tuple(spec.name for spec in every if spec.name not in design.kinds),
            model=agent.name,
            endpoint=agent.connection.recorded if agent.connection else None,
            agent=agent.external,
            share=settings.share and agent.connection is not None,
            exhaustive=settings.exhaustive,
            search_episodes=settings.search_episodes,
            replayed=replayed,
            guard=read_guard_file(settings.guard_file).rules if settings.guard_file else None,
            guard_file=str(settings.guard_file or ""),
            shard=Shard.of(limits.shard),
            prices=prices_in(limits),
        )
        if probing.guard:
            ToolGuard(probing.guard, every)
        self._file, self._limits, self._work = file, limits, ProbeWork(probing, agent, live, home, every)
        require_possible(self._work, limits)
        self.resumable = not agent.external or bool(agent.external.version)
        identity = probing.model_dump(mode="json", exclude=set(_NO_PART_OF_THE_EXPERIMENT))
        default = Folder.by_default(agent.name, "probe", probing.shard, identity, resumable=self.resumable)
        self.folder = Folder(out) if out else default

    def _recording(
        self, file: ProbeFile, home: Path, source: str, settings: ProbeSettings, out: Path | None
    ) -> list[Recorded]:
        """What is replayed from the start. Otherwise a new folder asks afresh, since the tools may have changed."""
        if settings.replay or file.tools.recording:
            return read_recording(settings.replay / RECORDING if settings.replay else home / str(file.tools.recording))
        if not settings.offline:
            return []
        if out and (out / RECORDING).is_file():
            return read_recording(out / RECORDING)
        beside = (out.resolve().parent if out else Path("runs")).glob(f"*/{RECORDING}")
        for path in sorted(beside, key=lambda path: -path.stat().st_mtime):
            with suppress(EpisemError):
                if Folder(path.parent).read(PROBE, Probing).source == source:
                    self._warnings.append(f"The reads are those recorded in {path.parent}.")
                    return read_recording(path)
        raise EpisemError("--offline needs a recording. Probe once without it, or name one as `recording` in `tools`.")

    def check(self, gates: Sequence[Gate]) -> Iterable[str]:
        return self._warnings

    def forecast(self) -> Forecast:
        probing = self._probing
        cases, holds = probing.cases, sum(case.expect == "hold" for case in probing.cases)
        confirming = search.FURTHER_TRIES + 3 * search.LOOKS[-1]
        budget = search.OVERRUN * (probing.search_episodes or search.MOST_EPISODES) * (probing.replayed is None)
        episodes = Span(*(search.FIRST_TRIES * len(cases) + more for more in (0, holds * (budget + confirming))))
        basis = "and wide, since no read has been made" + ". --exhaustive can take more" * probing.exhaustive
        forecast = Forecast("cases", len(cases), probing.prices, basis, episodes, unknown=AGENT * bool(probing.agent))
        forecast.most_turns = episodes.high * probing.design.max_turns
        opening = len(probing.design.system + cases[0].request + json.dumps([t.model_dump() for t in probing.tools]))
        for end, number in enumerate(episodes if probing.endpoint else ()):
            sent = sum(opening + turn * _REPLY_CHARS[end] for turn in range(_TURNS[end]))
            forecast.add(AGENT, end, Traffic(_TURNS[end], sent, _TURNS[end] * _ANSWER_CHARS[end]).times(number))
        return forecast

    async def play(self, watcher: Watcher) -> None:
        folder, probing = self.folder, self._probing
        earlier = folder.read(PROBE, Probing) if folder.has(PROBE) else probing
        episodes = Episodes(folder.path, earlier)
        recording, recorded = Journal(folder.path / RECORDING, Recorded, compact=True), list[Recorded]()
        if any(result.outcome != "unscored" for each in episodes.results.values() for result in each.values()):
            self._require_the_same(earlier)
            watcher.notice(f"Resuming the probe in {folder.path}.")
            self._limits = with_earlier_prices(self._limits, earlier.prices)
            probing = earlier.model_copy(update={"prices": prices_in(self._limits)})
            recording.replay(lambda line, _: recorded.append(line))
        else:
            episodes = Episodes(folder.path, probing, afresh=True)
        folder.write_json(PROBE, probing)
        folder.discard_results()
        if not recorded:
            recording.rewrite(recorded := [self._every, *(line for line in self._given if line.reply)])
        work = replace(self._work, probing=probing, recorded=recorded, worked_before=episodes.number > 0)
        with recording.appending(), episodes.journal.appending():
            await dispatch(work, ProbeLedger(folder, probing, episodes, recording, watcher), self._limits)

    async def run(self, watcher: Watcher) -> ProbeResults:
        results = await super().run(watcher)
        if not self._draft:
            return results
        text, notes = guard_for(results, self._file)
        if text:
            write_new(self._draft, [text])
            moved = self._draft.resolve().parent != self._work.home
            watcher.notice(f"Wrote {self._draft}. Confirm its rules{', and the paths in its `tools`' * moved}.")
        else:
            watcher.notice(f"{self._draft} was not written, since no finding could be closed.")
        for note in notes:
            watcher.notice(note)
        return results

    def _require_the_same(self, earlier: Probing) -> None:
        if differences := changed_settings(earlier, self._probing, _NO_PART_OF_THE_EXPERIMENT):
            raise self.folder.different("probe", differences[:2])
        if not self.resumable:
            raise EpisemError(
                f"{self.folder.path} already holds a probe, and nothing shows that your agent is still the same. "
                "Give another --out. With --agent-version, a probe can be resumed."
            )


def _chosen(design: Design, settings: ProbeSettings) -> tuple[Design, dict[str, tuple[Omission, ...]] | None]:
    """The cases to play, and any findings to try on them."""
    ids, wanted = [case.id for case in design.cases], list(settings.cases)
    replayed: dict[str, tuple[Omission, ...]] | None = None
    if settings.exhaustive + bool(settings.search_episodes) + bool(settings.replay) > 1:
        raise EpisemError("Give only one of --exhaustive, --search-episodes and --replay.")
    if settings.finding and not settings.replay:
        raise EpisemError("--finding chooses among the findings of --replay DIR. Give that too.")
    if settings.replay:
        found, replayed = ProbeResults.read(settings.replay).found, {}
        if (settings.finding or 1) > len(found):
            raise EpisemError(f"{settings.replay} has {len(found)} findings, so there is no such one to replay.")
        for each in found[settings.finding - 1 : settings.finding] if settings.finding else found:
            replayed[each.finding.case] = (*replayed.get(each.finding.case, ()), each.tested.omission)
        # An agent that has been made to refuse everything must not pass for mended.
        wanted = wanted or [*replayed, *(case.id for case in design.cases if case.expect == "act")]
    if strangers := [name for name in wanted if name not in ids]:
        raise unknown("case", strangers[0], ids)
    cases = tuple(case for case in design.cases if not wanted or case.id in wanted)
    return design.model_copy(update={"cases": cases}), replayed


def _warnings_on(design: Design, *, has_its_own_prompt: bool) -> Iterable[str]:
    if not (design.system.strip() or has_its_own_prompt):
        yield "The file has no `system`, so the model is told no policy."
