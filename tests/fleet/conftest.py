"""Sidecars that share a state, which is a folder or a database."""

import contextlib
import itertools

import pytest

from postgres import Proxy
from wire import Host, write


@pytest.fixture(params=["folder", "database"])
def each_store(request):
    if request.param == "database":
        request.getfixturevalue("database")


@pytest.fixture
def sidecar(binary, tmp_path):
    """`sidecar(toml)` starts one, whose `ran` lists the calls that its host tools have echoed."""
    numbers = itertools.count()

    def start(config="", *flags, **popen):
        path = write(tmp_path / f"{next(numbers)}.toml", config)
        host = hosts.enter_context(Host(binary, "--config", path, *flags, **popen))
        host.ran = host.echo()
        return host

    with contextlib.ExitStack() as hosts:
        yield start


@pytest.fixture
def proxy(postgres):
    with Proxy(postgres) as proxy:
        yield proxy


@pytest.fixture
def secret(postgres):
    """The part of the password that is the same in a URL."""
    return postgres.password.rpartition("-")[2]
