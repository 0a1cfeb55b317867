"""The code executor for AutoGen 0.2 and AG2 classic."""

from __future__ import annotations

from autogen.code_utils import PYTHON_VARIANTS
from autogen.coding import CodeBlock, CodeExtractor, MarkdownCodeExtractor
from autogen.coding.base import CommandLineCodeResult
from autogen.coding.utils import _get_file_name_from_content, silence_pip

from sidecall._host.call import CallOptions
from sidecall._wire.loops import run_blocking
from sidecall.integrations._code import BlockRunner, Dialect

_DIALECT = Dialect(
    # Blocks of JavaScript, HTML and CSS are saved, but not run.
    languages=("python", "bash", "sh", "shell", "javascript", "html", "css"),
    python_names=PYTHON_VARIANTS,
    silence_pip=silence_pip,
    named_file=_get_file_name_from_content,
    hash_name="md5",
)


class SidecallCodeExecutor(BlockRunner):
    """Runs code in a sandbox, without Docker.

    Pass it in `code_execution_config={"executor": ...}`.

    Each Python or shell block becomes a call of the tool `execute_code`, so rules, approval,
    timeouts and the ledger apply to it.

    Args:
        executor: Runs the blocks, and is left open. By default, the default executor.
        work_dir: The folder in which blocks are saved and run. By default, a temporary one.
        sandbox: What the code may reach besides `work_dir`. With False, it is not confined at all.
        timeout: The most seconds for each block.
    """

    @property
    def code_extractor(self) -> CodeExtractor:
        return MarkdownCodeExtractor()

    def execute_code_blocks(self, code_blocks: list[CodeBlock]) -> CommandLineCodeResult:
        outcome = run_blocking(self._run(None, code_blocks, _DIALECT, CallOptions()))
        # The local executor reads its pipes as text, which makes every line end alike.
        output = outcome.output.replace("\r\n", "\n").replace("\r", "\n")
        return CommandLineCodeResult(
            exit_code=outcome.exit_code, output=output, code_file=outcome.code_file
        )

    def restart(self) -> None:
        """Nothing to do: each block has a process of its own."""
