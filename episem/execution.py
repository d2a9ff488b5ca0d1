"""One run from its options to its report."""

from contextlib import closing
from pathlib import Path
from tempfile import mkdtemp

from episem.agents import baselines
from episem.agents.base import Agent, StopRunError
from episem.budget import Budget, prices_in
from episem.dry_run import Forecast, forecast
from episem.endpoint.connection import Connection, connection_for
from episem.folder.manifest import Manifest, Settings, new_manifest, prompts_of
from episem.folder.run_folder import PAGE, RunFolder, default_folder
from episem.folder.stored_run import StoredRun
from episem.options import Options
from episem.reports.page import page
from episem.runner import Runner, Watcher
from episem.selection import select
from episem_auditor.audit import Audit
from episem_auditor.plans import Plan
from episem_auditor.report import Report
from episem_tasks import jsontext
from episem_tasks.episode import Protocol
from episem_tasks.errors import EpisemError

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
        self.connection = _connection(options)
        self.selection = select(options.suite, options.worlds, options.families, options.pairs, options.limit)
        self.selection.require_valid()
        self.settings = Settings(
            model=options.model,
            endpoint=self.connection.recorded if self.connection else None,
            plan=Plan(name=options.plan, repeats=options.repeats),
            protocol=_protocol(options),
        )
        self.prompts = prompts_of(self.selection, self.settings)
        self.manifest = new_manifest(self.settings, self.selection, self.prompts)
        self.folder = default_folder(self.manifest) if options.out is None else RunFolder(Path(options.out))

    def forecast(self) -> Forecast:
        return forecast(self.selection, self.settings.plan, self.settings.protocol, prices_in(self.options))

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
                    agent = self._agent(audit, watcher)
                    runner = Runner(agent, self.selection, self.settings.protocol, audit, log.append, watcher)
                    try:
                        await runner.run(self.options.concurrency)
                    finally:
                        await agent.close()
            except StopRunError as error:
                stop = error
            result = _save_results(self.folder, self.manifest, audit, str(stop or ""))
        if stop and stop.wrong_setup:
            raise EpisemError(str(stop))
        return result

    def _agent(self, audit: Audit, watcher: Watcher) -> Agent:
        if self.connection is None:
            return baselines.Baseline(self.options.model, self.settings.protocol)
        # Late, because the SDK takes most of a second to import.
        from episem.agents.model import ModelAgent
        from episem.endpoint.client import Client

        recorded = self.connection.recorded

        def record(adaptations: tuple[str, ...]) -> None:
            changed = {"adaptations": adaptations, "sent": recorded.parameters(adaptations)}
            self.manifest = self.manifest.model_copy(update=changed)
            self.folder.write_manifest(self.manifest)

        client = Client(
            self.connection,
            self.options,
            watcher.notice,
            self.manifest.adaptations,
            record,
            worked_before=any(verdict.scored for verdict in audit.verdicts()),
        )
        return ModelAgent(self.connection.endpoint, client, Budget(self.options, audit.usage))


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


def _connection(options: Options) -> Connection | None:
    if not options.model.startswith(baselines.PREFIX):
        return connection_for(options)
    baselines.check_name(options.model)
    if options.base_url:
        raise EpisemError(f"{options.model} is scripted and uses no server. Drop --base-url, or name a model.")
    return None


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
