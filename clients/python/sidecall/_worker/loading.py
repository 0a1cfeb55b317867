"""Importing a tools file, and saying where that went wrong."""

from __future__ import annotations

import gc
import importlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

from sidecall._shipping import modules
from sidecall._version import VERSION
from sidecall._worker.wire import Stop

if TYPE_CHECKING:
    from sidecall._tools.spec import ToolSpec


class _LoadError(Exception):
    """A failure that has no line in the user's code. Its text is the whole explanation."""


def load(source: Mapping[str, str]) -> list[ToolSpec]:
    if source["version"] != VERSION:
        raise _LoadError(
            f"the sidecar is version {source['version']}, but {sys.executable} has version "
            f"{VERSION} of the sidecall package; install the same version in both"
        )
    gc.disable()  # what is imported now is never freed, so collecting only slows the start
    # This import comes before the tools' folder is on the path, where a file could hide a module
    # that the client needs.
    from sidecall._worker.choosing import tools_of

    gc.freeze()
    gc.enable()
    if "file" in source:
        return tools_of(_import_file(source["file"]))
    if "module" in source:
        modules.APPLICATIONS.add(source["module"].partition(".")[0])
        sys.path.insert(0, source.get("root") or os.getcwd())
        return tools_of(importlib.import_module(source["module"]))
    return []


def _import_file(path: str) -> ModuleType:
    if not os.path.isfile(path):
        raise _LoadError("it is a folder" if os.path.isdir(path) else "there is no such file")
    folder, file = os.path.split(path)
    name = os.path.splitext(file)[0]
    if _is_package(folder) and name.isidentifier():
        return _import_from_package(folder, name)
    sys.path.insert(0, folder)
    if name in sys.modules or name in sys.stdlib_module_names or "." in name:
        name = "_tools_" + name.replace(".", "_")
    loader = importlib.machinery.SourceFileLoader(name, path)
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # From the source, not from a cached .pyc, which misses an edit made within the same second.
    exec(loader.source_to_code(loader.get_data(path), path), vars(module))
    return module


def _is_package(folder: str) -> bool:
    has_init = os.path.isfile(os.path.join(folder, "__init__.py"))
    return has_init and os.path.basename(folder).isidentifier()


def _import_from_package(folder: str, name: str) -> ModuleType:
    """Imports the file under its full dotted name, so that its relative imports work."""
    sys.path.append(folder)
    parts = [] if name == "__init__" else [name]
    while _is_package(folder):
        folder, package = os.path.split(folder)
        parts.insert(0, package)
    sys.path.insert(0, folder)
    return importlib.import_module(".".join(parts))


def explain(error: BaseException, source: Mapping[str, str]) -> dict[str, Any]:
    """The params of `worker/failed`, for an error that was raised while `source` was loaded."""
    from sidecall._errors import ToolDefinitionError

    place: dict[str, Any] = {"file": source.get("file")} | _deepest_own_line(error, source)
    if isinstance(error, SyntaxError) and error.lineno:
        message = f"{type(error).__name__}: {error.msg}"
        place = {"file": error.filename, "line": error.lineno, "column": error.offset}
    elif isinstance(error, Stop):
        message = "loading did not finish in time; it was still at this line"
    elif isinstance(error, SystemExit):
        message = f"it called sys.exit({error.code!r}) while it was imported"
    elif isinstance(error, ToolDefinitionError):
        message = str(error)
        place |= error.data
    elif isinstance(error, _LoadError):
        message = str(error)
    else:
        message = f"{type(error).__name__}: {error}"
    return {
        key: value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
        for key, value in ({"message": message} | place).items()
        if value
    }


def _deepest_own_line(error: BaseException, source: Mapping[str, str]) -> dict[str, Any]:
    """The deepest line of the tools file, or with no `source`, of the user's own code."""
    import traceback

    place = {}
    for frame, line in traceback.walk_tb(error.__traceback__):
        file = frame.f_code.co_filename
        module = frame.f_globals.get("__name__", "")
        in_module = f"{source.get('module')}.".startswith(f"{module}.")
        if in_module or file == source.get("file") or (not source and _is_own_frame(module, file)):
            place = {"file": file, "line": line}
    return place


def _is_own_frame(module: str, file: str) -> bool:
    """It goes by the file too, as a module whose import has failed has left `sys.modules`."""
    if module.startswith("sidecall.") or file.startswith("<"):
        return False
    return modules.is_own(module) or modules.is_own_place(file)
