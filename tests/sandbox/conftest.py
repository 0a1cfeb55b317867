import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from sandbox_world import System


def pytest_runtest_setup():
    if sys.platform != "linux":
        pytest.skip("a sandbox needs Linux")


@pytest.fixture(scope="session")
def stand_ins():
    """The library that `stand_ins.c` compiles to, where any user can read it."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        library, source = Path(folder, "stand_ins.so"), Path(__file__).with_name("stand_ins.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        yield library


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working directory, which holds a secret."""
    (tmp_path / ".env").write_text("KEY=hunter2")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def serve(serve, project):
    """As the usual `serve`, in the project. `toml=` is the text of its sidecall.toml."""

    def make(*tools, toml=None, **options):
        if toml is not None:
            (project / "sidecall.toml").write_text(toml)
            options["config"] = "sidecall.toml"
        return serve(*tools, **options)

    return make


@pytest.fixture
def pretend(binary, stand_ins, tmp_path_factory, monkeypatch):
    """`pretend(landlock=4)` makes later sidecars run on such a system, and gives their program."""

    def use(**lacks):
        system = System(is_root=os.geteuid() == 0, **lacks)
        path = tmp_path_factory.mktemp("launcher") / "sidecall"
        monkeypatch.setenv("SIDECALL_BIN", system.write_launcher(path, binary, stand_ins))
        return str(path)

    return use
