"""The template: a worker that forks others when the sidecar asks, and reports how they end.

`src/providers/process/forks.rs` describes the socket over which it is asked.
"""

from __future__ import annotations

import contextlib
import errno
import gc
import os
import select
import signal
import socket
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sidecall._worker import hazards
from sidecall._worker.inherited import InheritedState
from sidecall._worker.wire import Stop, Wire

if TYPE_CHECKING:
    from sidecall._tools.spec import ToolSpec

_SOCKET_VARIABLE = "SIDECALL_FORK_FD"


class Template:
    def __init__(self, wire: Wire, descriptor: int) -> None:
        self._wire = wire
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)
        self._socket.setblocking(True)
        self._signal_source, self._signal_sink = os.pipe()
        os.set_blocking(self._signal_sink, False)
        self._poller = select.poll()
        for each in (descriptor, self._signal_source, wire.input):
            self._poller.register(each, select.POLLIN)
        self._hazards = hazards.HazardFinder()
        self._inherited = InheritedState()
        self._earlier_sigchld_handler: Any = None
        #: By process id, the number of the request for which each living fork was made.
        self.children: dict[int, int] = {}
        #: How many forks it has made. In a fork, how many were made before it.
        self.forks = 0
        #: It has had SIGTERM, and stays only to report how its forks end.
        self.is_stopping = False

    @classmethod
    def if_asked(cls, wire: Wire) -> Template | None:
        descriptor = os.environ.pop(_SOCKET_VARIABLE, None)
        return None if descriptor is None else cls(wire, int(descriptor))

    def examine(self, specs: Sequence[ToolSpec]) -> None:
        """After each load: tells the sidecar if forking has become unsafe."""
        new_modules = self._hazards.take_new_modules()
        if reason := self._hazards.find(specs, new_modules):
            self._wire.notify("python/hazard", {"reason": reason})
        if new_modules or reason:
            self._inherited.collect()
        if new_modules:
            gc.freeze()  # a collection writes to each object, which would unshare its page

    def wait(self) -> bool:
        """Serves one event. It returns True in a new fork, which must then serve as a worker."""
        ready = {descriptor for descriptor, _ in self._poller.poll()}
        if self._signal_source in ready:
            os.read(self._signal_source, select.PIPE_BUF)
            self._report_exits()
        # Forks come before frames, as a load that was sent later may make forking unsafe.
        if self._socket.fileno() in ready:
            return self._serve_request()
        if self._wire.input in ready:
            self._wire.receive()
        return False

    def close(self) -> None:
        """Ends this process's role as a template."""
        if self._earlier_sigchld_handler is not None:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, self._earlier_sigchld_handler)
        self._socket.close()
        os.close(self._signal_source)
        os.close(self._signal_sink)

    def _serve_request(self) -> bool:
        try:
            request, pipes, _, _ = socket.recv_fds(self._socket, 8, 3)
        except ConnectionError:
            request = b""
        if not request:
            self._poller.unregister(self._socket)
            return False
        number = int.from_bytes(request, "little")
        if self._earlier_sigchld_handler is None:
            self._earlier_sigchld_handler = signal.signal(signal.SIGCHLD, _wake) or signal.SIG_DFL
            signal.set_wakeup_fd(self._signal_sink, warn_on_full_buffer=False)
        # SIGTERM is held back until both processes have done their bookkeeping.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        try:
            return self._fork(number, pipes)
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})

    def _fork(self, number: int, pipes: list[int]) -> bool:
        on_sigterm = signal.getsignal(signal.SIGTERM)
        try:
            if len(pipes) < 3:
                raise OSError(errno.EMFILE, "no descriptor is free")
            self._inherited.before_fork(self.forks)
            pid = hazards.fork_quietly()
        except OSError as error:
            self._report(number, "refused", error.errno or errno.EAGAIN)
        else:
            if pid == 0:
                self._become_worker(number, pipes)
                signal.signal(signal.SIGTERM, on_sigterm)
                return True
            self.children[pid] = number
            self.forks += 1
        for pipe in pipes:
            os.close(pipe)
        return False

    def _become_worker(self, number: int, pipes: list[int]) -> None:
        os.setsid()
        self._report(number, "started", os.getpid())
        self.close()
        self.children.clear()
        self._wire.adopt(pipes)
        self._inherited.after_fork_in_child(self.forks)

    def _report_exits(self) -> None:
        """It waits only for its own forks.

        Other children belong to modules, which may wait for them.
        """
        for pid in list(self.children):
            exited, status = os.waitpid(pid, os.WNOHANG)
            if exited:
                self._report(self.children.pop(pid), "exited", status)
        if self.is_stopping and not self.children:
            raise Stop

    def _report(self, number: int, event: str, value: int) -> None:
        with contextlib.suppress(ConnectionError):  # the sidecar is gone, and so is its wire
            self._socket.sendall(f"{number} {event} {value}\n".encode())


def _wake(*_: object) -> None:
    """Does nothing. A signal is written to the wake-up descriptor only if it has a handler."""
