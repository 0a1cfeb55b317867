"""Finding what makes a process unsafe to fork. Only Linux shows its descriptors and threads."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import os
import select
import signal
import stat
import sys
import threading
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from types import FrameType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from sidecall._shipping.generators import generator_classes, global_generators, is_generator
from sidecall._shipping.modules import home_of, is_a, is_own, namespace_of

if TYPE_CHECKING:
    from sidecall._tools.spec import ToolSpec

#: The search through the tools' objects visits at most this many objects in all.
_MOST_OBJECTS = 200_000
#: It follows at most this many references from one object.
_MOST_PARTS = 1000
_TRIAL_SECONDS = 3
#: A thread that is harmless: jemalloc prepares for a fork, and works without the thread afterwards.
#: Importing pandas starts it, through Arrow.
_ALLOCATOR_THREAD = "jemalloc_bg_thd"
#: Objects that forks must not share, and that may have no open descriptor by which to find them.
_RESOURCES = (
    ("sqlite3", "Connection", "a database connection"),
    ("tempfile", "TemporaryDirectory", "a temporary folder"),
)
_SCALARS = frozenset({str, bytes, int, float, bool, type(None)})


class HazardFinder:
    """Made before the tools load, so that it can tell their descriptors from the worker's."""

    def __init__(self) -> None:
        self._own_descriptors = set(_open_descriptors())
        self._seen_modules: set[str] = set()

    def take_new_modules(self) -> list[str]:
        """The names of the modules that have been imported since the last call of this method."""
        new_modules = [name for name in list(sys.modules) if name not in self._seen_modules]
        self._seen_modules.update(new_modules)
        return new_modules

    def find(self, specs: Sequence[ToolSpec], new_modules: Sequence[str]) -> str | None:
        """The reason not to fork, as a clause of a sentence, or None if forking is safe."""
        variables = [
            (f"{name}.{key}", value)
            for name in filter(is_own, new_modules)
            for key, value in list(namespace_of(sys.modules.get(name)).items())
            if not str(key).startswith("__")
        ]
        tools = [(f"the tool '{spec.name}'", _root_object_of(spec)) for spec in specs]
        held = _held_resource([*variables, *tools]) or self._unshareable_descriptor()
        return held or _running_thread(new_modules)

    def _unshareable_descriptor(self) -> str | None:
        for descriptor, target in _open_descriptors().items():
            if descriptor not in self._own_descriptors and not _can_be_shared(descriptor, target):
                if target.startswith("socket:"):
                    return "a connection is open once they are loaded"
                return f"{target} is open once they are loaded"
        return None


def fork_quietly() -> int:
    """Forks without Python's warning about threads, as `HazardFinder` has checked for those."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def _root_object_of(spec: ToolSpec) -> object:
    return spec._service or spec._source


def _open_descriptors() -> dict[int, str]:
    if sys.platform != "linux":
        return {}
    found = {}
    for name in os.listdir("/proc/self/fd"):
        try:
            found[int(name)] = os.readlink(f"/proc/self/fd/{name}")
        except FileNotFoundError:  # the descriptor that `listdir` itself has used
            continue
    return found


def _can_be_shared(descriptor: int, target: str) -> bool:
    """Forks share a file's position.

    That is harmless for a device, stderr or an append-only log.
    """
    if target in ("/dev/null", "/dev/urandom", "/dev/random"):
        return True
    try:
        flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
        status = os.fstat(descriptor)
    except OSError:  # a thread has just closed it
        return True
    is_log = flags & os.O_APPEND and flags & os.O_ACCMODE == os.O_WRONLY
    return bool(is_log and stat.S_ISREG(status.st_mode)) or os.path.samestat(status, os.fstat(2))


def _running_thread(new_modules: Sequence[str]) -> str | None:
    if others := [each for each in threading.enumerate() if each is not threading.main_thread()]:
        return f"the thread '{others[0].name}' is running once they are loaded"
    if sys.platform != "linux" or not (new_modules or _native_threads()):
        return None
    # Libraries such as OpenBLAS end their threads when the process forks, so a trial comes first.
    if failure := _trial_fork():
        return failure
    if names := _native_threads():
        return f"a library's thread, '{names[0]}', is running once they are loaded"
    return None


def _trial_fork() -> str | None:
    """Forks a child that exits at once. It fails if a library's fork handler hangs or crashes."""
    ended, alive = os.pipe()
    with open(ended, "rb"), open(alive, "wb") as held_by_child:
        try:
            if (pid := fork_quietly()) == 0:
                os._exit(0)
        except OSError as error:
            return f"a trial fork failed ({error.strerror})"
        held_by_child.close()
        poller = select.poll()
        poller.register(ended, select.POLLIN)
        if not poller.poll(_TRIAL_SECONDS * 1000):
            os.kill(pid, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):  # a module ignores SIGCHLD
        if os.waitpid(pid, 0)[1] != 0:
            return "a trial fork hung or crashed"
    return None


def _native_threads() -> list[str]:
    """The names of this process's other threads. An exiting thread has no command line."""
    names = []
    for thread in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
        try:
            with open(f"/proc/self/task/{thread}/cmdline", "rb") as command_line:
                is_alive = bool(command_line.read(1))
            with open(f"/proc/self/task/{thread}/comm", errors="replace") as name:
                if is_alive:
                    names.append(name.read().strip())
        except OSError:
            continue
    return [name for name in names if name != _ALLOCATOR_THREAD]


def _held_resource(roots: list[tuple[str, Any]]) -> str | None:
    classes = generator_classes()
    resources = []
    for module, name, what in _RESOURCES:
        if (cls := namespace_of(sys.modules.get(module)).get(name)) is not None:
            resources.append((cls, what))
    # The global generators are skipped, as each fork reseeds them.
    for label, value in _reachable(roots, set(global_generators())):
        if is_generator(type(value), classes):
            return f"{label} holds a random generator"
        for cls, what in resources:
            if is_a(value, cls) and not _is_closed_connection(value):
                return f"{label} holds {what}"
    return None


def _is_closed_connection(value: Any) -> bool:
    """`with closing(connect(...)) as db` leaves a closed one in a module, which is harmless."""
    try:
        getattr(value, "total_changes", None)
    except Exception:
        return True
    return False


def _reachable(roots: list[tuple[str, Any]], seen: set[int]) -> Iterator[tuple[str, Any]]:
    """The objects that the roots hold, nearest first, each with its root's label.

    It does not follow references into libraries' modules, functions or classes.
    """
    waiting = deque(roots)
    while waiting and len(seen) < _MOST_OBJECTS:
        label, value = waiting.popleft()
        if type(value) in _SCALARS or id(value) in seen or is_a(value, ModuleType | FrameType):
            continue
        seen.add(id(value))
        yield label, value
        waiting.extend((label, part) for part in _parts(value)[:_MOST_PARTS])


def _parts(value: Any) -> list[Any]:
    if is_a(value, FunctionType):
        parts = [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
        is_shipped = value.__globals__ is not namespace_of(sys.modules.get(value.__module__))
        if is_shipped and is_own(value.__module__):
            parts += [each for key, each in value.__globals__.items() if key != "__builtins__"]
        return parts
    if is_a(value, type):
        return list(vars(value).values()) if is_own(home_of(value)) else []
    return gc.get_referents(value)
