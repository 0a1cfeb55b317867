"""The tools that have been chosen from a file so far, and what was passed over."""

from __future__ import annotations

import logging
from types import ModuleType
from typing import Any

from sidecall._errors import ToolDefinitionError
from sidecall._tools.foreign import layers_of
from sidecall._tools.injection import UnservableParameterError
from sidecall._tools.spec import ToolSpec, as_spec

_log = logging.getLogger("sidecall")


class Selection:
    def __init__(self, module: ModuleType) -> None:
        self.specs: list[ToolSpec] = []
        #: The members whose absence has been explained.
        self.explained: set[str] = set()
        self._file = getattr(module, "__file__", None) or module.__name__

    def require(self, spec: ToolSpec) -> None:
        """Adds an explicit tool.

        An error in it fails the file, unless only a framework could run it.
        """
        try:
            spec._check_for_worker()
        except UnservableParameterError as error:
            self.pass_over(spec.name, str(error))
        else:
            self.specs.append(spec)

    def offer(self, label: str, item: Any) -> None:
        """Adds a tool that was merely found. If it has an error, it is left out with a warning."""
        try:
            spec = as_spec(item)
            spec._check_for_worker()
            spec._declaration()
        except ToolDefinitionError as error:
            self.pass_over(label, str(error))
            return
        wrapped = [each for each in self.specs if _wraps(spec, each)]
        holder = next((each for each in self.specs if each.name == spec.name), None)
        if holder is not None and holder not in wrapped:
            self.pass_over(label, f"Another tool is already named '{spec.name}'.")
            return
        for other in wrapped:
            index = self.specs.index(other)
            if other is holder:
                self.specs[index] = spec
            else:
                self.specs[index] = _with_approval_of(spec, other)
                self.warn(
                    f"'{other.name}' is also served under its own name, '{spec.name}'. "
                    "Rules go by name, so give both the same ones."
                )
        if holder is None:
            self.specs.append(spec)

    def pass_over(self, label: str, why: str) -> None:
        self.explained.add(label)
        self.warn(f"'{label}' is passed over. {why}")

    def warn(self, text: str) -> None:
        _log.warning("%s: %s", self._file, text)


def _wraps(spec: ToolSpec, other: ToolSpec) -> bool:
    return any(each is other._original for each in layers_of(spec._original))


def _with_approval_of(wrapper: ToolSpec, bare: ToolSpec) -> ToolSpec:
    """The bare function must not be a way around its wrapper's approval."""
    if not wrapper.confirm or bare.confirm:
        return bare
    options: dict[str, Any] = bare._options | {"confirm": True}
    return ToolSpec(bare._source, schema=bare._raw_schema, **options)
