"""`as_user.py ID PROGRAM ...`, run by root, runs the program as an ordinary user.

Python and this checkout may lie in root's home. So in a mount namespace of its own, a folder that
the user cannot enter is replaced by one that holds only those.
"""

import ctypes
import os
import sys
from pathlib import Path

CLONE_NEWNS, MS_BIND, MS_REC, MS_PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000
libc = ctypes.CDLL(None, use_errno=True)


def check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def mount(source, target, kind, flags):
    check(libc.mount(os.fsencode(source), os.fsencode(target), kind, flags, None))


def closed_folders_above(path):
    return [each for each in reversed(path.parents) if not each.stat().st_mode & 0o001]


user, argv = int(sys.argv[1]), sys.argv[2:]
checkout = Path(__file__).parents[2]
needed = [sys.base_prefix, checkout, checkout / os.environ.get("CARGO_TARGET_DIR", "target")]
if hidden := [each for each in map(Path, needed) if closed_folders_above(each)]:
    check(libc.unshare(CLONE_NEWNS))
    mount("none", "/", None, MS_REC | MS_PRIVATE)
    for path, descriptor in [(each, os.open(each, os.O_PATH)) for each in hidden]:
        while path.exists() and (closed := closed_folders_above(path)):
            mount("none", closed[0], b"tmpfs", 0)
        path.mkdir(parents=True, exist_ok=True)
        mount(f"/proc/self/fd/{descriptor}", path, None, MS_BIND | MS_REC)
os.setgroups([])
os.setgid(user)
os.setuid(user)
os.execv(argv[0], argv)
