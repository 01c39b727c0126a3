"""Stops a job from the top down. Standard library only, since the keeper imports it.

A shell script dies of SIGTERM and leaves the training running. Signalling the whole group would end the workers
first, and torch's error about that would break a checkpoint handler. So a process is told once its parent is gone.
"""

from __future__ import annotations

import contextlib
import os
import signal
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from loadertop.recording.procfs import stat_fields


class _Process(NamedTuple):
    pid: int
    parent: int
    session: int
    began: int  # tells it from a later process with the same pid

    def is_running(self) -> bool:
        now = _read(self.pid)
        return now is not None and now.began == self.began

    def send(self, number: int) -> None:
        if self.is_running():
            with contextlib.suppress(OSError):
                os.kill(self.pid, number)


def _read(pid: int) -> _Process | None:
    with contextlib.suppress(OSError, ValueError, IndexError):
        fields = stat_fields(f"/proc/{pid}")
        if fields[0] != b"Z":
            return _Process(pid, int(fields[1]), int(fields[3]), int(fields[19]))
    return None


def _children_by_parent() -> defaultdict[int, list[_Process]]:
    children = defaultdict(list)
    with contextlib.suppress(OSError):
        for name in os.listdir("/proc"):
            if name.isdecimal() and (process := _read(int(name))):
                children[process.parent].append(process)
    return children


class Stopping:
    """Make it just before the job is signalled, while its children can still be found. It never signals the job."""

    def __init__(self, job_pid: int) -> None:
        self._job_pid = job_pid
        self._told: dict[_Process, list[_Process]] = {}  # each with the children that it had then
        if job := _read(job_pid):
            self._told[job] = _children_by_parent()[job_pid]

    def proceed(self) -> bool:
        """Tell the children of those that have gone. False once nobody is left to wait for."""
        while gone := [each for each in self._told if not each.is_running()]:
            children = _children_by_parent()
            for parent in gone:
                for child in self._told.pop(parent):
                    if child.session == parent.session:  # else it is a daemon, and meant to outlive the job
                        self._told[child] = children[child.pid]
                        child.send(signal.SIGTERM)
        return bool(self._told)

    def send(self, number: int) -> None:
        """To those that have taken the job's place."""
        self._send(self._told, number)

    def kill(self) -> None:
        """All below the job, in any session: a launcher's ranks would otherwise keep their GPUs."""
        children = _children_by_parent()
        doomed = [each for parent, own in self._told.items() for each in (parent, *own) if each.is_running()]
        for process in doomed:
            doomed += children.pop(process.pid, ())
        self._send(doomed, signal.SIGKILL)

    def _send(self, processes: Iterable[_Process], number: int) -> None:
        for process in processes:
            if process.pid != self._job_pid:
                process.send(number)
