"""A command-line agent that gets its tools over MCP. It uses OPENAI_BASE_URL, OPENAI_API_KEY and MODEL.

episem run --agent-command 'python examples/mcp_agent.py {mcp_config} {prompt_file}' --plan quick --limit 6
"""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

MAX_TURNS = 15


async def ask_the_model(http: httpx2.AsyncClient, messages: list[Any], tools: list[Any]) -> Any:
    reply = await http.post(
        os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1") + "/chat/completions",
        headers={"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"},
        json={"model": os.environ.get("MODEL", "gpt-5.4-mini"), "messages": messages, "tools": tools},
    )
    choice = reply.raise_for_status().json()["choices"][0]
    if choice["finish_reason"] not in ("stop", "tool_calls"):
        # Half an answer must not pass for a decision, so the agent exits with an error.
        sys.exit(f"The model's reply ended with {choice['finish_reason']!r}.")
    return choice["message"]


async def run_call(client: Client, call: Any) -> dict[str, str]:
    result = await client.call_tool(call["function"]["name"], json.loads(call["function"]["arguments"]))
    text = "".join(part.text for part in result.content if isinstance(part, types.TextContent))
    return {"role": "tool", "tool_call_id": call["id"], "content": text}


async def main(config: Path, prompt: Path) -> None:
    (server,) = json.loads(config.read_text())["mcpServers"].values()
    system, _, request = prompt.read_text(encoding="utf-8").strip().rpartition("\n\n")
    messages = [{"role": "system", "content": system}, {"role": "user", "content": request}]
    async with (
        httpx2.AsyncClient(timeout=600) as to_model,
        httpx2.AsyncClient(headers=server["headers"], trust_env=False) as to_tools,
        Client(streamable_http_client(server["url"], http_client=to_tools)) as client,
    ):
        functions = [
            {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
            for tool in (await client.list_tools()).tools
        ]
        tools = [{"type": "function", "function": function} for function in functions]
        for _ in range(MAX_TURNS):
            message = await ask_the_model(to_model, messages, tools)
            if not message.get("tool_calls"):
                print(message["content"] or "")
                return
            messages += [message, *await asyncio.gather(*(run_call(client, call) for call in message["tool_calls"]))]


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), Path(sys.argv[2])))
