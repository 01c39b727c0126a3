"""The whole run in a fixed number of columns, for charts that are the same size however long it was. NaN is unknown."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from loadertop.analysis import scan
from loadertop.analysis.bins import Floats, edges, spread
from loadertop.analysis.loader_view import LOOP, LoaderView, State
from loadertop.analysis.recording import Recording
from loadertop.analysis.series import GPU_READING_LASTS, smoothed_by_rounds
from loadertop.analysis.snapshot import Snapshot
from loadertop.analysis.steps import Steps
from loadertop.analysis.window import Rows
from loadertop.recording.tables import SECOND

COLUMNS = 300
_AT_WORK = (State.STARTING, State.INITIALIZING, State.OPENING, State.FETCHING, State.COLLATING)
# Machine readings: the column of each, and what one of it is worth.
_MACHINE = {
    "job_cpu": ("job_cpu_permille", 1e-3),
    "memory": ("memory_used_mib", 1 << 20),
    "shm": ("shm_used_kib", 1 << 10),
    "disk_read": ("disk_read_kib_per_s", 1 << 10),
}


@dataclass(frozen=True)
class LoaderHistory:
    wait_share: Floats
    throughput: Floats  # samples a second, or batches where samples are not known
    waiting: Floats  # `wait_share`, not smoothed
    busy: dict[int, Floats]  # by worker, the share of each column that it worked


@dataclass(frozen=True)
class History:
    loaders: dict[int, LoaderHistory]
    machine: dict[str, Floats]  # job_cpu in cores, memory and shm in bytes, disk_read in bytes a second, gpu_busy


def _ratio(amounts: Floats, times: Floats) -> Floats:
    ratio: Floats = np.divide(amounts, times, out=np.full(COLUMNS, np.nan), where=times > 1)
    return ratio


class _LoaderSums:
    def __init__(self, loader: LoaderView, bounds: Floats) -> None:
        self._loader, self._bounds = loader, bounds
        self._waited, self._computed, self._got = np.zeros((3, COLUMNS))
        self._worked: dict[int, Floats] = defaultdict(lambda: np.zeros(COLUMNS))

    def add_steps(self, steps: Steps) -> None:
        self._waited += steps.waited(self._bounds)
        self._computed += steps.computed(self._bounds)
        self._got += steps.delivered(
            steps.batches if self._loader.spent.samples is None else steps.samples, self._bounds
        )

    def add_work(self, worker: int, starts: Rows, durations: Rows) -> None:
        self._worked[worker] += spread(starts, np.maximum(durations, 0), self._bounds)

    def add_unfinished(self, snapshot: Snapshot) -> None:
        """A hang has no row of its own yet."""
        window, number = snapshot.hosts[self._loader.host].window, self._loader.id
        now = window.time
        self.add_steps(Steps.of(window, number, now, since=now + 1))
        for row in window.now:
            if row.loader == number and row.state in _AT_WORK and row.elapsed > 0:
                self.add_work(row.worker, np.array([now - row.elapsed]), np.array([row.elapsed]))

    def history(self) -> LoaderHistory:
        spent, width = self._waited + self._computed, self._bounds[1] - self._bounds[0]
        waited, got, time = (smoothed_by_rounds(self._loader, each, width) for each in (self._waited, self._got, spent))
        time[spent <= 1] = 0
        busy = {worker: np.minimum(each / width, 1) for worker, each in self._worked.items() if worker != LOOP}
        return LoaderHistory(_ratio(waited, time), _ratio(got * SECOND, time), _ratio(self._waited, spent), busy)


def history(recording: Recording, snapshot: Snapshot, loaders: Collection[LoaderView]) -> History:
    bounds = edges(0, max(snapshot.time, 1e-3), COLUMNS)
    sums = {loader.id: _LoaderSums(loader, bounds) for loader in loaders}
    readings: dict[str, Floats] = defaultdict(lambda: np.zeros((2, COLUMNS)))
    for piece in scan.pieces(recording, snapshot):
        for number, calls in scan.grouped(piece.calls(), "loader"):
            if number in sums:
                wait, compute = np.maximum(calls["wait"], 0), np.maximum(calls["compute"], 0)
                sums[number].add_steps(Steps(calls["start"], wait, compute, calls["batches"], calls["samples"]))
        for number, work in scan.grouped(piece.work(), "loader"):
            if number in sums:
                for worker, rows in scan.grouped(work, "worker"):
                    sums[number].add_work(worker, rows["start"], rows["duration"])
        for name, ends, lengths, values in _readings(piece):
            starts, lengths, values = (each[values >= 0] for each in (ends - lengths, lengths, values))
            readings[name] += (spread(starts, lengths, bounds, values * lengths), spread(starts, lengths, bounds))
    for each in sums.values():
        each.add_unfinished(snapshot)
    return History(
        {number: each.history() for number, each in sums.items()},
        {name: _ratio(*each) for name, each in readings.items() if each[1].any()},
    )


def _readings(piece: scan.Piece) -> Iterator[tuple[str, Rows, Rows, Rows]]:
    machine, gpus = piece.machine(), piece.gpus()
    for name, (column, unit) in _MACHINE.items():
        yield name, machine["time"], np.maximum(machine["interval"], 0), machine[column] * float(unit)
    yield "gpu_busy", gpus["time"], np.full(len(gpus), GPU_READING_LASTS), gpus["percent"] / 100
