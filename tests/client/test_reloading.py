"""`Executor(reloadable=True)`."""

import pytest

from sidecall import InvalidFileError, SidecallError, ToolDeniedError


def ping() -> str:
    return "pong"


async def test_a_reload_puts_a_good_file_in_force(serve, write):
    config = write("sidecall.toml", "")
    executor = serve(ping, config=config, reloadable=True)
    assert executor.call("ping") == "pong"

    config.write_text('default_action = "deny"')
    assert executor.reload() == {"needsRestart": [], "warnings": []}
    config.write_text("default_action =")
    with pytest.raises(InvalidFileError):
        await executor.areload()
    with pytest.raises(ToolDeniedError):
        executor.call("ping")

    config.write_text('[[command]]\nname = "echo"\nargv = ["printf", "hi"]')
    await executor.areload()
    assert [spec.name for spec in executor.registry] == ["ping", "echo"]


def test_only_a_reloadable_executor_reloads(serve, write):
    with pytest.raises(SidecallError, match="--reload"):
        serve(config=write("sidecall.toml", "")).reload()
