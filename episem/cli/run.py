"""The command `run`."""

from typing import Annotated

from episem.cli import flags
from episem.cli.execution import carry_out
from episem.core.settings import PAIRS, RUN, PairChoice, RunSettings


@flags.with_records
def run(
    settings: Annotated[RunSettings, RUN],
    choice: Annotated[PairChoice, PAIRS],
    ending: Annotated[flags.Ending, flags.ENDING],
    out: flags.Out = None,
) -> None:
    """Run the benchmark on a model, an agent of your own, or a baseline."""
    from episem.studies.benchmark.study import Benchmark

    carry_out(lambda: Benchmark(settings, choice, out), ending)
