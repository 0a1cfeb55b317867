"""Recognising random generators, of which a copy repeats the original's numbers."""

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
    """Those of the libraries that are imported."""
    found = (namespace_of(sys.modules.get(module)).get(name) for module, name in _CLASSES)
    return random.Random, *(each for each in found if isinstance(each, type))


def is_generator(cls: type, classes: tuple[type, ...]) -> bool:
    return issubclass(cls, classes) and not issubclass(cls, random.SystemRandom)


def global_generators() -> dict[int, str]:
    """The generators behind `random.random()` and its like: by id, the name that finds each."""
    found = {}
    for module, name in _GLOBALS:
        if generator := namespace_of(sys.modules.get(module)).get(name):
            found[id(generator)] = f"{module}:{name}"
    return found
