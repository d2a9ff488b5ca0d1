"""An agent that is a Python function, and the task that it is handed."""

import asyncio
from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any

from episem.agents.external.gateway import Gateway
from episem.agents.external.supervision import AgentFailedError, ExternalAgent
from episem.core.budget import Context
from episem.core.user_code import Function, UserCode, UserCodeError
from episem_tasks.errors import shorten

_CALLS_AFTER_THE_END = 20


class TaskEndedError(Exception):
    """Breaks the loop of an agent that goes on calling tools long after its episode."""


class Task:
    """One episode. For an `async def` agent, its tools and methods are to be awaited."""

    def __init__(self, gateway: Gateway, *, awaited: bool) -> None:
        self.system = gateway.brief.system
        self.request = gateway.brief.request
        self.schemas: list[dict[str, Any]] = deepcopy(gateway.brief.tools)
        """The tools in OpenAI's form."""
        self._gateway = gateway
        self._loop = asyncio.get_running_loop()
        self._awaited = awaited
        self._late_calls = 0
        self.tools = [self._as_function(schema["function"]) for schema in self.schemas]
        """The tools as typed functions with docstrings. Each returns its reply as JSON text."""

    @property
    def ended(self) -> bool:
        return self._gateway.over.is_set()

    def call(self, name: str, arguments: Any = None) -> Any:
        """Calls a tool by name, with its arguments as a dict or as JSON text."""
        return self._send(self._gateway.call, name, arguments)

    def call_together(self, calls: Iterable[tuple[str, Any]]) -> Any:
        """Makes the calls of one model turn, and gives a reply for each."""
        return self._send(self._gateway.call_together, [(name, arguments) for name, arguments in calls])

    def _send(self, method: Callable[..., Any], *arguments: Any) -> Any:
        self._late_calls += self.ended
        if self._loop.is_closed():
            raise TaskEndedError("The task has ended.")
        if self._late_calls > _CALLS_AFTER_THE_END:
            self._gateway.note_failure(f"it made over {_CALLS_AFTER_THE_END} calls after the end")
            raise TaskEndedError("The task has ended.")
        if not self._awaited:
            return asyncio.run_coroutine_threadsafe(method(*arguments), self._loop).result()

        async def sent() -> Any:
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(method(*arguments), self._loop))

        return sent()

    def _as_function(self, schema: dict[str, Any]) -> Callable[..., Any]:
        name = schema["name"]
        signature = self._gateway.signatures[name]

        def tool(*values: Any, **named: Any) -> Any:
            return self.call(name, signature.bind_partial(*values).arguments | named)

        async def async_tool(*values: Any, **named: Any) -> Any:
            return await tool(*values, **named)

        function: Any = async_tool if self._awaited else tool
        function.__name__ = function.__qualname__ = name
        function.__doc__ = schema["description"]
        function.__signature__ = signature
        function.__annotations__ = {key: each.annotation for key, each in signature.parameters.items()} | {
            "return": str
        }
        return function  # type: ignore[no-any-return]


class FunctionAgent(ExternalAgent):
    def __init__(self, given: str | Function, context: Context) -> None:
        super().__init__(context)
        self._code = UserCode(given, "agent")

    async def work(self, gateway: Gateway) -> str:
        try:
            answer = await self._code.call(Task(gateway, awaited=self._code.is_async))
        except UserCodeError as error:
            raise AgentFailedError(str(error)) from None
        if answer is None or isinstance(answer, str):
            return answer or ""
        # A framework's own result object is harmless once the decision has been made.
        if isinstance(answer, BaseException) or not gateway.has_decided:
            raise AgentFailedError(f"it returned {shorten(repr(answer), 500)}, and an answer must be text")
        return str(answer)

    async def close(self) -> None:
        self._code.close()
