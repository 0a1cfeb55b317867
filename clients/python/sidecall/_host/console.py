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

#: How often a prompt checks whether its request is still open.
_POLL_SECONDS = 0.1
_console_lock = threading.Lock()


class ConsoleApproval:
    """An approval port that asks at the terminal, or in a notebook.

    It shows one request at a time, and reads yes, no or edit. If there is no input to read, the
    call is denied.
    """

    async def request(self, request: ApprovalRequest) -> Decision:
        return await self._ask(request, None)

    async def _ask(self, request: ApprovalRequest, refused_edit: str | None) -> Decision:
        closed = threading.Event()
        try:
            decision: Decision = await call_off_loop(
                _show_and_decide, request, refused_edit, closed
            )
        finally:
            closed.set()
        return decision


def _show_and_decide(
    request: ApprovalRequest, refused: str | None, closed: threading.Event
) -> Decision:
    with _console_lock:
        try:
            if not closed.is_set():
                _show(request, refused)
                return _decide(request, closed)
        except (EOFError, OSError):
            _print("\nThe request has closed." if closed.is_set() else "\nNo input: denied.")
        return Decision.deny("nobody answered at the console")


def _show(request: ApprovalRequest, refused_edit: str | None) -> None:
    if refused_edit:
        _print(f"The edit was refused: {_escaped(refused_edit)}")
    _print("\n" + (request.text or _fallback_text(request)))


def _fallback_text(request: ApprovalRequest) -> str:
    """For a request that a program has built itself. Those from the sidecar have a `text`."""
    lines = [f"Approve {request.tool}?"]
    if request.reason:
        lines.append(f"  ({request.reason})")
    lines += [f"  {key} = {codec.encode(each).decode()}" for key, each in request.arguments.items()]
    return "\n".join(map(_escaped, lines))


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
        text = _read("The arguments to change, as a JSON object: ", closed)
        changes = codec.decode_keeping_digits(text)
    except ValueError as error:
        _print(f"That is not JSON: {error}")
        return None
    if not isinstance(changes, dict):
        _print('That is not an object, such as {"amount": 5}.')
        return None
    return changes


def _read(prompt: str, closed: threading.Event) -> str:
    """Reads a line. It gives up once the request has closed, leaving the input for the next one."""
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
        if select.select([stdin], [], [], _POLL_SECONDS)[0]:
            if not (more := stdin.readline()):
                break
            line += more
    if not line:
        raise EOFError
    return line.strip()


def _buffered_line(stdin: io.TextIOWrapper) -> str:
    """A line that Python has already read ahead from a pipe, where `select` cannot see it."""
    blocking = os.get_blocking(stdin.fileno())
    os.set_blocking(stdin.fileno(), False)
    try:
        return stdin.readline()
    except BlockingIOError:
        return ""
    finally:
        os.set_blocking(stdin.fileno(), blocking)


def _print(line: str) -> None:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def _escaped(text: str) -> str:
    """A model may have written this, so all but printable ASCII is spelt out."""
    return "".join(each if " " <= each <= "~" else ascii(each)[1:-1] for each in text)
