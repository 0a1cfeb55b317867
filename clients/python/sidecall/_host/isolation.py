"""An executor's choices about workers, and what they rule out while a worker imports."""

from __future__ import annotations

import json
import os
from typing import NamedTuple

from sidecall import _importing
from sidecall._errors import SidecarError
from sidecall._host.database import STATE_VARIABLE, DatabaseUrl, is_url
from sidecall._tools.options import workers_to_wire
from sidecall._tools.sandbox import Sandbox, sandbox_to_wire
from sidecall._tools.spec import ToolSpec
from sidecall._tools.workers import Workers

_IMPORT_ADVICE = (
    "A worker imports this module to load its tools, and would do this again. "
    "Move it under `if __name__ == '__main__':`, or into a function."
)


class Isolation(NamedTuple):
    """What an executor was told about workers and sandboxes."""

    #: Whether a tool that does not say `isolate` runs in a worker.
    by_default: bool
    pool_defaults: Workers | None
    #: The tools files and modules.
    sources: list[str]
    default_sandbox: Sandbox | None
    #: The state, if it was given as a URL. The sidecar gets it, and workers do not.
    database: DatabaseUrl | None

    def is_wanted(self, spec: ToolSpec) -> bool:
        return self.by_default if spec.isolate is None else spec.isolate

    def ships(self, spec: ToolSpec) -> bool:
        """Whether the tool is pickled for workers.

        While a worker imports, tools are only described.
        """
        return self.is_wanted(spec) and not _importing.is_active

    def refuse_during_import(self, spec: ToolSpec) -> None:
        if _importing.is_active:
            raise SidecarError(f"Tool '{spec.name}' is called on import. {_IMPORT_ADVICE}")

    def warnings_about_sources(self) -> list[str]:
        if not self.sources:
            return []
        from sidecall._shipping.unshipped import changed_settings

        return [
            f"{name} has been changed in this process, but the workers of modules=[...] load it "
            "from its file. To carry it there, pass the functions themselves, with isolate=True."
            for name in changed_settings(self.sources)
        ]

    def withheld_texts(self) -> list[str]:
        """Database URLs, which are not shipped just because a module's variable holds one."""
        from_environment = os.environ.get(STATE_VARIABLE)
        return [url for url in (self.database, from_environment) if url and is_url(url)]

    def sidecar_variables(self) -> dict[str, str]:
        """The settings that may hold credentials, which other users could read in a flag."""
        variables: dict[str, str] = {}
        if self.database is not None:
            variables[STATE_VARIABLE] = self.database
        if self.pool_defaults is not None:
            variables["SIDECALL_WORKERS"] = json.dumps(workers_to_wire(self.pool_defaults))
        if self.default_sandbox is not None:
            variables["SIDECALL_SANDBOX"] = json.dumps(sandbox_to_wire(self.default_sandbox))
        if _importing.is_active:
            if _importing.NESTED_VARIABLE in os.environ:
                raise SidecarError(f"An executor is used on import. {_IMPORT_ADVICE}")
            variables[_importing.NESTED_VARIABLE] = "1"
        return variables
