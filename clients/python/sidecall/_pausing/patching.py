"""Standing in for an attribute of a user's object, for the length of one run."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from sidecall._errors import CannotPauseError


class Patches(ExitStack):
    def replace(self, target: Any, name: str, value: Any) -> None:
        """On the object alone: its class, and so other runs' objects, stay as they are."""
        attributes = vars(target)
        if name in attributes:
            self.callback(attributes.__setitem__, name, attributes[name])
        else:
            self.callback(attributes.pop, name)
        attributes[name] = value

    def claim(self, agent: Any) -> None:
        if "_sidecall_recorded" in vars(agent):
            raise CannotPauseError(
                f"'{agent.name}' is in the middle of another run. Build new agents for each."
            )
        self.replace(agent, "_sidecall_recorded", True)
