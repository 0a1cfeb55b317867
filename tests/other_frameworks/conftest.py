"""These run in the environment that has PraisonAI, LangChain and CrewAI."""

import os
import textwrap
from importlib.util import find_spec

import pytest

from sidecall import Executor

collect_ignore_glob = [] if find_spec("praisonaiagents") else ["test_*.py"]

os.environ["CREWAI_DISABLE_TELEMETRY"] = "true"  # or it would report its use to a server


@pytest.fixture(params=[False, True], ids=["host", "isolated"])
def serve(request, binary):
    """`serve(tool, ..., **options)` is an executor, once with host tools and once with workers."""
    executors = []

    def make(*tools, **options):
        executors.append(Executor(tools, isolate=request.param, **options))
        return executors[-1]

    yield make
    for executor in executors:
        executor.close()


@pytest.fixture
def load(binary, tmp_path):
    """`load(text)` is a started executor, whose tools file has that text."""
    executors = []

    def make(text, **options):
        (tmp_path / "tools.py").write_text(textwrap.dedent(text))
        executors.append(Executor(modules=[tmp_path / "tools.py"], **options))
        executors[-1].start()
        return executors[-1]

    yield make
    for executor in executors:
        executor.close()
