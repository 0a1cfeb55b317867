"""Keeping the forks of a template from repeating its buffered output and its random numbers."""

from __future__ import annotations

import contextlib
import gc
import io
import random
import sys
from typing import Any

from sidecall._shipping.generators import generator_classes, is_generator
from sidecall._worker.wire import flush_output


class InheritedState:
    def __init__(self) -> None:
        self._generators: dict[int, Any] = {}
        self._first_state: Any = None

    def collect(self) -> None:
        """Flushes the files, and notes the random generators, made since the last `gc.freeze`."""
        objects = gc.get_objects()
        classes = generator_classes()
        types = set(map(type, objects))
        generators = {each for each in types if is_generator(each, classes)}
        files = types & {io.TextIOWrapper, io.BufferedWriter}
        for each in objects:
            if type(each) in generators:
                self._generators[id(each)] = each
            elif type(each) in files:
                with contextlib.suppress(OSError, ValueError):
                    each.flush()

    def before_fork(self, earlier_forks: int) -> None:
        flush_output()
        if earlier_forks == 0:
            self._first_state = random.getstate()

    def after_fork_in_child(self, earlier_forks: int) -> None:
        """The first fork continues from any seed that a module has set. Later ones are reseeded."""
        if earlier_forks == 0:
            random.setstate(self._first_state)  # Python has just reseeded it
            return
        for generator in self._generators.values():
            _reseed(generator)
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()
        if torch := sys.modules.get("torch"):
            torch.default_generator.seed()


def _reseed(generator: Any) -> None:
    if hasattr(generator, "seed"):
        with contextlib.suppress(TypeError):  # it wraps a bit generator, which is reseeded itself
            generator.seed()
    elif hasattr(generator, "random_raw"):  # one of numpy's bit generators
        generator.state = type(generator)().state
