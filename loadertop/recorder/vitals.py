"""The costlier readings of loops and workers, taken sparingly: descriptors, private memory and threads."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import time
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path

import psutil

from loadertop.recorder import cores
from loadertop.recorder.processes import age
from loadertop.recording.tables import LOOP, UNKNOWN, Activity, State, Vitals

_WORKING = (State.FETCHING, State.COLLATING, State.AHEAD, State.HANDING_OVER)
_LOOPING = (State.WAITING, State.COMPUTING)
_SIZE_GAP_S = 0.9
_EAGER_S = 20
_LONGEST_GAP_S = 20
# Reading private memory stalls the process's page faults, for about this long a byte until it has been timed.
_STALL_S_A_BYTE = 0.016 / 2**30
_MOST_STALLED_SHARE = 0.005
# It takes the recorder as long. Once a run has settled, all workers but each loader's first share this much of a core.
_MOST_SHARE_FOR_OTHERS = 0.001
_HARMLESS_STALL_S = 0.03
_MAPPING = re.compile(rb"\nPrivate_Dirty: +(\d+) kB\n(?:.*\n)*?Anonymous: +(\d+)")
_MOST_THREADS = 512
_REMEMBERED_PROCESSES = 1024


@dataclass
class _Watched:
    process: psutil.Process
    since: float
    rss: int = 0
    sized_at: float = 0
    read_at: float | None = None
    stall_s: float = 0

    def is_due(self, now: float) -> bool:
        stall_s = self.stall_s or self.rss * _STALL_S_A_BYTE
        is_eager = now - self.since < _EAGER_S and stall_s < _HARMLESS_STALL_S
        if is_eager:
            return self.read_at is None or now - self.read_at >= 0.9
        gap = max(stall_s / _MOST_STALLED_SHARE, min((now - self.since) / _EAGER_S, _LONGEST_GAP_S))
        return now - (self.read_at or self.since) >= gap


class VitalsSampler:
    def __init__(self) -> None:
        self._watched: OrderedDict[int, _Watched] = OrderedDict()
        self._turns = itertools.count()
        self._settles_at: float | None = None
        self._others_due_at = 0.0

    def last_rss(self, pid: int) -> int | None:
        return (self._watched[pid].rss or None) if pid in self._watched else None

    def sample(self, activity: list[Activity]) -> list[Vitals]:
        now, turn = time.monotonic(), next(self._turns)
        workers = [
            row for row in activity if row.worker != LOOP and row.state in _WORKING and self._watch(row.pid, now)
        ]
        rows = []
        for loop in activity:
            if loop.worker == LOOP and loop.state in _LOOPING and not loop.is_startup:
                own = [row.pid for row in workers if row.loader == loop.loader]
                watched = self._watch(loop.pid, now) if own else None
                if watched and (now - watched.since < _EAGER_S or turn % 4 == 0):
                    with contextlib.suppress(psutil.Error, OSError, AttributeError):
                        rows.append(self._of_loop(loop, watched.process, own))
        with contextlib.suppress(psutil.Error, OSError):
            rows += self._of_due_worker(workers, now, turn)
        return rows

    def _of_due_worker(self, workers: list[Activity], now: float, turn: int) -> list[Vitals]:
        workers = sorted(workers, key=lambda row: (row.loader, row.worker))
        firsts = {row.loader: row for row in reversed(workers)}.values()
        due = [
            row
            for row in workers
            if self._watched[row.pid].is_due(now) and (row in firsts or now >= self._others_due_at)
        ]
        if not due:
            return []
        # Every other turn goes to the same worker, so that even a short run has one with a trend.
        chosen = min(due, key=lambda row: self._watched[row.pid].read_at or 0) if turn % 2 else due[0]
        reading = self._of_worker(chosen, now)
        self._settles_at = self._settles_at or now + _EAGER_S
        if now >= self._settles_at and chosen not in firsts:
            self._others_due_at = now + self._watched[chosen.pid].stall_s / _MOST_SHARE_FOR_OTHERS
        return [reading]

    def _watch(self, pid: int, now: float) -> _Watched | None:
        try:
            watched = self._watched.get(pid) or self._watched.setdefault(pid, _Watched(psutil.Process(pid), now))
            if not watched.rss or now - watched.sized_at >= _SIZE_GAP_S:
                watched.rss, watched.sized_at = watched.process.memory_info().rss or watched.rss, now
        except (psutil.Error, ValueError):
            return None
        self._watched.move_to_end(pid)
        if len(self._watched) > _REMEMBERED_PROCESSES:
            self._watched.popitem(last=False)
        return watched

    def _of_loop(self, loop: Activity, process: psutil.Process, workers: list[int]) -> Vitals:
        allowed = {cpu for pid in workers for cpu in cores.allowed_cpus(self._watched[pid].process)}
        return Vitals(
            loop.loader,
            LOOP,
            loop.pid,
            descriptors=process.num_fds(),
            descriptor_limit=max(process.rlimit(psutil.RLIMIT_NOFILE)[0], UNKNOWN),
            worker_millicores=1000 * len(allowed),
        )

    def _of_worker(self, worker: Activity, now: float) -> Vitals:
        watched = self._watched[worker.pid]
        began, watched.read_at = time.thread_time(), now
        private, anonymous = _anonymous_kib(worker.pid)
        watched.stall_s = time.thread_time() - began
        row = Vitals(worker.loader, worker.worker, worker.pid, private or UNKNOWN, anonymous)
        times, lived = _runnable_times(worker.pid), age(watched.process)
        if not any(times) or lived <= 0:
            return row
        busy = sum(each >= max(times) / 10 for each in times)
        return row._replace(runnable_permille=round(sum(times) / 1e6 / lived), busy_threads=busy)


def _anonymous_kib(pid: int) -> tuple[int, int]:
    """Its private part, and all of it. psutil's USS would count a memory-mapped dataset as it is read."""
    mappings = [tuple(map(int, each)) for each in _MAPPING.findall(Path(f"/proc/{pid}/smaps").read_bytes())]
    return sum(map(min, mappings)), sum(anonymous for _, anonymous in mappings)


def _runnable_times(pid: int) -> list[int]:
    """For each thread, the nanoseconds that it has been on a CPU or queued for one."""
    times = []
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task")[:_MOST_THREADS]:
            with contextlib.suppress(OSError, ValueError):
                times.append(sum(map(int, Path(f"/proc/{pid}/task/{thread}/schedstat").read_bytes().split()[:2])))
    return times
