"""The process in which the sidecar runs Python tools. It loads the tools, and then serves calls."""

from __future__ import annotations

import faulthandler
import json
import os
import signal
import sys
from typing import NoReturn

from sidecall import _importing
from sidecall._worker import loading
from sidecall._worker.logs import Logs
from sidecall._worker.template import Template
from sidecall._worker.wire import Stop, Wire


def main() -> NoReturn:
    wire = Wire()
    faulthandler.enable()  # a segfault then leaves its Python stack in the `crashed` error
    if not os.environ.get("PYTHONBREAKPOINT"):
        sys.breakpointhook = _explain_breakpoint
    source = json.loads(sys.argv.pop(1))
    template = Template.if_asked(wire)
    logs = Logs(wire)
    signal.signal(signal.SIGTERM, _interrupt_loading)
    try:
        logs.subscribe_early()
        with _importing.active():
            specs = loading.load(source)
        # Imported late, so that a missing or broken pydantic is reported like any other failure.
        from sidecall._worker.serving import Server

        server = Server(wire, logs, template, specs)
    except BaseException as error:
        wire.fail(loading.explain(error, source))
    server.serve()


def _interrupt_loading(*_: object) -> NoReturn:
    raise Stop


def _explain_breakpoint(*_: object, **__: object) -> NoReturn:
    raise RuntimeError(
        "breakpoint() has no terminal in a worker. To debug this tool, call it as the plain "
        "function that it is, or run it with isolate=False. PYTHONBREAKPOINT can name a remote "
        "debugger."
    )
