"""A pytest fixture for testing tools through a real sidecar. Installing sidecall enables it."""

from __future__ import annotations

import os
import subprocess
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from sidecall import Executor

__all__ = ["UnusedRecordsWarning", "sidecall_executor"]

#: The exports of a test's recordings and the checks of its replays. They run only if it passes.
_AFTER_PASSING = pytest.StashKey[list[Callable[[], None]]]()


class UnusedRecordsWarning(UserWarning):
    """A replayed test has not made all the calls that were recorded."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("sidecall").addoption(
        "--sidecall-record",
        choices=["missing", "all", "none"],
        default="missing",
        help="which recordings of sidecall_executor to make, by running the real tools "
        "(default: missing)",
    )


@pytest.fixture
def sidecall_executor(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Callable[..., Executor]]:
    """A function that takes the arguments of `Executor`, and returns one that ends with the test.

    The executors of one test share a temporary state folder, so the real ledger is never touched.

    The further argument `recording` names a file beside the test. If the file is missing, the real
    tools run and their calls are recorded in it. Otherwise the calls are answered from the file,
    and a call that does not match it fails the test.
    """
    from sidecall import Executor

    state = tmp_path_factory.mktemp("sidecall")
    after_passing = request.node.stash[_AFTER_PASSING] = []
    with ExitStack() as stack:

        def make(*args: Any, recording: str | Path | None = None, **options: Any) -> Executor:
            file = None if recording is None else request.path.parent / recording
            if file is not None and (taken := options.keys() & {"replay", "state"}):
                raise TypeError(f"'recording' takes the place of '{taken.pop()}'.")
            if file is not None and _is_to_be_recorded(file, request.config):
                own_state = tmp_path_factory.mktemp("sidecall")
                executor = Executor(*args, state=own_state, **options)
                after_passing.append(partial(_export, executor, own_state, file))
            else:
                options = {"state": state, "replay": file, **options}
                executor = Executor(*args, **options)
                if options["replay"] is not None:
                    after_passing.append(partial(_finish_replay, executor, options["replay"]))
            stack.callback(executor.close)
            return executor

        yield make


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """Runs after a test's body, unless that has raised. An exception here fails the test."""
    for step in item.stash.get(_AFTER_PASSING, []):
        step()


def _is_to_be_recorded(file: Path, config: pytest.Config) -> bool:
    mode = config.getoption("--sidecall-record", "missing")
    return bool(mode == "all" or (mode == "missing" and not file.exists()))


def _export(executor: Executor, state: Path, file: Path) -> None:
    from sidecall._wire.binary import find_binary

    executor.close()
    argv = [find_binary(), "ledger", "export", f"--state={state}"]
    done = subprocess.run(argv, capture_output=True)
    if done.returncode != 0:
        pytest.fail(f"{file} was not recorded.\n{os.fsdecode(done.stderr)}", pytrace=False)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(done.stdout)


def _finish_replay(executor: Executor, file: object) -> None:
    from sidecall import SidecallError

    try:
        unused = executor.finish_replay()
    except SidecallError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    if unused:
        listed = "".join(f"\n- {each}" for each in unused)
        warnings.warn(UnusedRecordsWarning(f"Never used in {file}:{listed}"), stacklevel=1)
