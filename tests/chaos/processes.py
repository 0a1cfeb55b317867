"""Finding and signalling the run's own processes, and no others. Linux only."""

import contextlib
import ctypes
import os
import re
import signal
from pathlib import Path
from typing import NamedTuple

PR_SET_CHILD_SUBREAPER = 36
# The writer's three, and two for each connection of four readers and three chores.
STORE_DESCRIPTORS = 3 + 2 * 7
# The one watcher of the state folder, which is made when a request first waits for another process.
WATCHER_DESCRIPTORS = 3
# A variable with a sidecar's number, which its descendants inherit. It says whose an orphan is.
MARK = "CHAOS_SIDECAR"
# How the command line of a sandbox's warden begins.
WARDEN = "sidecall\0__sandbox"


def adopt_orphans():
    """Whatever outlives a sidecar becomes a child of this process, so none can hide."""
    assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0


def read(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def children(pid):
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    return [int(child) for id in threads for child in read(pid, f"task/{id}/children").split()]


def mark_of(pid):
    found = re.search(rf"(?:^|\0){MARK}=(\d+)", read(pid, "environ"))
    return int(found[1]) if found else None


def live_orphans(number, started):
    """Reaps the adopted processes that have ended, and returns the others that may be this
    sidecar's. `started` are the children that were not adopted."""
    adopted = set(children(os.getpid())) - set(started)
    # Another thread restarts the database, so its id may not be known yet.
    adopted = [pid for pid in adopted if read(pid, "comm") not in ("postgres\n", "")]
    alive = [pid for pid in adopted if os.waitpid(pid, os.WNOHANG)[0] == 0]
    return [pid for pid in alive if mark_of(pid) in (number, None)]


def target_of(descriptor):
    try:
        return os.readlink(descriptor)
    except OSError:
        return ""


class Found(NamedTuple):
    pid: int
    parent: int
    kind: str


def of_tools(sidecar):
    """The processes that run a sidecar's tools. A killed template's forks are this process's."""
    found = []
    for pid in children(sidecar):
        line = read(pid, "cmdline")
        if line.startswith(WARDEN):
            # A warden is never harmed: the children of a tool are known to outlive a killed one.
            found += [Found(worker, pid, "sandboxed") for worker in children(pid)[:1]]
        elif "sidecall._worker" in line:
            is_template = "SIDECALL_FORK_FD" in read(pid, "environ")
            found.append(Found(pid, sidecar, "template" if is_template else "spawned"))
        elif "light_server" in line or "command.sh" in line:
            found.append(Found(pid, sidecar, "light" if "light_server" in line else "command"))
    for parent in [os.getpid(), *(each.pid for each in found if each.kind == "template")]:
        for pid in children(parent):
            is_fork = "sidecall._worker" in read(pid, "cmdline") and status(pid)[3:4] == [str(pid)]
            if is_fork and mark_of(pid) == mark_of(sidecar):
                found.append(Found(pid, parent, "fork"))
    return found


def status(pid):
    """Its state, parent, group and session, and more."""
    return read(pid, "stat").rpartition(") ")[2].split()


def descriptors(pid):
    return [target_of(path) for path in Path(f"/proc/{pid}/fd").iterdir()]


def connections(pid):
    """How many TCP sockets it has."""
    sockets = {f"socket:[{row.split()[9]}]" for row in read(pid, "net/tcp").splitlines()[1:]}
    return len(sockets.intersection(descriptors(pid)))


def spare_descriptors(pid):
    """A sidecar's descriptors beyond its store's, and the pipes and handles of its processes."""
    targets = descriptors(pid)
    of_store = min(sum("store.db" in target for target in targets), STORE_DESCRIPTORS)
    of_store += connections(pid) + WATCHER_DESCRIPTORS * ("anon_inode:inotify" in targets)
    kinds = [each.kind for each in of_tools(pid)]
    of_processes = 4 * len(children(pid)) + kinds.count("template") + 3 * kinds.count("fork")
    return len(targets) - of_store - of_processes


class Child:
    """A hold on a process that was found, which no later process with the same id can inherit."""

    def __init__(self, found):
        self.pid, self.kind, self.handle = found.pid, found.kind, os.pidfd_open(found.pid)
        state, parent, *_ = status(found.pid) or ["Z", 0]
        if state == "Z" or int(parent) != found.parent:
            self.close()
            raise ProcessLookupError(found.pid)

    def send(self, signal_number):
        """False if it has gone."""
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.handle, signal_number)
            return True
        return False

    def close(self):
        os.close(self.handle)
