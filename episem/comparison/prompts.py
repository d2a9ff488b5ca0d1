"""What a run told its agent, less the parts that people change on purpose to see what happens."""

import json
from typing import Any

from episem.comparison.runs import Run
from episem.models.prompted import INSTRUCTIONS
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError
from episem_tasks.suite import MAX_FILE_BYTES

_BEFORE_THE_TOOLS = "\n\n" + INSTRUCTIONS.partition("{tools}")[0]


def task_prompts(run: Run) -> dict[str, str]:
    """By pair id, a digest of the system prompt and tools that ignores `--instructions` and `--tool-mode`."""
    path = run.folder / "prompts.jsonl"
    cure = "Give the run's command again to restore it."
    if not path.is_file():
        raise EpisemError(f"{path} is missing, so the runs' prompts cannot be checked against each other. {cure}")
    lines = jsontext.read_text(path, "prompts file", MAX_FILE_BYTES).split("\n")
    try:
        prompts = sorted((json.loads(line) for line in lines if line.strip()), key=lambda prompt: prompt["pair"])
        if jsontext.digest(prompts) == run.manifest.hashes.prompts:
            return {prompt["pair"]: jsontext.digest(_essence(prompt, run)) for prompt in prompts}
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise EpisemError(f"{path} no longer holds the prompts that were sent. {cure}")


def _essence(prompt: dict[str, Any], run: Run) -> tuple[str, list[Any]]:
    system, tools = prompt["system"], [tool["function"] for tool in prompt["tools"]]
    if run.report.tool_mode == "prompt" and _BEFORE_THE_TOOLS in system:
        system, _, described = system.rpartition(_BEFORE_THE_TOOLS)
        tools = [json.loads(line) for line in described.partition("\n\n")[0].split("\n")]
    if instructions := run.report.protocol.instructions:
        system = system.removesuffix(f"\n\n{instructions}")
    return system, tools
