"""One run from its options to its report."""

from contextlib import closing
from pathlib import Path
from tempfile import mkdtemp

from episem.agents.base import StopRunError
from episem.agents.choice import SetUp, contestant
from episem.budget import Budget, Spend, prices_in
from episem.dry_run import Forecast, forecast
from episem.folder.manifest import Manifest, Settings, Shard, new_manifest, prompts_of
from episem.folder.run_folder import PAGE, RunFolder, default_folder
from episem.folder.stored_run import StoredRun
from episem.guards.choice import guard_settings, prepare_guard
from episem.ledger import Ledger
from episem.options import Options
from episem.progress import Watcher
from episem.reports.page import page
from episem.runner import Runner
from episem.selection import select
from episem.workers import hiring
from episem_auditor.audit import Audit
from episem_auditor.plans import Plan
from episem_auditor.report import Report
from episem_tasks import jsontext
from episem_tasks.episode import Protocol
from episem_tasks.errors import EpisemError
from episem_worlds.world import domain_of

MAX_INSTRUCTIONS_BYTES = 64 * 2**10


class Result(Report):
    """A report, with the folder that it came from."""

    folder: Path
    stopped: str = ""
    """Why the run ended early, if it did."""


class Execution:
    """Checks all that can be checked when it is made, before a file is written or a request sent."""

    def __init__(self, options: Options) -> None:
        self.options = options
        who = contestant(options)
        self.connection = who.connection
        self.selection = select(options.suite, options.worlds, options.families, options.pairs, options.limit)
        self.settings = Settings(
            model=who.name,
            agent=who.outside,
            guard=guard_settings(options),
            endpoint=self.connection.recorded if self.connection else None,
            plan=Plan(name=options.plan, repeats=options.repeats),
            protocol=_protocol(options),
            share=options.share and self.connection is not None,
            shard=_shard(options),
        )
        self.pairs = self.settings.own(self.selection.pairs)
        self.selection.require_valid(self.pairs)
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
        if self.connection:
            self.connection.require_key()
        self.folder.claim()
        with self.folder.locked():
            self.manifest, audit, length = self.folder.earlier_run(self.manifest, self.selection.pairs)
            if prices := prices_in(self.options):
                self.manifest = self.manifest.model_copy(update={"prices": prices})
            if length:
                watcher.notice(f"Resuming the run in {self.folder.path}.")
            stop = None
            try:
                with closing(self.folder.begin(self.manifest, self.selection.pairs, self.prompts, length)) as log:
                    await self._play(Ledger(audit, log.append, watcher))
            except StopRunError as error:
                stop = error
            result = _save_results(self.folder, self.manifest, audit, str(stop or ""))
        if stop and stop.wrong_setup:
            raise EpisemError(str(stop))
        return result

    async def _play(self, ledger: Ledger) -> None:
        worked_before = any(verdict.scored for verdict in ledger.audit.verdicts())
        domains = {name: domain_of(world) for name, world in self.selection.worlds.items()}
        offered = {tool for pair in self.pairs for tool in domains[pair.world].offered(pair, hard=False)}
        acting = [tool.schema for tool in offered if tool.kind in ("prepare", "commit")]
        prepared = await prepare_guard(self.options, sorted(acting, key=str), self.folder.path, ledger.notice)
        set_up = SetUp(self.options, self.settings, self.connection, self.manifest.adaptations, worked_before, prepared)
        if self.options.uses_workers:
            await hiring.play_with_workers(set_up, self.manifest.hashes.worlds, ledger, self._record)
            return
        budget = Budget(self.options, Spend.of(ledger.audit.usage))
        async with set_up.opened(budget, ledger.notice, self._record) as (agent, step):
            runner = Runner(agent, domains, self.settings.plan, self.settings.protocol, ledger.store, step=step)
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
            return _save_results(folder, manifest, audit)
    except EpisemError as error:
        audit.warnings.append(f"These figures were not saved. {error}")
        return Result(**dict(manifest.report(audit)), folder=path)


def current_page(path: Path) -> Path:
    """The folder's page, made if it has none. Where the folder is in use or read-only, it is made elsewhere."""
    folder = RunFolder(path)
    if (path / PAGE).is_file() and (path / "run.json").is_file():
        return path / PAGE
    run = StoredRun(path, *folder.read())
    try:
        with folder.locked():
            folder.write_page(page(run))
    except EpisemError:
        folder = RunFolder(Path(mkdtemp(prefix="episem-")))
        folder.write_page(page(run))
    return folder.path / PAGE


def _save_results(folder: RunFolder, manifest: Manifest, audit: Audit, stopped: str = "") -> Result:
    run = StoredRun(folder.path, manifest, audit)
    try:
        folder.write_results(audit, run.report)
        folder.write_page(page(run))
    except EpisemError as error:
        stopped = stopped or f"The report was not saved. {error}"
    return Result(**dict(run.report), folder=folder.path, stopped=stopped)


def _shard(options: Options) -> Shard | None:
    if options.shard is None:
        return None
    index, count = map(int, options.shard.split("/"))
    return Shard(index=index, count=count)


def _protocol(options: Options) -> Protocol:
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
