"""`Sandbox`: what a tool's process may reach."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sidecall._errors import ToolDefinitionError


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    """What a tool may reach, for `@tool(sandbox=...)` or `Executor(sandbox=...)`.

    A sandboxed tool can always read the system's files, Python's and its own code, and write to a
    temporary folder of its own. All else is refused unless it is listed here. Where a sandbox
    cannot be enforced, the tool is not served.

    Args:
        read: Files and folders that the tool may read.
        write: Files and folders that it may read and change. A folder that is missing is made.
        network: False, True, or hosts such as "api.example.com:443" and "*.example.com".
        env: The names of the environment variables that it is given.
        memory: The most memory for all its processes together, in bytes or as in "1GiB".
        processes: How many processes it may have at once, the first included.
        file_size: How large a file that it writes may become, in bytes or as in "10MiB".
    """

    read: Iterable[str | os.PathLike[str]] = ()
    write: Iterable[str | os.PathLike[str]] = ()
    network: bool | Iterable[str] = False
    env: Iterable[str] = ()
    memory: int | str | None = None
    processes: int | None = None
    file_size: int | str | None = None

    def __post_init__(self) -> None:
        # The lists are copied and the paths anchored, so that a later `chdir` grants nothing else.
        for name in ("read", "write"):
            paths = self._texts(name, "a list of paths")
            anchored = [path and os.path.abspath(os.path.expanduser(path)) for path in paths]
            object.__setattr__(self, name, tuple(anchored))
        object.__setattr__(self, "env", self._texts("env", "a list of the names of variables"))
        if not isinstance(self.network, bool):
            hosts = self._texts("network", "True, False or a list of hosts")
            object.__setattr__(self, "network", hosts)
        for name in ("memory", "file_size"):
            if not isinstance(getattr(self, name), str):
                self._require_count(name, "a number of bytes, or a size such as '1GiB'")
        self._require_count("processes", "a whole number, 1 or more")

    def _require_count(self, name: str, wanted: str) -> None:
        value = getattr(self, name)
        if value is not None and not (type(value) is int and value > 0):
            raise ToolDefinitionError(f"A sandbox's '{name}' must be {wanted}, not {value!r}.")

    def _texts(self, name: str, wanted: str) -> tuple[str, ...]:
        """The error never shows the value, as a mapping for `env` may hold a credential."""
        value = getattr(self, name)
        if isinstance(value, str | os.PathLike):
            value = [value]
        if isinstance(value, Iterable) and not isinstance(value, Mapping):
            texts = [os.fspath(each) if isinstance(each, os.PathLike) else each for each in value]
            if all(isinstance(each, str) for each in texts):
                return tuple(sorted(texts) if isinstance(value, set | frozenset) else texts)
        raise ToolDefinitionError(f"A sandbox's '{name}' must be {wanted}.")


def sandbox_to_wire(sandbox: Sandbox) -> dict[str, Any]:
    settings = dict(vars(sandbox))
    settings["fileSize"] = settings.pop("file_size")
    return {key: value for key, value in settings.items() if value is not None}


def sandbox_from_wire(item: Mapping[str, Any] | None) -> Sandbox | None:
    if item is None:
        return None
    known = {key: item[key] for key in Sandbox.__dataclass_fields__ if key in item}
    return Sandbox(**known, file_size=item.get("fileSize"))
