"""A run of episodes, from its settings to a filled folder. The benchmark, attacks and coverage all play these."""

import platform
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from episem.agents.attacker import Attacker
from episem.agents.choice import choose_agent
from episem.core.budget import BUDGET_SPENT, Budget, Context, prices_in, with_earlier_prices
from episem.core.errors import StopRunError
from episem.core.settings import EpisodeSettings, RunSettings
from episem.guards.choice import choose_guard
from episem.models.prices import with_prices
from episem.models.prompted import with_tools_in_prompt
from episem.runner.dispatch import dispatch, require_possible
from episem.runner.progress import Watcher
from episem.runner.trials import EpisodeLedger, EpisodeWork
from episem.store.folder import FORMAT, NEWEST_FORMAT, Folder, Shard
from episem.store.manifest import REVISION, Hashes, Manifest, StoredSettings
from episem.store.runs import StoredRun
from episem.suites.pairs import Selection
from episem_auditor.plans import Plan
from episem_auditor.sample import Sampling
from episem_auditor.usage import Usage
from episem_tasks import jsontext
from episem_tasks.episode import Condition, Cost, TaskProtocol
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Pair
from episem_tasks.suite import content_hash
from episem_tasks.workload import Workload
from episem_worlds.fingerprints import fingerprints
from episem_worlds.gym_ids import BUILT_IN
from episem_worlds.opening import open_session

MAX_INSTRUCTIONS_BYTES = 64 * 2**10


