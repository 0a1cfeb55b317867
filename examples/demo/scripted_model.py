"""A scripted stand-in for a language model: OpenAI's chat API on loopback, with no model behind it.

Frameworks reach it through their own OpenAI clients. The demo and the tests both use it.
"""

from __future__ import annotations

import itertools
import json
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Request = dict[str, Any]


@dataclass
class Call:
    """A tool call for the model to make. Arguments that are text are sent as they are."""

    name: str
    arguments: dict[str, Any] | str = "{}"
    id: str | None = None
    #: Text that the model writes beside the call.
    remark: str | None = None


@dataclass
class Refusal:
    """An HTTP error, such as a provider gives for a bad key."""

    status: int
    message: str


Reply = str | Call | list[Call] | Refusal
Turn = Reply | Callable[[Request], Reply]


def repeat_result(request: Request) -> str:
    """A turn that says what the last message said."""
    return str(request["messages"][-1]["content"])


class ScriptedModel:
    """Answers each request with the next of `turns`, and with `otherwise` when none is left."""

    def __init__(self, *turns: Turn, otherwise: Turn = "Done.") -> None:
        self.turns = list(turns)
        self.otherwise = otherwise
        self.requests: list[Request] = []
        self._ids = itertools.count(1)
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self) -> ScriptedModel:
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point an OpenAI client here."""
        return {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": "sk-scripted"}

    def answer(self, request: Request) -> tuple[int, dict[str, Any]]:
        self.requests.append(request)
        turn = self.turns.pop(0) if self.turns else self.otherwise
        reply = turn(request) if callable(turn) else turn
        if isinstance(reply, Refusal):
            return reply.status, {"error": {"message": reply.message}}
        message: dict[str, Any] = {"role": "assistant", "content": reply}
        if not isinstance(reply, str):
            calls = [reply] if isinstance(reply, Call) else reply
            message["content"] = calls[0].remark
            message["tool_calls"] = [self._tool_call(call) for call in calls]
        finish = "stop" if isinstance(reply, str) else "tool_calls"
        return 200, {
            "id": f"scripted-{len(self.requests)}",
            "object": "chat.completion",
            "created": 0,
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
        }

    def _tool_call(self, call: Call) -> dict[str, Any]:
        text = call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)
        function = {"name": call.name, "arguments": text}
        return {
            "id": call.id or f"call_{next(self._ids)}",
            "type": "function",
            "function": function,
        }


def _events(answer: dict[str, Any]) -> str:
    """An answer as server-sent events, with its text in two pieces."""
    [choice] = answer["choices"]
    text, calls = choice["message"]["content"] or "", choice["message"].get("tool_calls", [])
    deltas: list[dict[str, Any]] = [{"content": piece} for piece in (text[:2], text[2:]) if piece]
    deltas += [{"tool_calls": [{"index": index, **call}]} for index, call in enumerate(calls)]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]})
    chunks = [answer | {"object": "chat.completion.chunk", "choices": [each]} for each in choices]
    return "".join(f"data: {each}\n\n" for each in [*map(json.dumps, chunks), "[DONE]"])


class _Server(ThreadingHTTPServer):
    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, answer = self.server.model.answer(request)
        is_stream = status == 200 and request.get("stream")
        body = (_events(answer) if is_stream else json.dumps(answer)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.send_header("Content-Length", str(len(body)))
        with suppress(ConnectionError):  # the client was cancelled
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Keep quiet."""
