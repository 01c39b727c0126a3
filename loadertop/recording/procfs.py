"""Reads a process's state from /proc. Standard library only, since the keeper imports it."""

from __future__ import annotations

import os


def stat_fields(folder: str) -> list[bytes]:
    """Of a process or a thread in /proc, from its state on. The name before that may hold anything."""
    descriptor = os.open(f"{folder}/stat", os.O_RDONLY)  # for every worker and tick, so without a file object
    try:
        return os.read(descriptor, 4096).rpartition(b")")[2].split()
    finally:
        os.close(descriptor)


def is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
        return stat_fields(f"/proc/{pid}")[0] != b"Z"
    except (ProcessLookupError, OverflowError):
        return False
    except OSError:  # another user's process, or a system with no /proc
        return True
