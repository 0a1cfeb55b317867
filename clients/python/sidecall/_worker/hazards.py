"""Finding what would make the copies of a process misbehave. Only Linux shows enough."""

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

#: The search through the tools' objects ends after so many, and takes so many from each.
_MOST_OBJECTS = 200_000
_MOST_PARTS = 1000
_TRIAL_SECONDS = 3
#: Arrow starts it, and pandas imports Arrow. jemalloc locks itself for a fork, and does without it.
_ALLOCATOR_THREAD = "jemalloc_bg_thd"
#: These have no descriptor to give them away.
_RESOURCES = (
    ("sqlite3", "Connection", "a database connection"),
    ("tempfile", "TemporaryDirectory", "a temporary folder"),
)
_ATOMS = frozenset({str, bytes, int, float, bool, type(None)})


class Search:
    """Made before the tools load, so that it knows what is not theirs."""

    def __init__(self) -> None:
        self._own_descriptors = set(_open_descriptors())
        self._seen_modules: set[str] = set()

    def take_new_modules(self) -> list[str]:
        """Those that have been imported since this was last asked."""
        new_modules = [name for name in list(sys.modules) if name not in self._seen_modules]
        self._seen_modules.update(new_modules)
        return new_modules

    def find(self, specs: Sequence[ToolSpec], new_modules: Sequence[str]) -> str | None:
        """The reason not to fork, as a clause."""
        variables = [
            (f"{name}.{key}", value)
            for name in filter(is_own, new_modules)
            for key, value in list(namespace_of(sys.modules.get(name)).items())
            if not str(key).startswith("__")
        ]
        tools = [(f"the tool '{spec.name}'", _held_by(spec)) for spec in specs]
        held = _held_resource([*variables, *tools]) or self._descriptor()
        return held or _thread(bool(new_modules))

    def _descriptor(self) -> str | None:
        for descriptor, target in _open_descriptors().items():
            if descriptor not in self._own_descriptors and not _can_be_shared(descriptor, target):
                if target.startswith("socket:"):
                    return "a connection is open once they are loaded"
                return f"{target} is open once they are loaded"
        return None


def fork_quietly() -> int:
    """Without Python's warning about threads, which this module has looked into."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def _held_by(spec: ToolSpec) -> object:
    return spec._service or spec._source


def _open_descriptors() -> dict[int, str]:
    found = {}
    for name in os.listdir("/proc/self/fd") if sys.platform == "linux" else ():
        try:
            found[int(name)] = os.readlink(f"/proc/self/fd/{name}")
        except FileNotFoundError:  # that of the listing itself
            continue
    return found


def _can_be_shared(descriptor: int, target: str) -> bool:
    """Copies share a file's position, which a log that is only appended to does not use."""
    if target in ("/dev/null", "/dev/urandom", "/dev/random"):
        return True
    try:
        flags, status = fcntl.fcntl(descriptor, fcntl.F_GETFL), os.fstat(descriptor)
    except OSError:  # a thread has just closed it
        return True
    is_log = flags & os.O_APPEND and flags & os.O_ACCMODE == os.O_WRONLY
    return bool(is_log and stat.S_ISREG(status.st_mode)) or os.path.samestat(status, os.fstat(2))


def _thread(has_imported: bool) -> str | None:
    if others := [each for each in threading.enumerate() if each is not threading.main_thread()]:
        return f"the thread '{others[0].name}' is running once they are loaded"
    if sys.platform != "linux" or not (has_imported or _native_threads()):
        return None
    # OpenBLAS and its like end their threads when the process forks.
    if failure := _trial_fork():
        return failure
    if names := _native_threads():
        return f"a library's thread, '{names[0]}', is running once they are loaded"
    return None


def _trial_fork() -> str | None:
    """Also shows whether the handlers that libraries have registered for a fork can finish."""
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
    """The names of the threads beside this one. One that is exiting has no command line."""
    names = []
    for thread in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
        try:
            with open(f"/proc/self/task/{thread}/cmdline", "rb") as command_line:
                is_alive = bool(command_line.read(1))
            with open(f"/proc/self/task/{thread}/comm", errors="replace") as name:
                names += [name.read().strip()] if is_alive else []
        except OSError:
            continue
    return [name for name in names if name != _ALLOCATOR_THREAD]


def _held_resource(roots: list[tuple[str, Any]]) -> str | None:
    classes, shared = generator_classes(), global_generators()
    found = ((namespace_of(sys.modules.get(m)).get(name), what) for m, name, what in _RESOURCES)
    resources = [(cls, what) for cls, what in found if cls is not None]
    for label, value in _reachable(roots, set(shared)):
        if is_generator(type(value), classes):
            return f"{label} holds a random generator"
        for cls, what in resources:
            if is_a(value, cls) and not _is_closed_connection(value):
                return f"{label} holds {what}"
    return None


def _is_closed_connection(value: Any) -> bool:
    """As `with closing(connect(...)) as db` leaves one behind."""
    try:
        getattr(value, "total_changes", None)
    except Exception:
        return True
    return False


def _reachable(roots: list[tuple[str, Any]], seen: set[int]) -> Iterator[tuple[str, Any]]:
    """Nearest first, each with the label of its root. It does not go into libraries' code."""
    waiting = deque(roots)
    while waiting and len(seen) < _MOST_OBJECTS:
        label, value = waiting.popleft()
        if type(value) in _ATOMS or id(value) in seen or is_a(value, ModuleType | FrameType):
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
