"""The parsed file that a piece of code was compiled from."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import os
import threading
import warnings
from collections.abc import Iterator
from types import CodeType

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_MOST_FILES_KEPT = 4
# Neither the filters of `warnings` nor Python 3.11's parser can be shared by threads.
_parsing = threading.RLock()


class SourceFile:
    def __init__(self, text: str) -> None:
        self.text = text
        #: By the name and the first line that their code objects have.
        self.functions: dict[tuple[str, int], list[Function]] = {}
        with _quietly():
            tree = ast.parse(text)
        for node in ast.walk(tree):
            if isinstance(node, ast.Lambda):
                self.functions.setdefault(("<lambda>", node.lineno), []).append(node)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                first = node.decorator_list[0] if node.decorator_list else node
                self.functions[node.name, first.lineno] = [node]

    @functools.cached_property
    def compiled(self) -> CodeType:
        with _quietly():
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT  # as in a notebook
            code: CodeType = compile(self.text, "<tools>", "exec", flags, dont_inherit=True)
        return code


def file_of(code: CodeType) -> SourceFile | None:
    """None for code that was typed at a prompt or made by `exec`, or whose file is broken."""
    try:
        return _parsed("".join(inspect.findsource(code)[0]))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None


_parsed = functools.lru_cache(_MOST_FILES_KEPT)(SourceFile)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Parses without repeating the warnings that the file's import has shown."""
    with _parsing, warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)
        warnings.simplefilter("ignore", DeprecationWarning)
        yield


def _renew_lock() -> None:
    global _parsing
    _parsing = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)
