"""The code executor for AutoGen 0.2 and AG2 classic."""

from __future__ import annotations

from autogen.code_utils import PYTHON_VARIANTS
from autogen.coding import CodeBlock, CodeExtractor, MarkdownCodeExtractor
from autogen.coding.base import CommandLineCodeResult
from autogen.coding.utils import _get_file_name_from_content, silence_pip

from sidecall._wire.transport import run_blocking
from sidecall.integrations._code import BlockRunner, Dialect

_DIALECT = Dialect(
    # The last three are only saved.
    languages=("python", "bash", "sh", "shell", "javascript", "html", "css"),
    python_names=PYTHON_VARIANTS,
    silence_pip=silence_pip,
    named_file=_get_file_name_from_content,
    hash_name="md5",
)


class SidecallCodeExecutor(BlockRunner):
    """For `code_execution_config={"executor": ...}`, with a sandbox and no Docker.

    Each Python or shell block is a call of the tool `execute_code`, so rules, approval, stopping
    and the ledger apply.

    Args:
        executor: Runs the blocks, and stays open. By default, the default executor.
        work_dir: Where they are saved and run. By default, a temporary folder.
        sandbox: What they may do besides changing `work_dir`. False runs them in none.
        timeout: Seconds for each block.
    """

    @property
    def code_extractor(self) -> CodeExtractor:
        return MarkdownCodeExtractor()

    def execute_code_blocks(self, code_blocks: list[CodeBlock]) -> CommandLineCodeResult:
        outcome = run_blocking(self._run(None, code_blocks, _DIALECT))
        # The local executor reads its pipes as text, which makes every line end alike.
        output = outcome.output.replace("\r\n", "\n").replace("\r", "\n")
        return CommandLineCodeResult(
            exit_code=outcome.exit_code, output=output, code_file=outcome.code_file
        )

    def restart(self) -> None:
        """Nothing to do: each block has a process of its own."""
