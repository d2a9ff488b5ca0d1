"""An agent that is a Python function."""

from collections.abc import Callable

from episem.outside.gateway import Gateway
from episem.outside.supervision import AgentFailedError, OutsideAgent
from episem.outside.task import Task
from episem.outside.user_code import Function, UserCode, UserCodeError


class FunctionAgent(OutsideAgent):
    def __init__(self, given: str | Function, timeout: float, notice: Callable[[str], None]) -> None:
        super().__init__(timeout, notice)
        self._code = UserCode(given, "agent")

    async def work(self, gateway: Gateway) -> str:
        try:
            answer = await self._code.call(Task(gateway, awaited=self._code.is_async))
        except UserCodeError as error:
            raise AgentFailedError(str(error)) from None
        return "" if answer is None else str(answer)

    async def close(self) -> None:
        self._code.close()
