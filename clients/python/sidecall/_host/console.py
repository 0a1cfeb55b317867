"""Approval at the terminal, or in a notebook."""

from __future__ import annotations

import inspect
import io
import os
import select
import sys
import termios
import threading
from typing import Any

from sidecall._host.approval import ApprovalRequest, Decision
from sidecall._host.threads import call_off_loop
from sidecall._wire import codec

_LOOK_SECONDS = 0.1
_one_question = threading.Lock()


class ConsoleApproval:
    """Shows each request, one at a time, and reads yes, no or edit. End of input denies."""

    async def request(self, request: ApprovalRequest) -> Decision:
        return await self._ask(request, None)

    async def _ask(self, request: ApprovalRequest, refused_edit: str | None) -> Decision:
        closed = threading.Event()
        try:
            decision: Decision = await call_off_loop(_converse, request, refused_edit, closed)
        finally:
            closed.set()
        return decision


def _converse(request: ApprovalRequest, refused: str | None, closed: threading.Event) -> Decision:
    with _one_question:
        try:
            if not closed.is_set():
                _show(request, refused)
                return _decide(request, closed)
        except (EOFError, OSError):
            _say("\nThe request has closed." if closed.is_set() else "\nNo input: denied.")
        return Decision.deny("nobody answered at the console")


def _show(request: ApprovalRequest, refused_edit: str | None) -> None:
    if refused_edit:
        _say(f"The edit was refused: {_ascii(refused_edit)}")
    _say("\n" + (request.text or _without_text(request)))


def _without_text(request: ApprovalRequest) -> str:
    """For a request that a program has made itself. The sidecar's have their `text`."""
    lines = [f"Approve {request.tool}?", *([f"  ({request.reason})"] if request.reason else [])]
    lines += [f"  {key} = {codec.encode(each).decode()}" for key, each in request.arguments.items()]
    return "\n".join(map(_ascii, lines))


def _decide(request: ApprovalRequest, closed: threading.Event) -> Decision:
    while True:
        word, _, reason = _read("[y]es, [n]o [reason], [e]dit: ", closed).partition(" ")
        word = word.lower()
        if word in ("y", "yes") and not reason:
            return Decision.approve()
        if word in ("n", "no", ""):
            return Decision.deny(reason.strip() or None)
        if word in ("e", "edit") and (changes := _read_changes(closed)) is not None:
            return Decision.approve(request.arguments | changes)


def _read_changes(closed: threading.Event) -> dict[str, Any] | None:
    try:
        changes = codec.decode_keeping_digits(
            _read("The arguments to change, as a JSON object: ", closed)
        )
    except ValueError as error:
        _say(f"That is not JSON: {error}")
        return None
    if not isinstance(changes, dict):
        _say('That is not an object, such as {"amount": 5}.')
        return None
    return changes


def _read(prompt: str, closed: threading.Event) -> str:
    """Gives up once the request has closed, so that it does not take the next one's answer."""
    stdin = sys.stdin
    if stdin is None:
        raise EOFError
    if not inspect.isbuiltin(input) or not isinstance(stdin, io.TextIOWrapper):
        return input(prompt).strip()  # a notebook or an IDE has its own way to ask
    if stdin.isatty():
        # A yes that was typed for an earlier question must not answer this one.
        termios.tcflush(stdin, termios.TCIFLUSH)
    print(prompt, end="", flush=True)
    line = "" if stdin.isatty() else _buffered_line(stdin)
    while not line.endswith("\n"):
        if closed.is_set():
            raise EOFError
        if select.select([stdin], [], [], _LOOK_SECONDS)[0]:
            if not (more := stdin.readline()):
                break
            line += more
    if not line:
        raise EOFError
    return line.strip()


def _buffered_line(stdin: io.TextIOWrapper) -> str:
    """Python reads a pipe ahead, and `select` cannot see what it holds."""
    blocking = os.get_blocking(stdin.fileno())
    os.set_blocking(stdin.fileno(), False)
    try:
        return stdin.readline()
    except BlockingIOError:
        return ""
    finally:
        os.set_blocking(stdin.fileno(), blocking)


def _say(line: str) -> None:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def _ascii(text: str) -> str:
    """A model may have written this, so all but printable ASCII is spelt out."""
    return "".join(each if " " <= each <= "~" else ascii(each)[1:-1] for each in text)
