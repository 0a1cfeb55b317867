"""What every copy of a template would repeat: unwritten output, and random numbers."""

from __future__ import annotations

import contextlib
import gc
import io
import random
import sys
from typing import Any

from sidecall._shipping.generators import generator_classes, is_generator
from sidecall._worker.wire import flush_output


class Inherited:
    def __init__(self) -> None:
        self._generators: dict[int, Any] = {}
        self._first_state: Any = None

    def collect(self) -> None:
        """Looks through all that has been made since the last `gc.freeze`."""
        objects, classes = gc.get_objects(), generator_classes()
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

    def in_copy(self, earlier_forks: int) -> None:
        """The first copy goes on from a seed that a module has set. Each other gets a new seed."""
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
