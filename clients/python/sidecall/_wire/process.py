"""The sidecar's process: starting it, passing on its stderr, and ending it."""

from __future__ import annotations

import codecs
import contextlib
import os
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sidecall._errors import SidecarError

_KEPT_STDERR_CHARS = 4000
#: How long `stop` waits before it kills. The sidecar normally ends within two seconds of SIGTERM.
_STOP_SECONDS = 5


class Launch(NamedTuple):
    """How to start a sidecar."""

    argv: Sequence[str]
    folder: str
    #: Added to the environment.
    variables: Mapping[str, str]


class SidecarProcess:
    """A running sidecar. `input` is the descriptor of its stdin, and `output` that of its stdout.

    Both descriptors stay open until this object is collected. If they were closed earlier, a thread
    or a loop that still uses one could reach an unrelated file that got the same number.
    """

    def __init__(self, launch: Launch) -> None:
        argv, folder, variables = launch
        stdin, self.input = os.pipe()
        self.output, stdout = os.pipe()
        self._errors, stderr = os.pipe()
        close_when_collected(self, self.input, self.output, self._errors)
        try:
            # The sidecar gets its own session, so that Ctrl-C cannot kill it before it has set its
            # signal handlers.
            self._child = subprocess.Popen(
                argv,
                cwd=folder if os.path.isdir(folder) else None,
                env={**os.environ, **variables} if variables else None,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except OSError as error:
            raise SidecarError(f"The sidecar {argv[0]} cannot start: {error.strerror}.") from error
        finally:
            _close(stdin, stdout, stderr)
        self.pid = self._child.pid
        self._stderr_tail = ""
        self._stderr_thread = threading.Thread(
            target=self._forward_stderr, name="sidecall-stderr", daemon=True
        )
        self._stderr_thread.start()

    @property
    def running(self) -> bool:
        return self._child.returncode is None

    def stop(self) -> None:
        if not self.running:
            return
        self._child.terminate()
        _disconnect(self.input)
        # A finalizer may call this on any thread, and a thread cannot join itself.
        if threading.current_thread() is self._stderr_thread:
            return
        self._stderr_thread.join(_STOP_SECONDS)
        if self.running:
            self._child.kill()
            self._child.wait()

    def describe_exit(self) -> str:
        """How the sidecar ended, and the end of its stderr. For use after its stdout closes."""
        self._stderr_thread.join(1)
        status = self._child.poll()
        if status is None:
            how = "closed its output"
        elif status < 0:
            how = f"was killed by signal {-status} ({signal.strsignal(-status)})"
        else:
            how = f"exited with status {status}"
        return f"The sidecar {how}.\n{self._stderr_tail.strip()}".rstrip()

    def disown(self) -> None:
        """In a forked child: let go of the parent's sidecar, and never signal it."""
        self._child.returncode = 0
        _disconnect(self.input, self.output, self._errors)

    def _forward_stderr(self) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        while chunk := os.read(self._errors, 1 << 16):
            text = decoder.decode(chunk)
            self._stderr_tail = (self._stderr_tail + text)[-_KEPT_STDERR_CHARS:]
            with contextlib.suppress(Exception):  # the program has closed its stderr, or has none
                sys.stderr.write(text)
                sys.stderr.flush()
        self._child.wait()


def close_when_collected(holder: object, *descriptors: int) -> None:
    weakref.finalize(holder, _close, *descriptors).atexit = False


def _close(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def _disconnect(*descriptors: int) -> None:
    """Closes the pipes, but keeps their descriptors' numbers taken, by the null device."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(null, descriptor, inheritable=False)
    os.close(null)
