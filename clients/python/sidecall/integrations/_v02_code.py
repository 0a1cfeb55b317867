"""The code executor for AutoGen 0.2 and AG2 classic."""

from __future__ import annotations

import hashlib

from autogen.code_utils import PYTHON_VARIANTS
from autogen.coding import CodeBlock, CodeExtractor, MarkdownCodeExtractor
from autogen.coding.base import CommandLineCodeResult
from autogen.coding.utils import _get_file_name_from_content, silence_pip

from sidecall._wire.transport import run_blocking
from sidecall.integrations._code import (
    Block,
    BlockRunner,
    OutsideWorkspaceError,
    UnknownLanguageError,
)

#: The last three are only saved.
_LANGUAGES = ("python", "bash", "sh", "shell", "javascript", "html", "css")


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
        outcome = run_blocking(self._run(None, map(self._as_block, code_blocks)))
        # The local executor reads its pipes as text, which makes every line end alike.
        output = outcome.output.replace("\r\n", "\n").replace("\r", "\n")
        return CommandLineCodeResult(
            exit_code=outcome.exit_code, output=output, code_file=outcome.code_file
        )

    def restart(self) -> None:
        """Nothing to do: each block has a process of its own."""

    def _as_block(self, block: CodeBlock) -> Block:
        language = block.language.lower()
        code = silence_pip(block.code, language)
        language = "python" if language in PYTHON_VARIANTS else language
        if language not in _LANGUAGES:
            raise UnknownLanguageError(language)
        try:
            named = _get_file_name_from_content(code, self.work_dir)
        except ValueError:
            raise OutsideWorkspaceError from None
        digest = hashlib.md5(code.encode(errors="replace"), usedforsecurity=False).hexdigest()
        extension = "py" if language == "python" else language
        return Block(language, code, named or f"tmp_code_{digest}.{extension}")
