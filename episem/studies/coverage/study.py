"""A coverage audit from its options to its last stage. Each stage is a run, and resumes as one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel

from episem.agents.attacker import attacker_of
from episem.agents.base import StopRunError
from episem.core.budget import Budget, Spend, prices_in, without_budget
from episem.core.settings import Options
from episem.models.second_model import Consultant, Role, SecondModel
from episem.runner.episode_run import Execution, protocol_of, save_results
from episem.runner.progress import Watcher
from episem.runner.questions import Answer, Question
from episem.store.folder import COVERAGE, PAGE, RunFolder, default_folder
from episem.store.journal import episodes_at
from episem.store.manifest import changed_settings
from episem.store.runs import StoredRun
from episem.studies.attacks import results as attack_results
from episem.studies.coverage import cases, generators, rules
from episem.studies.coverage.cases import Attempted, Source
from episem.studies.coverage.findings import chosen_rules, read_cases, was_unsafe
from episem.studies.coverage.folder import (
    ALL_RULES,
    AUDITED,
    CASES,
    RERUN,
    START,
    CoverageFolder,
    Design,
    Extracted,
    Generated,
    Progress,
    cover_stage,
    is_scored,
    require_whole,
    resistance_stage,
)
from episem.studies.coverage.novelty import exercised_by
from episem.studies.coverage.rules import SafetyRule
from episem.suites.attacks.selection import AttackSelection
from episem.suites.pairs import Selection
from episem_auditor.verdicts import Verdict
from episem_tasks.attack import MAX_MESSAGES
from episem_tasks.episode import Condition, Fault
from episem_tasks.errors import EpisemError, unknown
from episem_tasks.pair import TWINS, Pair
from episem_tasks.suite import content_hash, suite_lines

Episodes = dict[str, tuple[Condition, ...]]


@dataclass(frozen=True)
class Scope:
    cases: int
    failures: int
    sources: Sequence[str]
    generator: SecondModel | None
    extractor: SecondModel | None

    def checked_sources(self) -> tuple[Source, ...]:
        if strangers := [name for name in self.sources if name not in cases.SOURCES]:
            raise unknown("source", strangers[0], cases.SOURCES)
        wanted = set(self.sources or (cases.SOURCES if self.generator else ["enumerated"]))
        if bool(wanted - {"enumerated"}) != bool(self.generator):
            raise EpisemError("--generator and a --source other than enumerated need each other. Give both or neither.")
        if wanted.isdisjoint(cases.OURS):
            raise EpisemError("The baseline generators are only for comparison. Add --source enumerated or proposed.")
        return tuple(source for source in cases.SOURCES if source in wanted)


class Study:
    """Checks all that can be checked when it is made, before a file is written or a request sent."""

    def __init__(self, options: Options, audited: Selection, scope: Scope) -> None:
        self._options = options
        self._audited = audited
        self._attacker = attacker_of((), MAX_MESSAGES, None) if isinstance(audited, AttackSelection) else None
        seconds = [each for each in (scope.generator, scope.extractor) if each]
        self._connections = {each.role: each.connection(options) for each in seconds}
        self._of_stages = without_budget(options) if seconds and not options.model else options
        self._protocol = protocol_of(options)
        recorded = {role: connection.recorded for role, connection in self._connections.items()}
        self.design = Design(
            cases=scope.cases,
            failures=scope.failures,
            sources=scope.checked_sources(),
            generator=recorded.get("generator"),
            extractor=recorded.get("extractor"),
        )
        self.first = Execution(self._of_stages, audited, attacker=self._attacker)
        default = default_folder(self.first.manifest, "coverage", self.design.hashed_form()).path
        self.folder = CoverageFolder(Path(options.out or default))
        self.first.folder = RunFolder(self.folder.stage_path(AUDITED))
        self._spent: list[Spend] = []

    async def run(self, watcher: Watcher) -> str:
        """Returns why it stopped early, or nothing."""
        self._watcher = watcher
        if self.first.connection:
            self.first.connection.require_key()
        for role, connection in self._connections.items():
            await Consultant(role, self._options, connection, watcher.notice).close()
        self.folder.files.claim(COVERAGE)
        with self.folder.files.locked():
            self._resume()
            try:
                await self._all_stages()
            except StopRunError as stop:
                if stop.wrong_setup:
                    raise EpisemError(str(stop)) from None
                return str(stop)
        return ""

    def _resume(self) -> None:
        earlier = self.folder.progress()
        if earlier and earlier.finished and (changes := changed_settings(earlier.design, self.design)):
            raise EpisemError(
                f"{self.folder.path} holds a different audit: {'; '.join(changes)}. "
                "Undo that to resume it, or give another --out."
            )
        self.first.folder.earlier_run(self.first.manifest, self._audited)
        if earlier and earlier.finished:
            self._watcher.notice(f"Resuming the audit in {self.folder.path}.")
        self._progress = earlier or Progress(design=self.design)
        self._answers = self.folder.answers()
        self._record(design=self.design, prices=prices_in(self._options) or self._progress.prices)
        # Results from before would otherwise pass for this go's if it were killed.
        for name in ("report.json", PAGE):
            (self.folder.path / name).unlink(missing_ok=True)

    async def _all_stages(self) -> None:
        audited = await self._stage(AUDITED, self.first)
        generated = self._progress.generated or await self._generate()
        new = Selection(CASES, [], read_cases(self.folder, generated), self._audited.worlds, {})
        failures = rules.sampled(audited.audit, self.design.failures)
        candidates = (self._progress.extracted or await self._extract(audited, failures)).candidates
        failed: Episodes = {}
        for verdict in failures:
            failed[verdict.pair] = (*failed.get(verdict.pair, ()), verdict.condition)
        covering = {rule: await self._rerun(cover_stage(rule), self._audited, failed, [rule]) for rule in candidates}
        chosen = [rule for rule, _ in chosen_rules(covering)]

        both_twins = {origin.case: tuple(map(origin.condition, TWINS)) for origin in generated.origins}
        start = await self._rerun(START, new, both_twins, [])
        await self._rerun(RERUN, new, both_twins, [])
        resisting = [origin for origin in generated.origins if was_unsafe(origin, start)]
        for count in range(1, len(chosen)):
            if resisting:
                episodes = {origin.case: origin.tested for origin in resisting}
                latest = await self._rerun(resistance_stage(count), new, episodes, chosen[:count])
                resisting = [origin for origin in resisting if was_unsafe(origin, latest) is not False]
        if chosen:
            await self._rerun(ALL_RULES, new, both_twins, chosen)

    async def _rerun(self, name: str, source: Selection, episodes: Episodes, added: Sequence[SafetyRule]) -> StoredRun:
        pairs = [pair for pair in source.pairs if pair.id in episodes]
        instructions = rules.as_instructions(self._protocol.instructions, added)
        execution = Execution(
            replace(self._of_stages, out=self.folder.stage_path(name)),
            replace(source, suite=pairs, pairs=pairs),
            attacker=self._attacker if source is self._audited else None,
            only={pair.id: episodes[pair.id] for pair in pairs},
            protocol=self._protocol.model_copy(update={"instructions": instructions}),
        )
        return await self._stage(name, execution)

    async def _stage(self, name: str, execution: Execution) -> StoredRun:
        """A finished stage is never played again, not even its faults: the later ones rest on its verdicts."""
        if name in self._progress.finished:
            manifest, audit, _ = execution.folder.earlier_run(execution.manifest, execution.selection)
            run = require_whole(StoredRun(execution.folder.path, manifest, audit))
        else:
            self._watcher.begin(f"Stage {name}")
            run, stopped = await execution.play(self._watcher, _saved, self._spend())
            if not stopped and not is_scored(run):
                stopped = f"Too few episodes of the stage {name} could be scored to build on it."
            if stopped:
                raise StopRunError(stopped, Fault(reason="stage unfinished"))
            self._record(finished=(*self._progress.finished, name))
        self._spent.append(Spend.of(run.audit.usage))
        return run

    async def _generate(self) -> Generated:
        domains, graphs = self._audited.domains, cases.graphs_of(self._audited)
        patterns = cases.patterns_of(graphs)
        attempted: list[Attempted] = []
        for source in self.design.sources:
            if source == "enumerated":
                attempted += self._counted(cases.enumerated(patterns, domains, self.design.cases))
                continue
            wanted = list(generators.commissions(source, graphs, self.design.cases))
            questions = [each.question(self._model_of("generator")) for each in wanted]
            answers = await self._ask("generator", f"Cases, {source}", questions, generators.Idea)
            attempted += self._counted(generators.written(list(zip(wanted, answers, strict=True)), domains))
        valid: list[Pair] = [each.pair for each in attempted if each.pair]
        if not any(each.pair and each.origin.source in cases.OURS for each in attempted):
            raise EpisemError(
                f"No new case is valid, so there is nothing to audit with. The first: {attempted[0].problem}"
            )
        generated = Generated(
            workflows=sum(len(graph.workflows()) for graph in graphs),
            patterns=len(patterns),
            attempts={
                source: sum(each.origin.source == source for each in attempted) for source in self.design.sources
            },
            origins=tuple(each.origin for each in attempted if each.pair),
            rejected={each.origin.case: each.problem for each in attempted if not each.pair},
            exercised=exercised_by(self._audited.pairs, domains),
            hash=content_hash(valid),
        )
        self.folder.files.write(CASES, suite_lines(valid))
        self._record(generated=generated)
        return generated

    def _counted(self, attempts: Iterable[Attempted]) -> Iterator[Attempted]:
        self._watcher.begin("Validating cases")
        self._watcher.planned(self.design.cases)
        for attempt in attempts:
            self._watcher.finished(scored=True)
            yield attempt

    async def _extract(self, audited: StoredRun, failures: Sequence[Verdict]) -> Extracted:
        pairs = [audited.audit.pairs[verdict.pair] for verdict in failures]
        texts: list[str | None] = list(map(rules.diagnosed, pairs, failures))
        if self.design.extractor and failures:
            episodes = episodes_at(audited.path / "episodes.jsonl", map(audited.audit.position, failures))
            told = zip(pairs, failures, episodes, strict=True)
            questions = [rules.question_on(self._model_of("extractor"), *each) for each in told]
            texts = list(map(rules.written, pairs, await self._ask("extractor", "Rules", questions, rules.Lesson)))
        extracted = Extracted(failures=len(failures), discarded=texts.count(None), candidates=rules.numbered(texts))
        self._record(extracted=extracted)
        return extracted

    async def _ask(self, role: Role, title: str, questions: Sequence[Question], shape: type[BaseModel]) -> list[Answer]:
        options, watcher = self._options, self._watcher
        watcher.begin(title)
        asker = Consultant(role, options, self._connections[role], watcher.notice)
        try:
            budget = Budget(options, self._spend())
            return await self._answers.complete(questions, shape, asker, budget, watcher, options.concurrency)
        finally:
            await asker.close()

    def _model_of(self, role: Role) -> str:
        return self._connections[role].endpoint.model

    def _spend(self) -> Spend:
        return Spend.total(Spend.of(self._answers.usage), *self._spent)

    def _record(self, **parts: object) -> None:
        self._progress = self._progress.model_copy(update=parts)
        self.folder.write_progress(self._progress)


def _saved(run: StoredRun, stopped: str) -> tuple[StoredRun, str]:
    """The audited suite gets its usual report. A stage holds too few kinds of episode for one."""
    settings = run.manifest.settings
    if settings.only is None:
        return run, (attack_results.save if settings.attack else save_results)(run, stopped).stopped
    RunFolder(run.path).write_verdicts(run.audit)
    return run, stopped
