import importlib
import sys
import textwrap

import pytest

from wire import PATIENCE


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(textwrap.dedent(text))
        return tmp_path / name

    return write


@pytest.fixture
def long_grace(write):
    """A configuration under which a stopped tool has all the time that it needs to end."""
    return write("long_grace.toml", f"grace = {PATIENCE}")


@pytest.fixture
def module(write, tmp_path, monkeypatch):
    """`module(name, text)` saves and imports a module of the user's, which workers can import."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)

    def load(name, text):
        write(f"{name}.py", text)
        importlib.invalidate_caches()
        return importlib.import_module(name)

    yield load
    for name, each in list(sys.modules.items()):
        if str(vars(each).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
