"""What the code executors of both AutoGens share: each block is one call of `execute_code`."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sidecall._errors import (
    ApprovalPending,
    SidecallError,
    ToolCancelledError,
    ToolDefinitionError,
    ToolTimeoutError,
)
from sidecall._host.call import KEYED_CALL, CallOptions
from sidecall._host.executor import Executor
from sidecall._tools.code import CodeTool
from sidecall._tools.sandbox import Sandbox
from sidecall._wire.loops import Loop
from sidecall.integrations._bridge import BridgedTool

_ENTER_FOLDER = os.O_DIRECTORY | getattr(os, "O_PATH", 0)


class Dialect(NamedTuple):
    """How one AutoGen's local executor reads a block. The functions are that AutoGen's own."""

    languages: Collection[str]
    python_names: Collection[str]
    silence_pip: Callable[[str, str], str]
    #: The file that the first line names. It raises `ValueError` for one outside the folder.
    named_file: Callable[[str, Path], str | None]
    #: The algorithm whose digest names any other block's file.
    hash_name: str

    def file_for(self, language: str, code: str, folder: Path) -> str:
        if named := self.named_file(code, folder):
            return named
        digest = hashlib.new(self.hash_name, code.encode(errors="replace"), usedforsecurity=False)
        return f"tmp_code_{digest.hexdigest()}.{'py' if language == 'python' else language}"


@dataclass
class BlocksResult:
    """The result of some blocks, with the exit codes and texts of AutoGen's local executors."""

    exit_code: int = 0
    output: str = ""
    #: The files that the blocks were saved in.
    files: list[Path] = field(default_factory=list)
    #: A block waits for approval, and may need the files of those before it.
    is_waiting: bool = False

    @property
    def code_file(self) -> str | None:
        return str(self.files[0]) if self.files else None

    def fail(self, exit_code: int, text: str) -> None:
        self.exit_code = exit_code
        self.output += f"\n{text}"


class BlockRunner:
    """The base of both code executors."""

    def __init__(
        self,
        executor: Executor | None = None,
        *,
        work_dir: str | os.PathLike[str] | None = None,
        sandbox: Sandbox | Literal[False] | None = None,
        timeout: float = 60,
    ) -> None:
        if not isinstance(executor, Executor | None):
            raise TypeError("The first argument is an Executor. The others go by keyword.")
        if not (sandbox is False or isinstance(sandbox, Sandbox | None)):
            raise TypeError("`sandbox` takes Sandbox(...), or False for none.")
        self._executor = executor
        self._sandbox = None if sandbox is False else sandbox or Sandbox()
        self._timeout = timeout
        #: The path with its links unresolved, so that the sidecar can refuse one that earlier code
        #: made.
        self._unresolved_dir = None if work_dir is None else os.path.abspath(work_dir)
        self._resolved_dir = None if work_dir is None else Path(work_dir).resolve()
        self._temporary: tempfile.TemporaryDirectory[str] | None = None
        self._made_tool: BridgedTool | None = None
        if self._resolved_dir is not None:
            self._resolved_dir.mkdir(parents=True, exist_ok=True)

    @property
    def timeout(self) -> float:
        """Seconds for each block."""
        return self._timeout

    @property
    def work_dir(self) -> Path:
        """The folder in which blocks are saved and run."""
        if self._resolved_dir is not None:
            return self._resolved_dir
        if self._temporary is None:
            self._temporary = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        return Path(self._temporary.name).resolve()

    def __deepcopy__(self, memo: object) -> BlockRunner:
        # Frameworks copy an agent's configuration, and a copy must still use the same folder.
        return self

    @property
    def _tool(self) -> BridgedTool:
        if self._made_tool is None:
            spec = CodeTool(
                self._unresolved_dir or str(self.work_dir), self._sandbox, self._timeout
            )
            self._made_tool = BridgedTool(spec, self._executor)
        return self._made_tool

    def _release(self) -> None:
        """Removes a temporary folder, and frees the tool's name for the next code executor."""
        if self._temporary is None:
            return
        if self._made_tool is not None:
            registry = self._tool.executor._engine.registry
            spec = self._tool.spec
            if (addition := registry._additions.get(spec.name)) and addition.spec == spec:
                registry.remove(spec.name)
        self._temporary.cleanup()
        self._temporary = self._made_tool = None

    async def _run(
        self, loop: Loop | None, blocks: Iterable[Any], dialect: Dialect, options: CallOptions
    ) -> BlocksResult:
        """Stops at the first block that fails."""
        outcome = BlocksResult()
        engine = self._tool.executor._engine
        keyed = KEYED_CALL.get()
        KEYED_CALL.set(None)  # in a run that can pause, each block gets a key of its own below
        try:
            for number, block in enumerate(blocks):
                language = block.language.lower()
                code = dialect.silence_pip(block.code, language)
                language = "python" if language in dialect.python_names else language
                if language not in dialect.languages:
                    outcome.fail(1, f"unknown language {language}")
                    break
                try:
                    filename = dialect.file_for(language, code, self.work_dir)
                except ValueError:
                    return BlocksResult(1, "Filename is not in the workspace")
                outcome.files.append(self.work_dir / filename)
                arguments = {"language": language, "code": code, "filename": filename}
                options.key = None if keyed is None else f"{keyed.key} block {number}"
                result = await engine.call(loop, self._tool.spec, arguments, options)
                value = result.value
                if not isinstance(value, dict):  # a hook's own result
                    value = {"output": str(value)}
                outcome.exit_code = value.get("exitCode", 0)
                outcome.output += value.get("output", "")
                if outcome.exit_code != 0:
                    break
        except ToolDefinitionError:
            raise  # the sandbox cannot be enforced, which is not the model's mistake
        except SidecallError as error:
            if keyed is not None:
                keyed.error = error
            outcome.is_waiting = isinstance(error, ApprovalPending)
            outcome.fail(*_as_exit(error))
        return outcome

    def _remove(self, file: Path) -> None:
        """Removes a file without following links, which the code may have put in its path."""
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            folder = None
            for name in file.parent.parts:
                folder = os.open(name, _ENTER_FOLDER | os.O_NOFOLLOW, dir_fd=folder)
                stack.callback(os.close, folder)
            os.unlink(file.name, dir_fd=folder)


def _as_exit(error: SidecallError) -> tuple[int, str]:
    if isinstance(error, ToolTimeoutError):
        return 124, "Timeout"
    if isinstance(error, ToolCancelledError):
        return 125, "Cancelled"
    return 1, str(error)


def code_tool_in(code_executor: object) -> BridgedTool | None:
    """The tool behind a `SidecallCodeExecutor`, or None for any other code executor."""
    return code_executor._tool if isinstance(code_executor, BlockRunner) else None
