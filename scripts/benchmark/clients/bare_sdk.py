"""The requests alone, through `chat.completions.create` with the SDK's own transport and limits."""

import asyncio
from typing import Any

import openai

from scripts.benchmark.clients.replay import Job, Message, job_from_arguments, play_all


async def main(job: Job) -> None:
    async with openai.AsyncOpenAI(base_url=job.url, api_key="unused") as client:

        async def complete(body: dict[str, Any]) -> Message:
            completion = await client.chat.completions.create(**body)
            message: Message = completion.choices[0].message.to_dict()
            return message

        print(await play_all(job, complete))


if __name__ == "__main__":
    asyncio.run(main(job_from_arguments()))
