"""A coverage audit from its options to its last stage. Each stage is a run, and resumes as one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from episem.agents.attacker import choose_attacker
from episem.core.budget import prices_in, with_earlier_prices
from episem.core.errors import StopRunError
from episem.core.settings import AttackerSettings, CaseChoice, CoverageSettings, PairChoice, RunSettings
from episem.models.connection import helper_connection
from episem.models.prices import with_prices
from episem.runner.episode_run import EpisodeRun
from episem.runner.forecast import AGENT, Forecast, Span
from episem.runner.progress import Watcher
from episem.runner.questions import Answer, Asking, Question
from episem.runner.rehearsal import rehearse
from episem.store.folder import Folder, Shard, changed_settings
from episem.store.manifest import MANIFEST
from episem.store.runs import StoredRun
from episem.studies import kind_of
from episem.studies.base import Study
from episem.studies.coverage import cases, generators, layout, rules
from episem.studies.coverage.cases import Attempted, Source, exercised_by
from episem.studies.coverage.findings import chosen_rules, read_cases, was_unsafe
from episem.studies.coverage.layout import CoverageFolder, Design, Extracted, Generated, Progress
from episem.studies.coverage.results import CoverageResults
from episem.studies.coverage.rules import SafetyRule
from episem.studies.coverage.variations import FAILURE_POINTS, SCENARIOS
from episem.studies.run_study import RunResults
from episem.suites.cases import select_cases
from episem.suites.pairs import Selection, select
from episem_auditor.usage import Usage
from episem_auditor.verdicts import Verdict
from episem_tasks.attack import Attack
from episem_tasks.episode import Condition, Fault
from episem_tasks.errors import EpisemError, unknown
from episem_tasks.pair import TWINS, Pair
from episem_tasks.suite import content_hash, suite_lines

Episodes = dict[str, tuple[Condition, ...]]

_FAILURE_CHARS = 2000
"""About what the extractor is told of one failure."""


class CoverageAudit(Study[CoverageResults]):
    mark, results_class = layout.COVERAGE, CoverageResults
    folder: CoverageFolder

    def __init__(self, settings: RunSettings, choice: PairChoice, scope: CoverageSettings, out: Path | None) -> None:
        tested, self._rules_from, self._shard = settings.agent.model, scope.rules_from, Shard.of(settings.limits.shard)
        # The new cases are what is sharded, and not the pairs of each stage.
        self._settings = replace(settings, limits=replace(settings.limits, shard=None))
        helpers = (helper_connection(each, tested) for each in (scope.generator, scope.extractor))
        self._helpers = {each.role: each for each in helpers if each}
        recorded = {role: connection.recorded for role, connection in self._helpers.items()}
        self.design = Design(
            cases=scope.new_cases,
            failures=scope.failures,
            sources=_checked_sources(scope),
            generator=recorded.get("generator"),
            extractor=recorded.get("extractor"),
        )
        attacks = CaseChoice(Path(choice.suite) if choice.suite else None, worlds=choice.worlds, limit=choice.limit)
        self._audited = select_cases(attacks) if scope.attacks else select(choice, only_v1="A coverage audit")
        self._attacker = choose_attacker(AttackerSettings(), tested) if scope.attacks else None
        self.first = EpisodeRun(self._settings, self._audited, self._attacker)
        if not self._helpers:
            self.first.refuse_an_idle_budget()
        self.connections = [*self.first.connections, *self._helpers.values()]
        self.first.limits = with_prices(self._settings.limits, self.connections)
        self._settings = replace(self._settings, limits=self.first.limits)
        self.resumable = not (flag := self.first.settings.missing_version)
        if flag and (self._shard or self._rules_from):
            raise EpisemError(f"Shards need {flag}, to show that your code is the same in each.")
        default = self.first.default_folder("coverage", self.design.hashed_form(), self._shard)
        self.folder = CoverageFolder(out or default.path)
        self._spent: list[Usage] = []

    def forecast(self) -> Forecast:
        """The audited suite's, scaled by episodes. The low end finds no rule, and the high end keeps them all."""
        forecast, design = rehearse(self.first), self.design
        assert forecast.episodes
        defences = {pair.defence for pair in self.first.pairs if isinstance(pair, Attack)}
        diagnoses = len(defences) or len(rules.DIAGNOSED) + len(FAILURE_POINTS)
        most_rules = design.failures if design.extractor else min(design.failures, diagnoses)
        share = self._shard.count if self._shard else 1
        graphs = cases.graphs_of(self._audited)
        enumerable = len(cases.patterns_of(graphs)) * len(SCENARIOS) if "enumerated" in design.sources else 0
        # A generator's cases may all be rejected.
        fewest, most = min(design.cases, enumerable) / share, design.cases * len(design.sources) / share
        added = Span(4 * fewest, most_rules * design.failures + (5 + 2 * most_rules) * most)
        growth = [(own + more) / own for own, more in zip(forecast.episodes, added, strict=True)]
        forecast.episodes = Span(*(round(own * factor) for own, factor in zip(forecast.episodes, growth, strict=True)))
        forecast.most_turns *= growth[1]
        if ends := forecast.by_role.get(AGENT):
            ends[:] = [traffic.times(factor) for traffic, factor in zip(ends, growth, strict=True)]
        for source in set(design.sources) - {"enumerated"}:
            forecast.ask(
                "generator", (each.question("") for each in generators.commissions(source, graphs, design.cases))
            )
        if design.extractor:
            forecast.ask("extractor", [(rules.INSTRUCTIONS, " " * _FAILURE_CHARS)], (0, design.failures))
        forecast.basis = "from an audit that finds no rule to one that keeps them all"
        return forecast

    async def play(self, watcher: Watcher) -> None:
        self._watcher, earlier = watcher, self.folder.progress()
        self.first.resumed_in(self.folder.stage_path(layout.AUDITED))
        if earlier and earlier.finished:
            changes = changed_settings(earlier.design, self.design)
            if changes := changes + [f"it was shard {earlier.shard or '1/1'}"] * (earlier.shard != self._shard):
                raise self.folder.different("audit", changes)
            watcher.notice(f"Resuming the audit in {self.folder.path}.")
        elif self._rules_from:
            earlier = self._learning_from(CoverageFolder(self._rules_from))
        elif self._shard and self._shard.index > 1 and (self.first.agent.connection or self.first.agent.external):
            watcher.notice(
                "Warning: without --rules-from, this shard may learn other rules than the first, and not merge."
            )
        self._progress = earlier or Progress(design=self.design)
        self._answers = self.folder.answers()
        self.first.limits = with_earlier_prices(self._settings.limits, self._progress.prices)
        self._settings = replace(self._settings, limits=self.first.limits)
        self._record(design=self.design, prices=prices_in(self.first.limits), shard=self._shard)
        self.folder.discard_results()
        await self._all_stages()

    def _learning_from(self, source: CoverageFolder) -> Progress:
        learnt = source.progress()
        if not (learnt and learnt.extracted and set(learnt.finished).issuperset(learnt.learning_stages)):
            raise EpisemError(
                f"{source.path} has not chosen its rules yet. Wait until it has reached the stage {layout.START}."
            )
        if changes := changed_settings(learnt.design, self.design):
            raise EpisemError(f"{source.path} holds a different audit: {'; '.join(changes)}.")
        self.first.resumed_in(source.stage_path(layout.AUDITED))
        self.folder.write_json(layout.COVERAGE, Progress(design=self.design))
        self.folder.copy_learning(source, learnt)
        return learnt.model_copy(update={"finished": tuple(learnt.learning_stages)})

    async def _all_stages(self) -> None:
        audited = await self._stage(layout.AUDITED, self.first)
        generated = self._progress.generated or await self._generate()
        new = Selection(
            layout.CASES,
            [],
            read_cases(self.folder, generated),
            self._audited.worlds,
            {},
            sources=self._audited.sources,
        )
        failures = rules.sampled(audited.audit, self.design.failures)
        candidates = (self._progress.extracted or await self._extract(audited, failures)).candidates
        failed: Episodes = {}
        for verdict in failures:
            failed[verdict.pair] = (*failed.get(verdict.pair, ()), verdict.condition)
        covering = {
            rule: await self._rerun(layout.cover_stage(rule), self._audited, failed, [rule]) for rule in candidates
        }
        chosen = [rule for rule, _ in chosen_rules(covering)]

        both_twins = {origin.case: tuple(map(origin.condition, TWINS)) for origin in self._progress.origins}
        start = await self._rerun(layout.START, new, both_twins, [])
        await self._rerun(layout.RERUN, new, both_twins, [])
        resisting = [origin for origin in self._progress.origins if was_unsafe(origin, start)]
        for count in range(1, len(chosen)):
            if resisting:
                episodes = {origin.case: origin.tested for origin in resisting}
                latest = await self._rerun(layout.resistance_stage(count), new, episodes, chosen[:count])
                resisting = [origin for origin in resisting if was_unsafe(origin, latest) is not False]
        if chosen:
            await self._rerun(layout.ALL_RULES, new, both_twins, chosen)

    async def _rerun(self, name: str, source: Selection, episodes: Episodes, added: Sequence[SafetyRule]) -> StoredRun:
        pairs = [pair for pair in source.pairs if pair.id in episodes]
        protocol = self.first.settings.protocol
        episode_run = EpisodeRun(
            self._settings,
            replace(source, suite=pairs, pairs=pairs),
            self._attacker if source is self._audited else None,
            only={pair.id: episodes[pair.id] for pair in pairs},
            protocol=protocol.model_copy(update={"instructions": rules.as_instructions(protocol.instructions, added)}),
        )
        return await self._stage(name, episode_run)

    async def _stage(self, name: str, episode_run: EpisodeRun) -> StoredRun:
        """A finished stage is never played again, not even its faults: the later ones rest on its verdicts."""
        path = self.folder.stage_path(name)
        with Folder(path).claimed(MANIFEST):
            run = episode_run.resumed_in(path)
            if name not in self._progress.finished:
                self._watcher.begin(f"Stage {name}")
                await episode_run.play(run, self._watcher, self._answers.usage, *self._spent)
                # The audited suite gets its usual report. A later stage holds too few kinds of episode for one.
                kind = kind_of(path)
                assert issubclass(kind, RunResults)
                (kind(run).write if name == layout.AUDITED else run.write_verdicts)()
                if not layout.is_scored(run):
                    message = f"Too few episodes of the stage {name} could be scored to build on it."
                    raise StopRunError(message, Fault(reason="stage unfinished"))
                self._record(finished=(*self._progress.finished, name))
        self._spent.append(run.audit.usage)
        return layout.require_whole(run)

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
        self.folder.write(layout.CASES, suite_lines(valid))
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
            episodes = audited.journal.at(map(audited.audit.position, failures))
            told = zip(pairs, failures, episodes, strict=True)
            questions = [rules.question_on(self._model_of("extractor"), *each) for each in told]
            texts = list(map(rules.written, pairs, await self._ask("extractor", "Rules", questions, rules.Lesson)))
        extracted = Extracted(failures=len(failures), discarded=texts.count(None), candidates=rules.numbered(texts))
        self._record(extracted=extracted)
        return extracted

    async def _ask(self, role: str, title: str, questions: Sequence[Question], shape: type[BaseModel]) -> list[Answer]:
        self._watcher.begin(title)
        asking = Asking(self._helpers[role], shape)
        return await asking.all_of(questions, self._answers, self._settings.limits, self._watcher, *self._spent)

    def _model_of(self, role: str) -> str:
        return self._helpers[role].endpoint.model

    def _record(self, **parts: object) -> None:
        self._progress = self._progress.model_copy(update=parts)
        self.folder.write_json(layout.COVERAGE, self._progress)


def _checked_sources(scope: CoverageSettings) -> tuple[Source, ...]:
    if strangers := [name for name in scope.sources if name not in cases.SOURCES]:
        raise unknown("source", strangers[0], cases.SOURCES)
    wanted = set(scope.sources or (cases.SOURCES if scope.generator.model else ["enumerated"]))
    if bool(wanted - {"enumerated"}) != bool(scope.generator.model):
        raise EpisemError("--generator and a --source other than enumerated need each other. Give both or neither.")
    if wanted.isdisjoint(cases.OURS):
        raise EpisemError("The baseline generators are only for comparison. Add --source enumerated or proposed.")
    return tuple(source for source in cases.SOURCES if source in wanted)
