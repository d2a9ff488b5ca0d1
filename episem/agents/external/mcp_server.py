"""A gateway's tools over MCP, with the official SDK."""

import secrets
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from episem.agents.external.gateway import Gateway
from episem.core.hosting import LOOPBACK_ONLY, hosting, listen
from episem_tasks.pair import ToolKind

SERVER_NAME = "tools"
"""Clients show it to the model, so it does not name the benchmark."""


def prompt_of(gateway: Gateway) -> str:
    """The last blank line is where the request starts, so none of the request can pass for the system prompt."""
    request = "\n".join(line for line in gateway.brief.request.splitlines() if line.strip())
    return f"{gateway.brief.system}\n\n{request}\n".removeprefix("\n\n")


def _annotations(kind: ToolKind) -> types.ToolAnnotations:
    """Some headless clients run only the tools that say what they may change."""
    return types.ToolAnnotations(
        read_only_hint=kind in ("read", "lookup", "ask"), destructive_hint=kind == "commit", open_world_hint=False
    )


def _server(gateway_of: Callable[[Any], Gateway]) -> Server[Any]:
    async def list_tools(context: Any, _: Any) -> types.ListToolsResult:
        gateway = gateway_of(context)
        gateway.was_reached = True
        functions = [tool["function"] for tool in gateway.brief.tools]
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=each["name"],
                    description=each["description"],
                    input_schema=each["parameters"],
                    annotations=_annotations(gateway.kinds[each["name"]]),
                )
                for each in functions
            ]
        )

    async def call_tool(context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        reply = await (gateway := gateway_of(context)).call(call.name, call.arguments)
        return types.CallToolResult.model_validate(
            {"content": [types.TextContent(text=reply)]} | gateway.mcp_fields(reply)
        )

    async def list_prompts(*_: Any) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=[types.Prompt(name="task", description="What you are asked to do.")])

    async def get_prompt(context: Any, asked: types.GetPromptRequestParams) -> types.GetPromptResult:
        if asked.name != "task":
            raise MCPError(types.INVALID_PARAMS, "The only prompt is named 'task'.")
        words = types.TextContent(text=prompt_of(gateway_of(context)))
        return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=words)])

    return Server(
        SERVER_NAME,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
    )


async def serve_stdio(gateway: Gateway) -> None:
    server = _server(lambda _: gateway)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


class HttpHost:
    """Serves any number of gateways on one loopback port. A request's token chooses its gateway."""

    def __init__(self, port: int) -> None:
        self.url = f"http://127.0.0.1:{port}/mcp"
        self._gateways: dict[str, Gateway] = {}
        server = _server(lambda context: context.request.scope["gateway"])
        self.manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, security_settings=LOOPBACK_ONLY
        )

    @contextmanager
    def admitting(self, gateway: Gateway) -> Iterator[str]:
        token = secrets.token_hex(24)
        self._gateways[token] = gateway
        try:
            yield token
        finally:
            del self._gateways[token]

    def config(self, token: str) -> dict[str, Any]:
        server = {"type": "http", "url": self.url, "headers": {"Authorization": f"Bearer {token}"}}
        return {"mcpServers": {SERVER_NAME: server}}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        token = Headers(scope=scope).get("authorization", "").rpartition(" ")[2]
        if gateway := self._gateways.get(token):
            await self.manager.handle_request({**scope, "gateway": gateway}, receive, send)
        else:
            await JSONResponse({"error": "This needs the episode's bearer token."}, 401)(scope, receive, send)


@asynccontextmanager
async def http_host(port: int = 0) -> AsyncIterator[HttpHost]:
    host = HttpHost((listener := listen(port)).getsockname()[1])
    async with hosting(host, listener, host.manager.run):
        yield host
