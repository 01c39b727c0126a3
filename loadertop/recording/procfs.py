"""Reads a process's state from /proc. Standard library only, since the keeper imports it."""

from __future__ import annotations

import os
from pathlib import Path


def stat_fields(folder: Path) -> list[bytes]:
    """Of a process or a thread in /proc, from its state on. The name before that may hold anything."""
    return (folder / "stat").read_bytes().rpartition(b")")[2].split()


def is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
        return stat_fields(Path(f"/proc/{pid}"))[0] != b"Z"
    except (ProcessLookupError, OverflowError):
        return False
    except OSError:  # another user's process, or a system with no /proc
        return True
