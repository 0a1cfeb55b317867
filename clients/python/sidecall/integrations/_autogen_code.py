"""The code executor for AutoGen 0.7."""

from __future__ import annotations

from asyncio import get_running_loop
from typing import TYPE_CHECKING

from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock, CodeExecutor

from sidecall._host.call import CallOptions
from sidecall.integrations._autogen_tool import team_member
from sidecall.integrations._bridge import agent_context
from sidecall.integrations._code import BlockRunner, Dialect

# Imported where it is used, because the rest of the bridge works without autogen-ext.
if TYPE_CHECKING:
    from autogen_ext.code_executors._common import CommandLineCodeResult


class SidecallCodeExecutor(BlockRunner, CodeExecutor):
    """A replacement for `LocalCommandLineCodeExecutor` that runs code in a sandbox, without Docker.

    Each Python or shell block becomes a call of the tool `execute_code`, so rules, approval,
    timeouts and the ledger apply to it.

    Args:
        executor: Runs the blocks, and is left open. By default, the default executor.
        work_dir: The folder in which blocks are saved and run. By default, a temporary one.
        sandbox: What the code may reach besides `work_dir`. With False, it is not confined at all.
        timeout: The most seconds for each block.
    """

    async def execute_code_blocks(
        self, code_blocks: list[CodeBlock], cancellation_token: CancellationToken
    ) -> CommandLineCodeResult:
        from autogen_ext.code_executors import _common

        dialect = Dialect(
            languages=("python", "bash", "sh", "shell"),
            python_names=_common.PYTHON_VARIANTS,
            silence_pip=_common.silence_pip,
            named_file=_common.get_file_name_from_content,
            hash_name="sha256",
        )
        options = CallOptions(
            context=agent_context(team_member()), on_start=cancellation_token.add_callback
        )
        outcome = await self._run(get_running_loop(), code_blocks, dialect, options)
        if not outcome.is_waiting:
            for file in outcome.files:
                self._remove(file)
        return _common.CommandLineCodeResult(outcome.exit_code, outcome.output, outcome.code_file)

    async def start(self) -> None:
        """Register the tool now, and raise if this machine cannot enforce the sandbox."""
        await self._tool.executor._adescribe([self._tool.spec])

    async def stop(self) -> None:
        """Remove the working folder, if it is a temporary one."""
        self._release()

    async def restart(self) -> None:
        """Nothing to do: each block has a process of its own."""