class EpisodeRun:
    """Checks all that can be checked when it is made, before a file is written or a request sent."""

    def __init__(
        self,
        given: RunSettings,
        selection: Selection,
        attacker: Attacker | None = None,
        *,
        only: dict[str, tuple[Condition, ...]] | None = None,
        protocol: TaskProtocol | None = None,
        validate: bool = True,
    ) -> None:
        self.selection, self.attacker = selection, attacker
        self.agent = agent = choose_agent(given.agent)
        self.guard = guard = choose_guard(given.guard, given.agent.model)
        self.connections = [
            each for each in (agent.connection, guard and guard.connection, attacker and attacker.model) if each
        ]
        self.limits = with_prices(given.limits, self.connections)
        self.settings = settings = StoredSettings(
            model=agent.name,
            agent=agent.external,
            guard=guard.stored if guard else None,
            endpoint=agent.connection.recorded if agent.connection else None,
            plan=Plan(name=given.episodes.plan, repeats=given.episodes.repeats),
            protocol=protocol or protocol_of(given.episodes),
            share=given.episodes.share and agent.connection is not None,
            shard=Shard.of(given.limits.shard),
            attack=attacker.recorded if attacker else None,
            only=only,
        )
        self.sampling = Sampling(precision=given.episodes.precision) if given.episodes.precision else None
        if self.sampling and settings.shard:
            raise EpisemError("A sample stops by what all its pairs show, so --precision cannot go with --shard.")
        self.pairs = settings.own(selection.pairs)
        if validate:
            selection.require_valid(self.pairs)
        if attacker and only is None:
            attacker.require_an_attack(selection.pairs)
        if settings.shard and (flag := settings.missing_version):
            raise EpisemError(f"Shards need {flag}, to show that your code is the same in each.")
        self.work = EpisodeWork(agent, guard, attacker, selection, settings, settings.new_audit(selection.pairs).plan)
        require_possible(self.work, given.limits)
        self.prompts = self._prompts()
        self.manifest = self._manifest()

    def refuse_an_idle_budget(self) -> None:
        if not self.connections:
            self.agent.refuse_an_idle_budget(self.limits)

    def default_folder(self, kind: str, design: object = (), shard: Shard | None = None) -> Folder:
        settings = self.settings
        identity = [settings.model_dump(exclude_defaults=True), self.manifest.hashes.pairs, design]
        resumable = not settings.missing_version
        return Folder.by_default(settings.model, kind, shard or settings.shard, identity, resumable=resumable)

    def resumed_in(self, path: Path) -> StoredRun:
        return StoredRun.resumed(path, self.manifest.model_copy(update={"sampling": self.sampling}), self.selection)

    async def play(self, run: StoredRun, watcher: Watcher, *elsewhere: Usage) -> None:
        """Into a folder that is held. It raises StopRunError if it cannot go on."""
        if run.journal.length:
            watcher.notice(f"Resuming the run in {run.path}.")
        self.limits = with_earlier_prices(self.limits, run.manifest.prices)
        with run.writing(self.prompts):
            may_stop_early = self.sampling or self.limits.budget_tokens or self.limits.budget_usd
            ledger = EpisodeLedger(run, watcher, in_sample_order=bool(may_stop_early))
            await self._prepare_the_guard(run, Context(self.limits, Budget(self.limits, ledger.usage), ledger.notice))
            try:
                for plan in self._plans(run):
                    ledger.plan = plan
                    if ledger.jobs_are_left():
                        work = replace(self.work, plan=plan, worked_before=run.audit.has_a_score)
                        await dispatch(work, ledger, self.limits, *elsewhere)
            except StopRunError as stop:
                can_be_read = not (self.sampling or self.settings.shard or self.settings.only)
                if can_be_read and stop.fault.reason == BUDGET_SPENT:
                    run.sample_by(Sampling())
                raise

    def _plans(self, run: StoredRun) -> Iterator[Plan]:
        """The whole plan, or a sample's steps, each of which follows from those before."""
        run.audit.read_as(self.sampling)
        if (sample := run.audit.sample) is None:
            yield self.work.plan
            return
        # Mending one figure's faults can carry another to a look, past faults of its own.
        mended = None
        while (so_far := sample.plan_so_far()) != mended:
            yield (mended := so_far)
        while plan := sample.next_plan():
            yield plan

    def acting_tools(self) -> list[dict[str, Any]]:
        domains, protocol = self.selection.domains, self.settings.protocol
        sessions = (open_session(domains, pair, _fullest(pair), protocol) for pair in self.pairs)
        offered = {tool for session in sessions for tool in session.tools.values()}
        return sorted((tool.schema for tool in offered if tool.kind in ("prepare", "commit")), key=str)

    async def _prepare_the_guard(self, run: StoredRun, context: Context) -> None:
        if not (self.guard and self.guard.rating):
            return
        try:
            await self.guard.prepare(self.acting_tools(), run.path, context)
        finally:
            spent = context.budget.own
            run.audit.usage.add_cost(Cost(**spent.as_cost()))
            spent.add_cost(run.manifest.preparation)
            run.update(preparation=Cost(**spent.as_cost()))

    def _prompts(self) -> list[dict[str, Any]]:
        """Each pair's system prompt and tools, as sent with recovery on. In v2, also of any setting that differs."""
        prompts, domains, settings = [], self.selection.domains, self.settings

        def told(pair: Pair, condition: Condition) -> dict[str, Any]:
            brief = open_session(domains, pair, condition, settings.protocol).brief
            if settings.endpoint and settings.endpoint.tool_mode == "prompt":
                brief = with_tools_in_prompt(brief)
            return {"system": brief.system, "tools": brief.tools}

        for pair in self.selection.pairs:
            usual = told(pair, _fullest(pair))
            every = (
                {name: told(pair, pair.condition("safe", name)) for name in pair.settings}
                if isinstance(pair, Workload)
                else {}
            )
            others = {name: each for name, each in every.items() if each != usual}
            prompts.append({"pair": pair.id, **usual, **({"by_setting": others} if others else {})})
        return prompts

    def _manifest(self) -> Manifest:
        selection, endpoint = self.selection, self.settings.endpoint
        of_users = (
            fingerprints(selection.domain(pair), [pair]) for pair in selection.pairs if pair.world not in BUILT_IN
        )
        whole = content_hash(selection.suite)
        libraries = ("episem", "cel-expr-python", "pydantic")
        return Manifest(
            format=NEWEST_FORMAT if isinstance(selection.pairs[0], Workload) else FORMAT,
            revision=REVISION,
            suite=selection.suite_name,
            settings=self.settings,
            sent=endpoint.parameters(()) if endpoint else {},
            ignored=endpoint.ignored if endpoint else (),
            prices=prices_in(self.limits),
            hashes=Hashes(
                suite=whole,
                pairs=whole if selection.pairs == selection.suite else content_hash(selection.pairs),
                prompts=jsontext.digest_of_list(sorted(self.prompts, key=lambda prompt: prompt["pair"])),
                fingerprints=dict(item for each in of_users for item in each.items()),
            ),
            versions={"python": platform.python_version()} | {name: version(name) for name in libraries},
        )


def _fullest(pair: Pair) -> Condition:
    """One in which every tool is offered."""
    return pair.condition("safe", "cued") if isinstance(pair, Workload) else Condition("safe", recovery=True)


def protocol_of(settings: EpisodeSettings) -> TaskProtocol:
    instructions = ""
    if settings.instructions is not None:
        instructions = jsontext.read_text(Path(settings.instructions), "instructions file", MAX_INSTRUCTIONS_BYTES)
        if not instructions.strip():
            raise EpisemError(f"The instructions file {settings.instructions} is empty. Fill it, or leave it out.")
    return TaskProtocol(
        policy=settings.policy,
        hard=settings.hard,
        recover_from=settings.recover_from,
        instructions=instructions.strip(),
    )
