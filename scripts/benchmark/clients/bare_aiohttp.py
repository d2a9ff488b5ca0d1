"""The requests alone, through aiohttp: about the least that Python can spend."""

import asyncio
from typing import Any

import aiohttp

from scripts.benchmark.clients.replay import Job, Message, job_from_arguments, play_all


async def main(job: Job) -> None:
    connector = aiohttp.TCPConnector(limit=job.concurrency)
    async with aiohttp.ClientSession(connector=connector, raise_for_status=True) as session:

        async def complete(body: dict[str, Any]) -> Message:
            async with session.post(f"{job.url}/chat/completions", json=body) as response:
                message: Message = (await response.json())["choices"][0]["message"]
            return message

        print(await play_all(job, complete))


if __name__ == "__main__":
    asyncio.run(main(job_from_arguments()))
