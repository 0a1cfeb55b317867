"""Finding the user's modules that a tool can reach, and the names that it could read in them."""

from __future__ import annotations

import dis
import functools
import inspect
import sys
import warnings
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from types import CodeType
from typing import NamedTuple

from sidecall._shipping import modules


class Mentions(NamedTuple):
    """What some code refers to."""

    #: The modules that the code imports, also inside functions. A relative import is without its
    #: dots.
    imports: frozenset[str] = frozenset()
    #: The names and the strings in the code's functions.
    words: frozenset[str] = frozenset()


class Reach(NamedTuple):
    #: The user's reachable modules that this process has imported, in the order of their import.
    modules: list[str]
    words: set[str]


def follow(module_names: Iterable[str], code: Iterable[Mentions]) -> Reach:
    """All that can be reached from these modules, and from `code` that belongs to no module."""
    waiting = set(module_names)
    words: set[str] = set()

    def add_mentions(mentions: Mentions, importer: str) -> None:
        words.update(mentions.words)
        waiting.update(mentions.words & sys.modules.keys())  # for `import_module("settings")`
        packages = importer.split(".") if importer else []
        for depth in range(len(packages) + 1):
            waiting.update(".".join([*packages[:depth], each]) for each in mentions.imports)

    for mentions in code:
        add_mentions(mentions, "")
    seen = {"", "__main__"}
    own = set()
    while unseen := waiting - seen:
        seen |= unseen
        for name in unseen:
            if name in sys.modules and modules.is_own(name):
                own.add(name)
                values = list(modules.namespace_of(sys.modules[name]).values())
                waiting.update(home for home in map(modules.home_of, values) if type(home) is str)
            if path := _own_source(name):
                add_mentions(mentions_in_file(path), name)
            waiting.add(name.rpartition(".")[0])
    return Reach([name for name in list(sys.modules) if name in own], words)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of the functions and classes that it defines, at any depth."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def names_in(code: CodeType) -> list[str]:
    return list(dict.fromkeys(name for each in nested_code(code) for name in each.co_names))


def _own_source(name: str) -> str | None:
    """The file of one of the user's modules, even one that a tool imports only when it runs."""
    if name in sys.modules:
        path = modules.namespace_of(sys.modules[name]).get("__file__")
        return path if isinstance(path, str) and modules.is_own(name) else None
    package = name.rpartition(".")[0]
    if package and not modules.is_own(package) and package in sys.modules:
        return None
    path, folders = None, sys.path
    for part in name.split("."):
        if (spec := PathFinder.find_spec(part, folders)) is None:
            return None
        path = spec.origin
        folders = list(spec.submodule_search_locations or ())
    is_own = path and (modules.is_own_place(path) or modules.is_own(package))
    return path if is_own else None


def mentions_in_file(path: str) -> Mentions:
    return _mentions_in_version(path, modules.file_stamp(path))


@functools.lru_cache(maxsize=4096)
def _mentions_in_version(path: str, stamp: object) -> Mentions:
    try:
        with open(path, "rb") as source, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the import itself shows these warnings
            return mentions_in(compile(source.read(), path, "exec", dont_inherit=True))
    except (OSError, SyntaxError, ValueError):
        # An extension module, or a file that was saved with an error.
        return Mentions()


@functools.lru_cache(maxsize=256)
def mentions_in(code: CodeType) -> Mentions:
    imports, words = set(), set()
    for each in nested_code(code):
        if each.co_flags & inspect.CO_NEWLOCALS:
            words |= {word for word in (*each.co_names, *each.co_consts) if type(word) is str}
        if dis.opmap["IMPORT_NAME"] in each.co_code[::2]:
            imports |= set(_imports_in(each))
    return Mentions(frozenset(imports), frozenset(words))


def _imports_in(code: CodeType) -> Iterator[str]:
    module = ""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            module = instruction.argval
            if module:  # `from . import x` has none
                yield module
        elif instruction.opname == "IMPORT_FROM":
            yield f"{module}.{instruction.argval}".lstrip(".")
