"""Sends requests through the openai package, with retries of our own."""

import json
from collections.abc import Callable
from typing import Any

import httpx2
import openai
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from episem.agents.base import EpisodeFaultError, StopRunError
from episem.endpoint.connection import Connection
from episem_tasks import jsontext
from episem_tasks.episode import Fault


class Client:
    def __init__(
        self,
        connection: Connection,
        notice: Callable[[str], None],
        adaptations: tuple[str, ...],
        record: Callable[[tuple[str, ...]], None],
    ) -> None:
        self.connection = connection
        self._sdk = openai.AsyncOpenAI(
            api_key=connection.key or "none",
            base_url=connection.endpoint.base_url,
            max_retries=0,
            timeout=connection.timeout,
        )

    async def post(self, body: dict[str, Any]) -> tuple[Any, int]:
        requests = 0
        try:
            async for attempt in AsyncRetrying(
                retry=retry_if_exception_type((openai.InternalServerError, openai.RateLimitError)),
                stop=stop_after_attempt(self.connection.retries + 1),
                wait=wait_random_exponential(0.25, 8),
                reraise=True,
            ):
                with attempt:
                    requests += 1
                    content = json.dumps(self.connection.endpoint.parameters(()) | body).encode()
                    response = await self._sdk.post("/chat/completions", content=content, cast_to=httpx2.Response)
        except openai.APIConnectionError as error:
            raise StopRunError(
                f"Cannot reach {self.connection.endpoint.base_url}. Start the server, or check --base-url.",
                Fault(reason="server unreachable", requests=requests),
                wrong_setup=True,
            ) from error
        except openai.APIError as error:
            raise EpisodeFaultError(Fault(reason="server error", requests=requests)) from error
        return jsontext.parse(response.content), requests

    async def close(self) -> None:
        await self._sdk.close()
