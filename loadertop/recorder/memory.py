"""How much more memory a process could take before the kernel kills something."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import NamedTuple

from loadertop.recorder.cores import cgroup_folders

# The files of cgroup versions 2 and 1: the limit, the use, and the names of the caches in `memory.stat`.
_VERSIONS = (
    ("memory.max", "memory.current", ("active_file", "inactive_file")),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
)
# Version 1 spells "no limit" as a number near 2**63.
_NO_LIMIT = 1 << 62


class Limit(NamedTuple):
    folder: Path
    size: int
    use_file: str
    caches: tuple[str, str]


def limits(pid: int, root: Path = Path("/")) -> list[Limit]:
    """Of each of a process's cgroups that has one."""
    found = []
    for folder in cgroup_folders(pid, root, "memory"):
        for limit_file, use_file, caches in _VERSIONS:
            with contextlib.suppress(OSError, ValueError):
                found.append(Limit(folder, int((folder / limit_file).read_text()), use_file, caches))
    return [each for each in found if each.size < _NO_LIMIT]


def free_bytes(known_limits: list[Limit], available: int) -> int:
    """The least of what the machine has `available` and what each limit leaves."""
    for folder, size, use_file, caches in known_limits:
        with contextlib.suppress(OSError, ValueError, KeyError):
            used = int((folder / use_file).read_text())
            counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            available = min(available, max(size - used + sum(int(counts[name]) for name in caches), 0))
    return available
