"""Telling whether newly built agents fit a paused run."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from sidecall._errors import CannotPauseError, CannotResumeError
from sidecall._host.executor import Executor

_MOST_DIFFERENCES_NAMED = 5
STRICT_ADVICE = ", or resume with strict=False (on the command line, --allow-changes)"


def as_data(value: Any) -> Any:
    """The value as JSON data, in which anything that JSON cannot hold becomes its text."""
    data = value.model_dump() if isinstance(value, BaseModel) else value
    return to_jsonable_python(data, bytes_mode="base64", fallback=str)


def digest(value: Any) -> str:
    """Digests are stored in `Paused`, so the way in which they are made must not change."""
    text = json.dumps(as_data(value), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


class RunShape:
    """Digests of the parts of a run's agents, each under a phrase that names it in errors."""

    def __init__(self) -> None:
        #: If one of these parts differs, the run cannot be resumed.
        self.structure: dict[str, str] = {}
        #: Texts that the model reads. If one differs, the run is resumed only without `strict`.
        self.wording: dict[str, str] = {}
        #: The executors of the run's tools, those that defer first. The first one stores the steps.
        self.executors: list[Executor] = []
        #: The listings of the tools whose every call waits.
        self.deferred_tools: list[tuple[Executor, Mapping[str, Any]]] = []

    def add_structure(self, phrase: str, value: Any) -> None:
        self.structure[phrase] = digest(value)

    def add_wording(self, phrase: str, value: Any) -> None:
        self.wording[phrase] = digest(value)

    def add_executor(self, executor: Executor) -> None:
        if executor not in self.executors:
            self.executors.append(executor)
            self.executors.sort(key=lambda each: not each._engine.can_defer)

    def add_tool(self, executor: Executor, listing: Mapping[str, Any]) -> None:
        self.add_executor(executor)
        if listing["confirm"] and executor._engine.can_defer:
            self.deferred_tools.append((executor, listing))

    def refuse_undeferrable_tools(self) -> None:
        """Raises, before the run, for a tool whose deferred calls the sidecar would all deny."""
        for executor, listing in self.deferred_tools:
            required = listing["inputSchema"].get("required", ())
            if secrets := [name for name in listing.get("secret", ()) if name in required]:
                why = f"its argument '{secrets[0]}' is a secret, which cannot be stored"
            elif all(each["toolId"] != listing["toolId"] for each in executor._list()):
                why = "its executor has another tool of that name. Make the tool only once"
            else:
                continue
            raise CannotPauseError(f"The tool '{listing['name']}' cannot wait for approval: {why}.")

    def as_saved(self) -> dict[str, dict[str, str]]:
        return {"structure": self.structure, "wording": self.wording}

    def check(self, saved: dict[str, dict[str, str]], *, strict: bool) -> None:
        differences = _differences(saved["structure"], self.structure)
        advice = ""
        if strict and not differences:
            differences = _differences(saved["wording"], self.wording)
            advice = STRICT_ADVICE
        if differences:
            raise mismatch_error("; ".join(differences[:_MOST_DIFFERENCES_NAMED]), advice)


def mismatch_error(difference: str, advice: str = "") -> CannotResumeError:
    return CannotResumeError(
        f"The agents no longer fit the paused run: {difference}. Nothing has run. "
        f"Build them as they were{advice}."
    )


def _differences(then: dict[str, str], now: dict[str, str]) -> list[str]:
    found = [f"{each} is missing" for each in then if each not in now]
    found += [f"{each} is new" for each in now if each not in then]
    found += [f"{each} has changed" for each in then if each in now and now[each] != then[each]]
    return found
