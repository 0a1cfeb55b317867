"""Choosing the team for whichever AutoGen is installed."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager

from sidecall._runner.team import SetupError, Team


def new_team() -> Team:
    if importlib.util.find_spec("autogen_agentchat"):
        with _advising("autogen"):
            from sidecall._runner.team_07 import Team07

            return Team07()
    if importlib.util.find_spec("autogen"):
        with _advising("autogen-v02"):
            from sidecall._runner.team_v02 import TeamV02

            importlib.import_module("openai")  # AG2 itself imports without it
            return TeamV02()
    raise SetupError("AutoGen is not installed: pip install 'sidecall[autogen]'")


@contextmanager
def _advising(extra: str) -> Iterator[None]:
    """Turns a failed import into advice on what to install."""
    try:
        yield
    except ImportError as error:
        package = "openai" if error.name == "openai" else f"'sidecall[{extra}]'"
        why = f"AutoGen is installed, but {error.name} is not: pip install {package}"
        raise SetupError(why) from error
