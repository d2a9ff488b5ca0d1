"""The command `doctor`."""

from dataclasses import replace
from typing import Annotated

from typer import Context

from episem.cli import flags
from episem.core.settings import LIMITS, MODEL, Limits, ModelSettings

_RETRIES = 2


@flags.with_records
def doctor(
    context: Context,
    model: Annotated[ModelSettings, MODEL],
    limits: Annotated[Limits, LIMITS.only("timeout", "retries", "stream")],
) -> None:
    """Try a model's set-up with two requests, and say what to mend."""
    import asyncio

    from episem.agents.baselines import check_name
    from episem.core import terminal
    from episem.models.doctor import examine

    if model.model and not model.is_real:
        check_name(model.model)
        terminal.say(f"{model.model} is scripted and needs no server.")
        return
    limits = replace(limits, retries=_RETRIES) if context.params["retries"] is None else limits
    asyncio.run(examine(model, limits, terminal.say, terminal.warn))
