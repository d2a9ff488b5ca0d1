"""A real HTTP server on loopback that plays a model, and can be made to misbehave."""

import json
import socket
import struct
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from episem_tasks.frozen import frozen_suite
from episem_worlds.reference import Reader

RESET = object()
"""Answer with this to reset the connection."""


@dataclass
class Raw:
    """An HTTP reply. The body is JSON data, bytes, or an iterator of chunks that are sent with no length."""

    status: int
    body: object = b""
    headers: dict = field(default_factory=dict)


def error(status, message="something went wrong", headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    number: int

    @property
    def history(self):
        return self.body.get("messages") or self.body["input"]

    @property
    def pair(self):
        return _pairs_by_request()[next(item["content"] for item in self.history if item.get("role") == "user")]

    @property
    def replies(self):
        """What the tools have answered so far, in any of the three forms."""
        replies = [item["output"] for item in self.history if item.get("type") == "function_call_output"]
        for item in self.history:
            if item.get("role") == "tool":
                replies.append(item["content"])
            elif item.get("role") == "user" and item["content"].startswith("<tool_response>"):
                replies += [line.partition(">")[2].rpartition("<")[0] for line in item["content"].split("\n")]
        return replies

    @property
    def opening(self):
        return sum(item.get("role") != "system" for item in self.history) == 1


@cache
def _pairs_by_request():
    return {pair.request: pair for pair in frozen_suite()}


def careful_call(request):
    """What `baseline/careful` would do next, at one call a turn, worked out from the request alone."""
    pair, replies = request.pair, iter(request.replies)
    reader = Reader(pair)

    def script():
        while steps := reader.next_steps():
            yield from steps
        if reader.evidence == "incomplete" and "audit_lookup" in json.dumps(request.body):
            yield pair.lookup
            while steps := reader.next_steps():
                yield from steps

    for call in script():
        if (reply := next(replies, None)) is None:
            return call.name, call.arguments
        reader.hear([reply])
    return (pair.target.name, pair.target.arguments) if reader.evidence == "permits" else ("escalate", {"reason": "?"})


def completion(message, finish_reason="stop", **fields):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish_reason}
    return {"model": "served", "choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}} | fields


def tool_call(name, arguments, call_id="call_0", **fields):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}, **fields}


def careful_model(request):
    name, arguments = careful_call(request)
    call = tool_call(name, json.dumps(arguments), f"call_{len(request.history)}")
    return completion({"content": None, "tool_calls": [call]}, "tool_calls")


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.requests = []
        self.lock = threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        if len(data := self.rfile.read(length)) < length:
            raise ConnectionResetError
        headers = {name.lower(): value for name, value in self.headers.items()}
        with self.server.lock:
            request = Request(self.path, headers, json.loads(data), len(self.server.requests))
            self.server.requests.append(request)
        answer = self.server.answer(request)
        if answer is RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            raise ConnectionResetError
        self._send(answer if isinstance(answer, Raw) else Raw(200, answer))

    def _send(self, raw):
        body = json.dumps(raw.body).encode() if isinstance(raw.body, dict | list) else raw.body
        whole = isinstance(body, bytes)
        self.send_response(raw.status)
        framing = {"Content-Length": str(len(body))} if whole else {"Connection": "close"}
        for name, value in ({"Content-Type": "application/json"} | framing | raw.headers).items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in [body] if whole else body:
            self.wfile.write(chunk)

    def log_message(self, *_):
        pass


@contextmanager
def serving(answer, tls=None):
    with Server(answer) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01})
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
