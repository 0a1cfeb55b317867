"""These tests run once in each environment. Each file is collected where its framework is."""

import certifi
import pytest

from bridge_drivers import DRIVERS, HAS_02, HAS_07, HAS_AG2_CLASSIC, HAS_SUCCESSORS
from bridge_tools import Beacon
from scripted_model import ScriptedModel
from sidecall import Executor

collect_ignore = [
    name
    for name, runs_here in {
        "test_autogen_07.py": HAS_07,
        "test_autogen_07_tools.py": HAS_07,
        "test_code_executors.py": HAS_07 or HAS_02,
        "test_demo.py": HAS_07,
        "test_provider_schemas.py": HAS_07,
        "test_autogen_07_streams.py": HAS_07,
        "test_differential.py": HAS_07 or HAS_02,
        "test_pausing.py": HAS_07 or HAS_02,
        "test_pausing_07.py": HAS_07,
        "test_pausing_02.py": HAS_02,
        "test_pausing_runner.py": HAS_07 or HAS_02,
        "test_ag2_classic.py": HAS_AG2_CLASSIC,
        "test_autogen_02.py": HAS_02,
        "test_agents_runner.py": HAS_07 or HAS_02,
        "test_run_command.py": HAS_07 or HAS_02,
        "test_successors.py": HAS_SUCCESSORS,
    }.items()
    if not runs_here
]


@pytest.fixture(scope="session")
def one_certificate(tmp_path_factory):
    """Each model client loads every trusted certificate, which takes longer than most tests."""
    first, end, _ = certifi.contents().partition("-----END CERTIFICATE-----")
    path = tmp_path_factory.mktemp("ssl") / "one.pem"
    path.write_text(first + end)
    return str(path)


@pytest.fixture
def model(monkeypatch, one_certificate):
    """The scripted model, which OPENAI_BASE_URL names. Tests fill its `turns`."""
    monkeypatch.setenv("SSL_CERT_FILE", one_certificate)
    with ScriptedModel() as model:
        for name, value in model.environment.items():
            monkeypatch.setenv(name, value)
        yield model


@pytest.fixture
def executor(binary):
    with Executor() as executor:
        yield executor


@pytest.fixture(params=DRIVERS, ids=lambda driver: driver.__name__)
def chat(request, model):
    """`await chat(tools, executor, *turns)`: one real agent's run. Gives the tools' answers."""

    async def chat(tools, executor, *turns):
        model.turns += turns
        await request.param(tools, executor, model)
        return [m["content"] for m in model.requests[-1]["messages"] if m["role"] == "tool"]

    return chat


@pytest.fixture
def beacon(tmp_path):
    return Beacon(tmp_path)


@pytest.fixture
def shop(monkeypatch, tmp_path):
    """Gives the tools of `pausing.shop` a file for their effects."""
    monkeypatch.setenv("SHOP_EFFECTS", str(tmp_path / "effects"))
