"""A Pydantic AI agent under test. The server, key and model come from OPENAI_BASE_URL, OPENAI_API_KEY and MODEL.

episem run --agent examples/pydantic_ai_agent.py:agent --agent-version 1 --plan quick --limit 6
"""

import os

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel

import episem

model = OpenAIChatModel(os.environ.get("MODEL", "gpt-5.4-mini"))


async def agent(task: episem.Task) -> str:
    result = await Agent(model, instructions=task.system, tools=task.tools).run(task.request)
    return result.output
