"""Recognising random generators, whose copies would repeat the original's numbers."""

from __future__ import annotations

import random
import sys

from sidecall._shipping.modules import namespace_of

_CLASSES = (
    ("numpy.random", "Generator"),
    ("numpy.random", "RandomState"),
    ("numpy.random", "BitGenerator"),
    ("torch", "Generator"),
)
_GLOBALS = ("random", "_inst"), ("numpy.random.mtrand", "_rand")


def generator_classes() -> tuple[type, ...]:
    """The generator classes of Python, and of those libraries that have been imported."""
    found = (namespace_of(sys.modules.get(module)).get(name) for module, name in _CLASSES)
    return random.Random, *(each for each in found if isinstance(each, type))


def is_generator(cls: type, classes: tuple[type, ...]) -> bool:
    return issubclass(cls, classes) and not issubclass(cls, random.SystemRandom)


def global_generators() -> dict[int, str]:
    """The generators behind `random.random()` and the like: by id, each one's importable name."""
    found = {}
    for module, name in _GLOBALS:
        if generator := namespace_of(sys.modules.get(module)).get(name):
            found[id(generator)] = f"{module}:{name}"
    return found
