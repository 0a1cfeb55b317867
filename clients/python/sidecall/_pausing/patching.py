"""Replacing attributes of users' objects for the length of one run."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from sidecall._errors import CannotPauseError


class Patches(ExitStack):
    """Undoes all its replacements when its `with` block ends."""

    def replace(self, target: Any, name: str, value: Any) -> None:
        """Sets the attribute on the object alone, so its class and other objects are unaffected."""
        attributes = vars(target)
        if name in attributes:
            self.callback(attributes.__setitem__, name, attributes[name])
        else:
            self.callback(attributes.pop, name)
        attributes[name] = value

    def claim(self, agent: Any) -> None:
        """Marks the agent as part of this run, and refuses one that is part of another."""
        if "_sidecall_recorded" in vars(agent):
            raise CannotPauseError(
                f"'{agent.name}' is in the middle of another run. Build new agents for each."
            )
        self.replace(agent, "_sidecall_recorded", True)
