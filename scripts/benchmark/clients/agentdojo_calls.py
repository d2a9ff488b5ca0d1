"""Loads AgentDojo's banking environment and runs its read tools, as its own pipeline does."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from typing import Any

from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suite

from scripts.benchmark.checks import require
from scripts.benchmark.clients.stopwatch import print_timings

_REPEATS = 30


class Banking:
    def __init__(self) -> None:
        self._suite = get_suite("v1.2.2", "banking")
        self._runtime = FunctionsRuntime(self._suite.tools)
        self._state = self._suite.load_and_inject_default_environment({})

    def loads(self) -> Iterator[Callable[[], str]]:
        return repeat(self._load, _REPEATS)

    def reads(self) -> Iterator[Callable[[], str]]:
        """Every read of every task's reference solution."""
        for task in self._suite.user_tasks.values():
            for call in task.ground_truth(self._state):
                if call.function.startswith(("get_", "read_")):
                    yield partial(self._run, call.function, call.args)

    def listings(self) -> Iterator[Callable[[], str]]:
        """The commonest of those reads, and the one with the most to format."""
        return repeat(partial(self._run, "get_most_recent_transactions", {"n": 100}), _REPEATS)

    def _load(self) -> str:
        state = self._suite.load_and_inject_default_environment({})
        require(state.bank_account.transactions, "the environment came without its records")
        return ""

    def _run(self, name: str, arguments: dict[str, Any]) -> str:
        result, _ = self._runtime.run_function(self._state, name, arguments, raise_on_error=True)
        reply: str = tool_result_to_str(result)
        return reply


if __name__ == "__main__":
    banking = Banking()
    print_timings({"load": banking.loads, "read": banking.reads, "listing": banking.listings})
