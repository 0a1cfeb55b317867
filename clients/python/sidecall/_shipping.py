"""Carrying a tool to a worker, for `isolate=True`."""

from __future__ import annotations

import base64
import pickle
import sys

from sidecall._errors import ToolDefinitionError
from sidecall._tools.introspect import innermost
from sidecall._tools.spec import ToolSpec


def pack(spec: ToolSpec) -> str:
    """Importable code goes by name, so the worker needs the host's `sys.path` to find it."""
    import cloudpickle

    module = sys.modules.get(getattr(innermost(spec._code), "__module__", ""))
    if module is not None and not _importable(module.__name__):
        cloudpickle.register_pickle_by_value(module)
    try:
        payload = cloudpickle.dumps(spec)
    except Exception as error:
        raise ToolDefinitionError(
            f"Tool '{spec.name}' cannot be shipped to a worker: {error}. Create that object "
            "inside the tool, or keep the tool in this process with isolate=False."
        ) from error
    return base64.b64encode(pickle.dumps((sys.path, payload))).decode()


def _importable(name: str) -> bool:
    """False for a module that was loaded from its path, as plugins and some test runners do."""
    package = name.partition(".")[0]
    return package == "__main__" or any(finder.find_spec(package, None) for finder in sys.meta_path)


def unpack(text: str) -> ToolSpec:
    path, payload = pickle.loads(base64.b64decode(text))
    sys.path[:] = [*path, *(entry for entry in sys.path if entry not in path)]
    spec: ToolSpec = pickle.loads(payload)
    return spec
