"""The code executor for AutoGen 0.7."""

from __future__ import annotations

from asyncio import get_running_loop
from typing import TYPE_CHECKING

from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock, CodeExecutor

from sidecall.integrations._autogen_tool import team_member
from sidecall.integrations._bridge import agent_context
from sidecall.integrations._code import BlockRunner, Dialect

# Imported where it is used, because the rest of the bridge works without autogen-ext.
if TYPE_CHECKING:
    from autogen_ext.code_executors._common import CommandLineCodeResult


class SidecallCodeExecutor(BlockRunner, CodeExecutor):
    """Takes the place of `LocalCommandLineCodeExecutor`, with a sandbox and no Docker.

    Each Python or shell block is a call of the tool `execute_code`, so rules, approval, stopping
    and the ledger apply.

    Args:
        executor: Runs the blocks, and stays open. By default, the default executor.
        work_dir: Where they are saved and run. By default, a temporary folder.
        sandbox: What they may do besides changing `work_dir`. False runs them in none.
        timeout: Seconds for each block.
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
        outcome = await self._run(
            get_running_loop(),
            code_blocks,
            dialect,
            on_start=cancellation_token.add_callback,
            context=agent_context(team_member()),
        )
        if not outcome.is_waiting:
            for file in outcome.files:
                self._remove(file)
        return _common.CommandLineCodeResult(outcome.exit_code, outcome.output, outcome.code_file)

    async def start(self) -> None:
        """Raises if the sandbox cannot be had."""
        await self._tool.executor._adescribe([self._tool.spec])

    async def stop(self) -> None:
        self._release()

    async def restart(self) -> None:
        """Nothing to do: each block has a process of its own."""
