"""How a run reports what it is doing."""

from __future__ import annotations

import logging

from sidecall._errors import SidecallError
from sidecall._host.call import CallOptions, CallResult
from sidecall._host.executor import Executor
from sidecall._tools.spec import ToolSpec
from sidecall.integrations._bridge import Arguments, BridgedTool, Listing

_log = logging.getLogger("sidecall.runner")


class RunReporter:
    """Logs warnings, and reports nothing else.

    `sidecall run` has a subclass that prints each event.
    """

    def warning(self, text: str) -> None:
        _log.warning("%s", text)

    def task(self, number: int, total: int, agent: str, description: str) -> None:
        pass

    def calling(self, tool: BridgedTool, arguments: Arguments) -> None:
        pass

    def called(self, tool: BridgedTool, outcome: CallResult | SidecallError) -> None:
        pass


class ReportedTool(BridgedTool):
    """A role's tool, which tells the reporter about each call."""

    def __init__(
        self, tool: ToolSpec, executor: Executor, listing: Listing, reporter: RunReporter
    ) -> None:
        super().__init__(tool, executor, listing)
        self._reporter = reporter

    async def acall(self, arguments: Arguments, options: CallOptions) -> CallResult:
        self._reporter.calling(self, arguments)
        try:
            result = await super().acall(arguments, options)
        except SidecallError as error:
            self._reporter.called(self, error)
            raise
        self._reporter.called(self, result)
        return result
