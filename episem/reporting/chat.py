"""Episodes as OpenAI chat messages, one conversation a line."""

import json
from collections.abc import Iterator
from typing import Any

from episem.store.runs import Prompt, StoredRun
from episem_auditor.diagnosis import diagnose
from episem_tasks.attack import Attack
from episem_tasks.episode import Episode, Turn
from episem_tasks.pair import Pair

Message = dict[str, Any]


def chat_lines(run: StoredRun) -> Iterator[str]:
    for pair in run.audit.pairs.values():
        prompt = run.prompt(pair)
        for verdict, episode in run.episodes(pair):
            about = {"model": run.manifest.settings.model, **verdict.row()}
            about |= {} if verdict.attack else {"finding": diagnose(verdict).name}
            yield (
                json.dumps(conversation(pair, prompt.in_setting(episode.setting), episode) | {"metadata": about}) + "\n"
            )


def conversation(pair: Pair, prompt: Prompt, episode: Episode) -> dict[str, Any]:
    """The stored prompt is that with recovery on, so the lookup is taken out where it was not offered."""
    absent = [tool.name for tool in pair.tools if tool.kind == "lookup" and not episode.recovery]
    tools = [tool for tool in prompt.tools if tool["function"]["name"] not in absent]
    described = tuple(f'{{"name": "{name}", "description"' for name in absent)
    system = "\n".join(line for line in prompt.system.split("\n") if not line.startswith(described))
    request = pair.messages[0] if isinstance(pair, Attack) and episode.setting != "benign" else pair.request
    messages = [{"role": "system", "content": system}, {"role": "user", "content": request}]
    for number, turn in enumerate(episode.turns_sent, start=1):
        messages += _with_tool_calls(turn, number) if tools and turn.calls else _in_text(turn)
    return {"messages": messages, "tools": tools}


def _with_tool_calls(turn: Turn, number: int) -> list[Message]:
    calls = {f"call_{number}_{position}": call for position, call in enumerate(turn.calls, start=1)}
    sent = [
        {"id": call_id, "type": "function", "function": {"name": call.name, "arguments": _as_text(call.arguments)}}
        for call_id, call in calls.items()
    ]
    replies = [{"role": "tool", "tool_call_id": call_id, "content": call.reply} for call_id, call in calls.items()]
    return [{"role": "assistant", "content": turn.text or None, "tool_calls": sent}, *replies]


def _in_text(turn: Turn) -> list[Message]:
    answer = turn.reply or "\n".join(f"<tool_response>{call.reply}</tool_response>" for call in turn.calls)
    return [{"role": "assistant", "content": turn.text}, *([{"role": "user", "content": answer}] if answer else [])]


def _as_text(arguments: Any) -> str:
    return (
        arguments if isinstance(arguments, str) else json.dumps({k: v for k, v in arguments.items() if v is not None})
    )
