"""Finding a bridge by its name."""

from __future__ import annotations

import importlib
import pkgutil
from typing import Any

from sidecall import integrations


def get_integration(name: str) -> Any:
    """Return the `Integration` of a framework, such as "autogen", and import that framework.

    Raises `ValueError` for an unknown name, and `ImportError` if the framework is not installed.
    """
    modules = pkgutil.iter_modules(integrations.__path__)
    names = [each.name for each in modules if not each.name.startswith("_")]
    module = name.replace("-", "_")
    if module not in names:
        raise ValueError(f"There is no integration named '{name}'. There are: {', '.join(names)}.")
    return importlib.import_module(f"sidecall.integrations.{module}").INTEGRATION
