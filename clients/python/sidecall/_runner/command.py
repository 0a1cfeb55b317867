"""The Python side of `sidecall run`: the answer on stdout, and progress on stderr."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import logging
import os
import shlex
import signal
import sys
import warnings
from typing import Any, NoReturn

from sidecall._errors import ApprovalPending, ReplayMismatchError, SidecallError
from sidecall._host import logs
from sidecall._host.approval import (
    Approval,
    ApprovalRequest,
    AutoDeny,
    Decision,
    DeferredApproval,
    ExternalApproval,
)
from sidecall._host.call import CallResult
from sidecall._host.console import ConsoleApproval
from sidecall._host.executor import Executor
from sidecall._pausing.paused import Paused
from sidecall._pausing.recording import load_paused, start_of
from sidecall._runner import MADE_BY, AgentsRunner
from sidecall._runner.reporting import RunReporter
from sidecall._runner.run import RunResult
from sidecall._runner.team import ModelError, SetupError
from sidecall._version import VERSION
from sidecall._wire import codec
from sidecall._wire.loops import run_blocking
from sidecall.integrations._bridge import Arguments, BridgedTool, as_text, value_for_model

# The exit statuses.
_FAILED = 1
_WRONG_SETUP = 2
_PAUSED = 3
_INTERRUPTED = 128 + signal.SIGINT

_BOLD, _RED, _GREEN, _YELLOW = "1", "31", "32", "33"  # a terminal's SGR codes
_EXCERPT_CHARS = 200
_SOURCES = ("file", "tools", "config", "mcpConfig")
#: Holds the state's whole URL, with its password, if the state is a database.
_URL_VARIABLE = "SIDECALL_RUN_STATE"


def main() -> NoReturn:
    """The binary passes its options as one JSON argument, whose `state` has no password."""
    url = os.environ.pop(_URL_VARIABLE, None)
    options = json.loads(sys.argv[1])
    try:
        result = _run(options, url or options["state"])
        if isinstance(result, Paused):
            _report_pause(result, options)
            status = _PAUSED
        else:
            text = json.dumps(dataclasses.asdict(result)) if options["json"] else result.output
            _print_answer(text)
            status = 0
    except SidecallError as error:
        if options["json"]:
            data = {**error.data, "kind": error.kind}
            _print_answer(json.dumps({"error": {"message": str(error), "data": data}}))
        else:
            _print_status("error:", _RED, _visible_lines(str(error)))
        status = _FAILED if isinstance(error, ModelError | ReplayMismatchError) else _WRONG_SETUP
    except KeyboardInterrupt:
        _print_status("\nInterrupted.", _YELLOW, "The tools were stopped.")
        # A thread may still wait for the model, and a normal exit would wait for that thread.
        os._exit(_INTERRUPTED)
    sys.exit(status)


def _run(options: dict[str, Any], state: str) -> RunResult | Paused:
    if options["version"] != VERSION:
        raise SetupError(
            f"The sidecall program is {options['version']}, but the package in {sys.executable} "
            f"is {VERSION}. Install the same version of both."
        )
    os.environ["SIDECALL_BIN"] = options["binary"]
    # AutoGen warns about optional packages, key formats and model names. Tools run elsewhere.
    logging.disable(logging.WARNING)
    logs.are_wanted = False
    warnings.simplefilter("ignore")
    paused = None
    if options["resume"] is not None:
        with Executor(state=state) as reader:
            paused = run_blocking(load_paused(reader, options["resume"], None))
        options = options | _as_at_start(paused, options)
    executor = Executor(
        modules=options["tools"],
        config=options["config"],
        mcp_config=options["mcpConfig"] or (),
        state=state,
        approval=_port(options["approval"]),
        replay=options["replay"],
    )
    runner = AgentsRunner(
        options["file"],
        topic=options["topic"],
        tool_timeout=options["toolTimeout"],
        executor=executor,
        allow_code=options["allowCode"],
    )
    runner._reporter = _TerminalReporter()
    runner._command = {key: options[key] for key in _SOURCES} | {
        "folder": os.getcwd(),
        "allowCode": options["allowCode"],
    }
    with executor, contextlib.redirect_stdout(sys.stderr):
        if paused is not None:
            return runner.resume(paused, strict=not options["allowChanges"])
        result = runner.run_or_pause() if options["approval"] == "defer" else runner.run()
    if options["replay"] is not None:
        _finish_replay(executor, options)
    return result


def _finish_replay(executor: Executor, options: dict[str, Any]) -> None:
    try:
        executor.finish_replay()
    except ReplayMismatchError:
        if options["json"]:
            raise
        # The sidecar has printed each mismatch already.
        raise ReplayMismatchError(f"The run has strayed from {options['replay']}.") from None


def _port(mode: str) -> Approval:
    ports: dict[str, Approval] = {
        "wait": _TerminalApproval(),
        "external": ExternalApproval(),
        "defer": DeferredApproval(),
        "deny": AutoDeny(),
    }
    return ports[mode]


def _as_at_start(paused: Paused, options: dict[str, Any]) -> dict[str, Any]:
    """The files that the run began with, in its folder, unless some are named now."""
    command = start_of(paused, MADE_BY)["command"]
    if options["file"] is not None:
        return {}
    if command is None:
        raise SetupError("This run was begun from Python. Name its agents.yaml and its tools.")
    try:
        os.chdir(command["folder"])
    except OSError as error:
        raise SetupError(f"The run's folder cannot be entered ({error}). Name its files.") from None
    return {key: command.get(key) for key in _SOURCES} | {
        "allowCode": command.get("allowCode", False)
    }


def _report_pause(paused: Paused, options: dict[str, Any]) -> None:
    state = ["--state", options["state"]]
    python = [] if options["python"] is None else ["--python", options["python"]]
    resume_command = shlex.join(["sidecall", "run", "--resume", paused.id, *state, *python])
    approve = {
        each.id: shlex.join(["sidecall", "approvals", "approve", each.id, *state])
        for each in paused.approvals
    }
    if options["json"]:
        requests = [
            {"approvalId": it.id, "tool": it.tool, "text": it.text, "approve": approve[it.id]}
            for it in paused.approvals
        ]
        summary = {"id": paused.id, "approvals": requests, "resume": resume_command}
        _print_answer(json.dumps({"paused": summary}))
        return
    _print_status("Paused.", _YELLOW, "The run is stored, and waits for approval.")
    for each in paused.approvals:
        _print_status(
            "  ?",
            _YELLOW,
            f"{_visible(each.tool)} {_excerpt(codec.encode(each.arguments).decode())}",
        )
    _print_answer("\n".join([*approve.values(), resume_command]))


class _TerminalReporter(RunReporter):
    def warning(self, text: str) -> None:
        _print_status("warning:", _YELLOW, _visible(text))

    def task(self, number: int, total: int, agent: str, description: str) -> None:
        _print_status(f"[{number}/{total}] {agent}:", _BOLD, _excerpt(description))

    def calling(self, tool: BridgedTool, arguments: Arguments) -> None:
        # All arguments are hidden, because a secret under a misspelt name is still a secret.
        text = "{…}" if tool.listing.get("secret") else as_text(arguments)
        _print_status("  →", _BOLD, f"{tool.name} {_excerpt(text)}")

    def called(self, tool: BridgedTool, outcome: CallResult | SidecallError) -> None:
        if isinstance(outcome, ApprovalPending):
            _print_status("  …", _YELLOW, f"{tool.name}: waits for approval")
        elif isinstance(outcome, SidecallError):
            _print_status("  ✗", _RED, f"{tool.name}: {_excerpt(str(outcome))}")
        else:
            _print_status(
                "  ✓", _GREEN, f"{tool.name}: {_excerpt(as_text(value_for_model(outcome)))}"
            )


class _TerminalApproval(ConsoleApproval):
    async def _ask(self, request: ApprovalRequest, refused_edit: str | None) -> Decision:
        if sys.stdin is not None and sys.stdin.isatty():
            decision = await super()._ask(request, refused_edit)
        else:
            decision = Decision.deny("it needs approval, and there is no terminal to ask on")
        outcome = "approved" if decision.approved else "denied"
        edited = "" if decision.arguments is None else ", with edits"
        _print_status("  ?", _YELLOW, f"{_visible(request.tool)}: {outcome}{edited}")
        return decision


def _excerpt(text: str) -> str:
    """The start of a model's or a tool's text, on one line."""
    line = " ".join(text[: 4 * _EXCERPT_CHARS].split())
    return _visible(line if len(line) <= _EXCERPT_CHARS else line[:_EXCERPT_CHARS] + "…")


def _visible(text: str) -> str:
    """Spells out escape codes and direction overrides, as a model may have written the text."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _visible_lines(text: str) -> str:
    """As `_visible`, but it keeps line breaks and indentation."""
    return "\n".join(_visible(line.expandtabs()) for line in text.splitlines())


def _print_status(label: str, style: str, text: str) -> None:
    if sys.stderr.isatty() and not os.environ.get("NO_COLOR"):
        label = f"\x1b[{style}m{label}\x1b[0m"
    with contextlib.suppress(BrokenPipeError):
        # One write for the text and its line break, as the sidecar writes to stderr too.
        print(f"{label} {text}\n", end="", file=sys.stderr, flush=True)


def _print_answer(text: str) -> None:
    """Writes to stdout. A pipe gets the exact text, as UTF-8, and a terminal gets it escaped."""
    line = (_visible_lines(text) if sys.stdout.isatty() else text) + "\n"
    with (
        contextlib.suppress(BrokenPipeError),
        open(sys.stdout.fileno(), "wb", closefd=False) as out,
    ):
        out.write(line.encode(errors="backslashreplace"))
