"""Noticing that the host has given a variable a value that the workers do not have."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextvars import ContextVar
from types import FunctionType
from typing import Any

from sidecall._shipping.modules import is_own
from sidecall._shipping.reach import names_in
from sidecall._shipping.values import variables_in

#: The most variables that are checked, as every call checks each of them.
_MOST_VARIABLES = 200


class StaleValueDetector:
    def __init__(
        self,
        namespaces: Iterable[dict[str, Any]],
        words: Collection[str],
        functions_by_value: Iterable[FunctionType],
    ) -> None:
        # Each namespace, with the names that the tools may read in it.
        readable: list[tuple[dict[str, Any], Collection[str]]] = [
            (function.__globals__, names_in(function.__code__))
            for function in functions_by_value
            if is_own(function.__module__)
        ]
        readable += [(namespace, words) for namespace in namespaces]
        found = {}
        self._context_variables: list[ContextVar[Any]] = []
        for namespace, names in readable:
            for name, value in variables_in(namespace).items():
                if name in names and type(value) is ContextVar:
                    self._context_variables.append(value)
                elif name in names and not callable(value):
                    found[id(namespace), name] = namespace, name, id(value)
        # Only each value's id is kept, so that a table which the host has dropped can be freed.
        self._variables = list(found.values())[:_MOST_VARIABLES]

    def warning(self, tool: str) -> str | None:
        """A warning about one changed variable, given once for each.

        Call it in the caller's context.
        """
        for index, (namespace, name, value_id) in enumerate(self._variables):
            if id(namespace.get(name)) != value_id:
                self._variables = self._variables[:index] + self._variables[index + 1 :]
                variable = f"{namespace.get('__name__')}.{name}".removeprefix("__main__.")
                return (
                    f"'{variable}' has been assigned since the isolated tool '{tool}' was "
                    "registered, and its workers keep the earlier value. To ship the new one, call "
                    "executor.registry.add(fn, replace=True)."
                )
        for each in self._context_variables:
            if each.get(self) is not self:
                self._context_variables = [v for v in self._context_variables if v is not each]
                return (
                    f"The context variable '{each.name}' is set, and the isolated tool '{tool}' "
                    "cannot see it. Pass it in executor.scope(...), and read ToolContext.context."
                )
        return None
