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

_GUARD_THE_IMPORT = (
    "A worker imports this module to load its tools, and would do this again. "
    "Move it under `if __name__ == '__main__':`, or into a function."
)


class Isolation(NamedTuple):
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
        """An import in a worker ships nothing. It can still have its tools described."""
        return self.is_wanted(spec) and not _importing.is_active

    def refuse_during_import(self, spec: ToolSpec) -> None:
        if _importing.is_active:
            raise SidecarError(f"Tool '{spec.name}' is called on import. {_GUARD_THE_IMPORT}")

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
        """What is not shipped merely because a variable in the user's modules holds it."""
        from_environment = os.environ.get(STATE_VARIABLE)
        return [url for url in (self.database, from_environment) if url and is_url(url)]

    def sidecar_variables(self) -> dict[str, str]:
        """A URL and the workers' settings may hold a credential, so they are no flags."""
        variables: dict[str, str] = {}
        if self.database is not None:
            variables[STATE_VARIABLE] = self.database
        if self.pool_defaults is not None:
            variables["SIDECALL_WORKERS"] = json.dumps(workers_to_wire(self.pool_defaults))
        if self.default_sandbox is not None:
            variables["SIDECALL_SANDBOX"] = json.dumps(sandbox_to_wire(self.default_sandbox))
        if _importing.is_active:
            if _importing.NESTED_VARIABLE in os.environ:
                raise SidecarError(f"An executor is used on import. {_GUARD_THE_IMPORT}")
            variables[_importing.NESTED_VARIABLE] = "1"
        return variables
