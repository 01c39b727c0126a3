"""Looks at a stalled thread from outside, without stopping it or sending it a signal."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from loadertop.probe.ownership import OWN_FILES, TORCH_DATA, is_library
from loadertop.recording.procfs import stat_fields

_SPY_PATIENCE_S = 10
_TORCH_FETCH = os.path.join(TORCH_DATA, "_utils", "")


def kernel_state(pid: int, thread: int) -> tuple[str | None, str | None]:
    """The thread's state letter, and the kernel function that it sleeps in."""
    folder = Path(f"/proc/{pid}/task/{thread or pid}")
    letter = function = None
    with contextlib.suppress(OSError, IndexError):
        letter = stat_fields(str(folder))[0].decode()
        function = (folder / "wchan").read_text().strip()
    return letter, None if function in ("", "0") or letter == "R" else function


class Spy:
    """py-spy's reading of one thread's stack. It is there some time later, if at all."""

    def __init__(self, pid: int, ident: int) -> None:
        self.stack: list[tuple[str, str, int, bool]] | None = None
        program = shutil.which("py-spy") or shutil.which("py-spy", path=os.path.dirname(sys.executable))
        if program:
            threading.Thread(target=self._dump, args=(program, pid, ident), name="py-spy", daemon=True).start()

    def _dump(self, program: str, pid: int, ident: int) -> None:
        # Without --nonblocking it would pause the process, which makes some system calls fail.
        command = [program, "dump", "--nonblocking", "--json", "--pid", str(pid)]
        with contextlib.suppress(OSError, subprocess.SubprocessError, ValueError, KeyError, TypeError):
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SPY_PATIENCE_S)
            for thread in json.loads(done.stdout):
                if thread["thread_id"] % (1 << 63) == ident:
                    self.stack = _inside_the_loader(thread["frames"])


def _inside_the_loader(frames: list[dict[str, Any]]) -> list[tuple[str, str, int, bool]]:
    """py-spy lists the innermost first."""
    stack = []
    for frame in frames:
        file = frame["filename"]
        if (_TORCH_FETCH in file and frame["name"] in ("fetch", "_worker_loop")) or file.endswith("probe/wrappers.py"):
            break
        if not file.startswith(OWN_FILES) and not file.endswith(_TORCH_FETCH + "fetch.py"):
            stack.append((frame["name"], file, frame["line"], not is_library(file)))
    return stack[::-1]
