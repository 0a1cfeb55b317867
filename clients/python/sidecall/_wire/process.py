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
#: The sidecar ends within two seconds of SIGTERM. After this many it is killed.
_STOP_SECONDS = 5


class Launch(NamedTuple):
    argv: Sequence[str]
    folder: str
    #: Added to the environment.
    variables: Mapping[str, str]


class Process:
    """`input` and `output` keep their numbers until this object is collected.

    So a thread or a loop that still holds one can never reach a stranger's file through it.
    """

    def __init__(self, launch: Launch) -> None:
        argv, folder, variables = launch
        stdin, self.input = os.pipe()
        self.output, stdout = os.pipe()
        self._errors, stderr = os.pipe()
        close_with(self, self.input, self.output, self._errors)
        try:
            # In a session of its own, Ctrl-C cannot reach it before its handlers are set.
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
        self._tail = ""
        self._watcher = threading.Thread(target=self._watch, name="sidecall-stderr", daemon=True)
        self._watcher.start()

    @property
    def running(self) -> bool:
        return self._child.returncode is None

    def stop(self) -> None:
        if not self.running:
            return
        self._child.terminate()
        _disconnect(self.input)
        if threading.current_thread() is self._watcher:  # the garbage collector runs anywhere
            return
        self._watcher.join(_STOP_SECONDS)
        if self.running:
            self._child.kill()
            self._child.wait()

    def last_words(self) -> str:
        """How it ended, and the end of its stderr. For use once its stdout has closed."""
        self._watcher.join(1)
        status = self._child.poll()
        if status is None:
            how = "closed its output"
        elif status < 0:
            how = f"was killed by signal {-status} ({signal.strsignal(-status)})"
        else:
            how = f"exited with status {status}"
        return f"The sidecar {how}." + (f"\n{self._tail.strip()}" if self._tail.strip() else "")

    def disown(self) -> None:
        """In a forked child: let go of the parent's sidecar, and never signal it."""
        self._child.returncode = 0
        _disconnect(self.input, self.output, self._errors)

    def _watch(self) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        while chunk := os.read(self._errors, 1 << 16):
            text = decoder.decode(chunk)
            self._tail = (self._tail + text)[-_KEPT_STDERR_CHARS:]
            with contextlib.suppress(Exception):  # closed, or absent
                sys.stderr.write(text)
                sys.stderr.flush()
        self._child.wait()


def close_with(owner: object, *descriptors: int) -> None:
    weakref.finalize(owner, _close, *descriptors).atexit = False


def _close(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def _disconnect(*descriptors: int) -> None:
    """Close the pipes, but keep their numbers taken."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(null, descriptor, inheritable=False)
    os.close(null)
