"""The tool `execute_code`, which the sidecar runs itself."""

from __future__ import annotations

from typing import Any

from sidecall._tools.sandbox import Sandbox, sandbox_to_wire
from sidecall._tools.spec import ToolSpec


def execute_code(language: str, code: str, filename: str | None = None) -> dict[str, Any]:
    """Run a program in a working folder, and get its exit code and all that it prints.

    Args:
        language: python, bash or sh.
        code: The whole program. Only its files last until the next call.
        filename: A name to save it under, in the working folder.
    """
    raise RuntimeError("This function only describes the tool. An executor's sidecar runs it.")


class CodeTool(ToolSpec):
    """The spec of `execute_code`. It targets no framework, so no model is offered it by default."""

    def __init__(self, work_dir: str, sandbox: Sandbox | None, timeout: float | None) -> None:
        super().__init__(
            execute_code, isolate=False, targets=(), timeout=timeout, output_schema=False
        )
        vars(self)["sandbox"] = sandbox
        self._work_dir = work_dir
        self._identity = self.name, work_dir, sandbox

    def _declaration(self) -> dict[str, Any]:
        declaration = super()._declaration() | {"code": {"workDir": self._work_dir}}
        if self.sandbox is not None:
            declaration["sandbox"] = sandbox_to_wire(self.sandbox)
        return declaration

    def _definition(self) -> dict[str, str]:
        """Empty, as the sidecar makes this tool's definition from its folder and its sandbox."""
        return {}
