"""Finding the `sidecall` program."""

from __future__ import annotations

import os
import shutil
import sysconfig
from pathlib import Path

from sidecall._errors import SidecarError


def find_binary() -> str:
    """The program's path: `SIDECALL_BIN`, else the one beside this package, else on the PATH."""
    if chosen := os.environ.get("SIDECALL_BIN"):
        return os.path.abspath(shutil.which(chosen) or chosen)
    site = Path(__file__).parents[2]
    folders = [
        site / "bin",  # pip install --target
        site.parent.parent.parent / "bin",  # PREFIX/lib/python3.x/site-packages
        sysconfig.get_path("scripts"),
        sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user")),
    ]
    installed = shutil.which("sidecall", path=os.pathsep.join(map(str, folders)))
    if found := installed or shutil.which("sidecall"):
        return os.path.abspath(found)
    raise SidecarError(
        "The sidecall program is neither beside this Python nor on the PATH. "
        "Install the sidecall wheel again, or set SIDECALL_BIN to the program's path."
    )
