"""Noticing that the host has assigned to a variable after a worker got its value."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from types import FunctionType
from typing import Any

from sidecall._shipping.modules import is_own
from sidecall._shipping.reach import names_in
from sidecall._shipping.values import variables_in

#: Each is looked at on every call.
_MOST_VARIABLES = 200


class Watch:
    def __init__(
        self,
        namespaces: Iterable[dict[str, Any]],
        words: Collection[str],
        functions_by_value: Iterable[FunctionType],
    ) -> None:
        wanted = [
            (
                function.__globals__,
                names_in(function.__code__),
            )
            for function in functions_by_value
            if is_own(function.__module__)
        ]
        found = {}
        for namespace, names in [*wanted, *((each, words) for each in namespaces)]:
            for name, value in variables_in(namespace).items():
                if name in names and not callable(value):
                    found[id(namespace), name] = namespace, name, id(value)
        # By id, so that a table which the host has dropped is not kept alive.
        self._variables = list(found.values())[:_MOST_VARIABLES]

    def newly_assigned(self) -> str | None:
        """The name of such a variable. Each is given once."""
        for index, (namespace, name, value_id) in enumerate(self._variables):
            if id(namespace.get(name)) != value_id:
                self._variables = self._variables[:index] + self._variables[index + 1 :]
                return f"{namespace.get('__name__')}.{name}".removeprefix("__main__.")
        return None
