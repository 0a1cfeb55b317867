"""One run of a tool, from the sidecar's request to the answer. Hosts and workers share it."""

from __future__ import annotations

import traceback
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from functools import partial
from types import FrameType
from typing import Any

from sidecall._tools import ag2_chat, introspect, results
from sidecall._tools.arguments import BadArguments
from sidecall._tools.attachment import Attachment
from sidecall._tools.context import ToolContext
from sidecall._tools.spec import ToolSpec
from sidecall._wire import codec

_INVALID_ARGUMENTS = 1002
_TOOL_FAILED = 1006
_CANCELLED = -32800
_METHOD_NOT_FOUND = -32601

_PLAIN = frozenset({str, int, float, bool, dict, list, type(None)})


class Execution:
    """Serves one `tools/execute` or `tools/validate`. Its methods give the frame to send."""

    __slots__ = ("_call", "_frame", "_id", "_spec", "context")

    def __init__(
        self,
        spec: ToolSpec,
        request: dict[str, Any],
        frame: bytes,
        extras: Mapping[str, Any] | None,
        attachment: Attachment,
        send: Callable[[bytes], object],
    ) -> None:
        self._spec = spec
        self._id = request["id"]
        self._call = call = request["params"]
        self._frame = frame
        progress = (
            partial(_send_progress, send, call["invocationId"]) if call.get("progress") else None
        )
        self.context = ToolContext(
            call_id=call.get("callId"),
            context=call.get("context"),
            extras=extras,
            on_progress=progress,
            idempotency_key=call.get("idempotencyKey") or call["invocationId"],
        )
        self.context._attachment = attachment

    def validate(self) -> bytes:
        signature = self._spec._signature
        arguments = signature.arguments_of(self._call, self._frame)
        try:
            if self._call.get("convert"):
                return self._settled_frame(arguments)
            signature.check(arguments)
        except BadArguments as refusal:
            return codec.result_frame(self._id, {"issues": refusal.issues})
        return codec.result_frame(self._id, {"issues": []})

    def start(self) -> Any:
        """Calls the function. Its value must be passed through `finish` if it `is_pending`."""
        if self._call.get("settled") is not None:
            return _drained(self._call_settled())
        return _drained(self._spec._signature.call(self._call, self._frame, self.context))

    def succeeded(self, value: Any) -> bytes:
        attachment = self.context._attachment
        try:
            if type(value) not in _PLAIN:
                value = ag2_chat.take_handoff(value, attachment)
            return results.frame(self._id, value, attachment.on_the_wire(attachment.returned))
        except codec.NotJsonError as error:
            message = f"it ran, but its result cannot become JSON: {error}"
            return codec.error_frame(self._id, _TOOL_FAILED, message, {"type": "TypeError"})

    def _settled_frame(self, arguments: dict[str, Any]) -> bytes:
        from sidecall._tools import settling  # a program without guards never needs it

        settled = settling.settle(self._spec._signature, arguments)
        frame = b'{"jsonrpc":"2.0","id":%b,"result":{"issues":[],"arguments":%b}}\n'
        return frame % (codec.encode(self._id), settled)

    def _call_settled(self) -> Any:
        from sidecall._tools import settling

        signature = self._spec._signature
        arguments = signature.arguments_of(self._call, self._frame)
        settled = codec.decode_as_decimals(self._frame)["params"]["settled"]
        return settling.call(signature, arguments, settled, self.context)


def _send_progress(send: Callable[[bytes], object], token: str, value: Any) -> None:
    send(codec.notification_frame("$/progress", {"token": token, "value": results.as_json(value)}))


def is_pending(value: Any) -> bool:
    """Whether the value must be awaited.

    A sync wrapper of an async function returns such values.
    """
    return type(value) not in _PLAIN and isinstance(value, Awaitable | AsyncGenerator)


async def finish(value: Any) -> Any:
    while is_pending(value):
        value = await value if isinstance(value, Awaitable) else [item async for item in value]
    return _drained(value)


def _drained(value: Any) -> Any:
    is_iterator = type(value) not in _PLAIN and isinstance(value, Iterator)
    return results.drain(value) if is_iterator else value


def failure_frame(request_id: Any, error: BaseException) -> bytes:
    if isinstance(error, BadArguments):
        return codec.error_frame(
            request_id, _INVALID_ARGUMENTS, str(error), {"issues": error.issues}
        )
    frames = error.__traceback__
    while frames and _is_sidecall_frame(frames.tb_frame):
        frames = frames.tb_next
    trace = "".join(traceback.format_exception(type(error), error, frames))
    data = {"type": type(error).__name__, "traceback": codec.sendable(trace)}
    return codec.error_frame(request_id, _TOOL_FAILED, text_of(error), data)


def _is_sidecall_frame(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("sidecall._")


def cancelled_frame(request_id: Any) -> bytes:
    return codec.error_frame(request_id, _CANCELLED, "cancelled")


def unknown_method_frame(request: dict[str, Any]) -> bytes:
    return codec.error_frame(request["id"], _METHOD_NOT_FOUND, f"no method {request['method']}")


def text_of(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"it called sys.exit({error.code!r})"
    # A group's own text names no cause.
    if introspect.has_base(type(error), "builtins", "BaseExceptionGroup"):
        return "; ".join(map(text_of, getattr(error, "exceptions", ())))
    try:
        return str(error) or type(error).__name__
    except Exception:
        return type(error).__name__
