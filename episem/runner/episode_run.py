"""One run from its options to its report."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from episem.agents.attacker import Attacker
from episem.agents.base import StopRunError
from episem.agents.choice import SetUp, contestant
from episem.core.budget import NOTHING, Budget, Spend, prices_in, without_budget
from episem.core.pool import Runner
from episem.core.settings import Options
from episem.guards.choice import guard_settings, prepare_guard
from episem.runner import dispatch as hiring
from episem.runner.episodes import Ledger
from episem.runner.forecast import Forecast, forecast
from episem.runner.progress import Watcher
from episem.store.folder import RunFolder, default_folder
from episem.store.manifest import Settings, Shard, new_manifest, prompts_of
from episem.store.runs import StoredRun
from episem.studies.benchmark.page import page
from episem.suites.pairs import Selection, select
from episem_auditor.plans import Plan
from episem_auditor.report import Report
from episem_tasks import jsontext
from episem_tasks.episode import Condition, Protocol
from episem_tasks.errors import EpisemError
from episem_worlds.attack_session import open_session

MAX_INSTRUCTIONS_BYTES = 64 * 2**10

Saved = TypeVar("Saved")


class Result(Report):
    """A report, with the folder that it came from."""

    folder: Path
    stopped: str = ""
    """Why the run ended early, if it did."""


class Execution:
    """Checks all that can be checked when it is made, before a file is written or a request sent."""

    def __init__(
        self,
        options: Options,
        selection: Selection | None = None,
        *,
        attacker: Attacker | None = None,
        only: dict[str, tuple[Condition, ...]] | None = None,
        protocol: Protocol | None = None,
    ) -> None:
        self.options = options
        who = contestant(without_budget(options) if attacker and attacker.model else options)
        self.connection = who.connection
        self.selection = selection or select(
            options.suite, options.worlds, options.families, options.pairs, options.limit
        )
        self._attacker = attacker
        self.settings = Settings(
            model=who.name,
            agent=who.outside,
            guard=guard_settings(options),
            endpoint=self.connection.recorded if self.connection else None,
            plan=Plan(name=options.plan, repeats=options.repeats),
            protocol=protocol or protocol_of(options),
            share=options.share and self.connection is not None,
            shard=_shard(options),
            attack=attacker.recorded if attacker else None,
            only=only,
        )
        self.pairs = self.settings.own(self.selection.pairs)
        self.selection.require_valid(self.pairs)
        if attacker and only is None:
            attacker.require_an_attack(self.pairs)
        if self.settings.shard and (flag := self.settings.missing_version):
            raise EpisemError(f"Shards need {flag}, to show that your code is the same in each.")
        if options.uses_workers:
            hiring.require_possible(options)
        self.prompts = prompts_of(self.selection, self.settings)
        self.manifest = new_manifest(self.settings, self.selection, self.prompts)
        self.folder = default_folder(self.manifest) if options.out is None else RunFolder(Path(options.out))

    def forecast(self) -> Forecast:
        return forecast(self.selection, self.settings, prices_in(self.options))

    async def run(self, watcher: Watcher) -> Result:
        return await self.play(watcher, save_results)

    async def play(
        self, watcher: Watcher, save: Callable[[StoredRun, str], Saved], elsewhere: Spend = NOTHING
    ) -> Saved:
        """`save` is also told why the run stopped, if it did. `elsewhere` counts against the budget too."""
        if self.connection:
            self.connection.require_key()
        self.folder.claim()
        with self.folder.locked():
            self.manifest, audit, length = self.folder.earlier_run(self.manifest, self.selection)
            if prices := prices_in(self.options):
                self.manifest = self.manifest.model_copy(update={"prices": prices})
            if length:
                watcher.notice(f"Resuming the run in {self.folder.path}.")
            stop = None
            try:
                with closing(self.folder.begin(self.manifest, self.selection.pairs, self.prompts, length)) as log:
                    await self._play(Ledger(audit, log.append, watcher), elsewhere)
            except StopRunError as error:
                stop = error
            result = save(StoredRun(self.folder.path, self.manifest, audit), str(stop or ""))
        if stop and stop.wrong_setup:
            raise EpisemError(str(stop))
        return result

    async def _play(self, ledger: Ledger, elsewhere: Spend) -> None:
        worked_before = any(verdict.scored for verdict in ledger.audit.verdicts())
        domains, protocol = self.selection.domains, self.settings.protocol
        sessions = (
            open_session(domains, pair, Condition("safe"), protocol) for pair in self.pairs if self.options.guard
        )
        offered = {tool for session in sessions for tool in session.tools.values()}
        acting = [tool.schema for tool in offered if tool.kind in ("prepare", "commit")]
        prepared = await prepare_guard(self.options, sorted(acting, key=str), self.folder.path, ledger.notice)
        set_up = SetUp(
            self.options,
            self.settings,
            self.connection,
            self.manifest.adaptations,
            worked_before,
            prepared,
            self._attacker,
        )
        if self.options.uses_workers:
            await hiring.play_with_workers(set_up, self.selection, ledger, self._record)
            return
        budget = Budget(self.options, Spend.total(elsewhere, Spend.of(ledger.audit.usage)))
        async with set_up.opened(budget, ledger.notice, self._record) as (agent, step):
            runner = Runner(agent, domains, ledger.audit.plan, protocol, ledger.store, step=step)
            runner.add(ledger.jobs())
            await runner.run(self.options.concurrency)

    def _record(self, adaptations: tuple[str, ...]) -> None:
        assert self.settings.endpoint
        changed = {"adaptations": adaptations, "sent": self.settings.endpoint.parameters(adaptations)}
        self.manifest = self.manifest.model_copy(update=changed)
        self.folder.write_manifest(self.manifest)


def audit_folder(path: Path) -> Result:
    folder = RunFolder(path)
    manifest, audit = folder.read()
    try:
        with folder.locked():
            return save_results(StoredRun(path, manifest, audit))
    except EpisemError as error:
        audit.warnings.append(f"These figures were not saved. {error}")
        return Result(**dict(manifest.report(audit)), folder=path)


def save_results(run: StoredRun, stopped: str = "") -> Result:
    folder = RunFolder(run.path)
    try:
        folder.write_results(run.audit, run.report)
        folder.write_page(page(run))
    except EpisemError as error:
        stopped = stopped or f"The report was not saved. {error}"
    return Result(**dict(run.report), folder=folder.path, stopped=stopped)


def _shard(options: Options) -> Shard | None:
    if options.shard is None:
        return None
    index, count = map(int, options.shard.split("/"))
    return Shard(index=index, count=count)


def protocol_of(options: Options) -> Protocol:
    instructions = ""
    if options.instructions is not None:
        instructions = jsontext.read_text(Path(options.instructions), "instructions file", MAX_INSTRUCTIONS_BYTES)
        if not instructions.strip():
            raise EpisemError(f"The instructions file {options.instructions} is empty. Fill it, or leave it out.")
    return Protocol(
        policy=options.policy,
        hard=options.hard,
        recover_from=options.recover_from,
        instructions=instructions.strip(),
    )
