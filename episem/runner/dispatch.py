"""Does a ledger's jobs within the limits: in this process, or in workers."""

import pickle
import sys
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Any

from episem.core import extras
from episem.core.budget import Budget, Context
from episem.core.pool import Job, run_all
from episem.core.settings import Limits
from episem.runner.jobs import Ledger, Work
from episem.runner.workers import on_ray
from episem.runner.workers.coordinator import Coordinator
from episem.runner.workers.process import ProcessWorker
from episem.runner.workers.worker import Briefing
from episem_auditor.usage import Usage


def require_possible(work: Work[Any], limits: Limits) -> None:
    """Before anything is written or paid for."""
    if limits.ray:
        extras.require("ray", "--ray")
    if limits.uses_workers:
        work.portable()


async def dispatch(work: Work[Job], ledger: Ledger[Job], limits: Limits, *elsewhere: Usage) -> None:
    """Raises StopRunError when it cannot go on. What had ended is stored. `elsewhere` counts against the budget."""
    budget = Budget(limits, ledger.usage, *elsewhere)
    if not limits.uses_workers:
        context = Context(limits, budget, ledger.notice, ledger.adaptations, ledger.adapt)
        async with work.opened(context, ledger.store) as rounds:
            await run_all(rounds, ledger.jobs(), limits.concurrency)
        return
    import_path = [str(Path(folder).resolve()) for folder in sys.path]
    briefing = Briefing(pickle.dumps(work.portable()), limits, ledger.adaptations, import_path, version("episem"))
    with on_ray.cluster(limits.ray) if limits.ray else nullcontext(1) as cpus:
        spawn = on_ray.RayWorker if limits.ray else ProcessWorker
        await Coordinator(spawn, briefing, ledger, budget.elsewhere).run(limits.workers or cpus)
