"""An agent that is a Python function."""

from collections.abc import Callable

from episem.outside.gateway import Gateway
from episem.outside.supervision import AgentFailedError, OutsideAgent
from episem.outside.task import Task
from episem.outside.user_code import Function, UserCode, UserCodeError
from episem_tasks.errors import shorten


class FunctionAgent(OutsideAgent):
    def __init__(self, given: str | Function, timeout: float, notice: Callable[[str], None]) -> None:
        super().__init__(timeout, notice)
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
