"""What a worker or a loop did in each column of a timeline."""

from __future__ import annotations

import math
from collections.abc import Iterable
from enum import IntEnum

import numpy as np

from loadertop.analysis.bins import Floats, edges, ratios, spread, spread_by_row
from loadertop.analysis.loader_view import LOOP, LoaderView
from loadertop.analysis.series import Series
from loadertop.analysis.snapshot import Snapshot
from loadertop.analysis.steps import Steps
from loadertop.analysis.window import Rows
from loadertop.recording.tables import SECOND, Result, State


class Cell(IntEnum):
    NOTHING = 0  # before the run, outside an epoch, or not loaded
    IDLE = 1
    STARTING = 2
    SOME_FETCH = 3
    FETCH = 4
    NEXT_FETCH = 5  # every other fetch, once they are wide enough to tell apart
    STALL = 6
    ERROR = 7
    COMPUTE = 8
    SOME_WAIT = 9
    WAIT = 10
    SOME_STAGE = 11
    STAGE = 12


_CELLS = tuple(Cell)


class Lanes:
    def __init__(self, snapshot: Snapshot, loader: LoaderView, start: float, end: float, columns: int) -> None:
        self.start, self.end, self.columns = start, end, columns
        self._snapshot = snapshot
        self._loader = loader
        self._now = snapshot.window.time
        self._bounds = edges(start, end, columns)
        self._width = self._bounds[1] - self._bounds[0]
        work = snapshot.window.work[np.searchsorted(snapshot.window.work["time"], self._bounds[0]) :]
        self._work = work[work["loader"] == loader.id]
        epochs = [epoch for epoch in loader.epochs if epoch.end >= start and epoch.start <= end]
        self._in_epoch = (
            self._shares([epoch.start * SECOND for epoch in epochs], [(e.end - e.start) * SECOND for e in epochs]) > 0
        )
        self._lanes: dict[int, Rows] = {}
        self._is_loaded = self._bounds[1:] > snapshot.window.start

    @classmethod
    def ending_at(cls, snapshot: Snapshot, loader: LoaderView, end: float, span: float, columns: int) -> Lanes:
        """On a fixed grid, so that live lanes move along and do not shimmer."""
        end = math.floor(end * columns / span) * span / columns
        return cls(snapshot, loader, end - span, end, columns)

    def column(self, seconds: float) -> int:
        return math.floor((seconds - self.start) / (self.end - self.start) * self.columns + 1e-9)

    def wait_share(self, count: int) -> Series:
        bounds = edges(self.start, self.end, count)
        steps = Steps.of(self._snapshot.window, self._loader.id, self._now, bounds[0])
        waited = steps.waited(bounds)
        return Series(ratios(waited, waited + steps.computed(bounds)), self.end - self.start)

    def ready(self, count: int) -> Series:
        """How many batches were ready when the loop last asked for one."""
        bounds, calls = edges(self.start, self.end, count), self._snapshot.window.calls
        calls = calls[(calls["loader"] == self._loader.id) & (calls["ready"] >= 0)]
        starts, lengths = (
            calls["start"] - np.maximum(calls["compute"], 0),
            calls["wait"] + np.maximum(calls["compute"], 0),
        )
        weighted = spread(starts, lengths, bounds, calls["ready"] * lengths)
        return Series(ratios(weighted, spread(starts, lengths, bounds)), self.end - self.start)

    def worker(self, number: int) -> list[Cell]:
        if number not in self._lanes:
            # All at once, which takes hardly longer than one.
            numbers = sorted({number, *(worker.id for worker in self._loader.workers)})
            self._lanes = dict(zip(numbers, self._workers(np.array(numbers)), strict=True))
        return self._finish(self._lanes[number])

    def _workers(self, numbers: Rows) -> Rows:
        def shares(rows: Rows, starts: Rows, lengths: Rows) -> Floats:
            each: Floats = spread_by_row(rows, starts, lengths, self._bounds, len(numbers)) / self._width
            return each

        def listed(spans: Iterable[tuple[int, float, float]]) -> Floats:
            cells = np.array([span for span in spans if span[0] in known]).reshape(-1, 3)
            return shares(np.searchsorted(numbers, cells[:, 0]), cells[:, 1], cells[:, 2])

        def of_work(chosen: Rows) -> Floats:
            return shares(lane[chosen], start[chosen], duration[chosen])

        def in_progress(*states: State) -> Floats:
            return listed((row.worker, self._now - row.elapsed, row.elapsed) for row in now if row.state in states)

        known, loader = set(numbers.tolist()), self._loader
        now = [row for row in self._snapshot.window.now if row.loader == loader.id and row.elapsed > 0]
        is_known = np.isin(self._work["worker"], numbers)
        worker, start, duration, result, task = (
            self._work[name][is_known] for name in ("worker", "start", "duration", "result", "task")
        )
        lane = np.searchsorted(numbers, worker)
        is_fetch, is_error = result <= Result.NOTHING, result == Result.ERROR
        busy = of_work(is_fetch) + in_progress(State.FETCHING, State.COLLATING)
        starting = of_work(~is_fetch) + in_progress(State.STARTING, State.INITIALIZING, State.OPENING)
        stalls = (each for each in self._snapshot.stalls if each.loader == loader.id)
        votes = np.where(duration > 2 * self._width, 1, -1) * is_fetch
        is_mostly_wide = np.bincount(lane, votes, len(numbers))[:, None] > 0
        every_other = of_work(is_fetch & (task // max(loader.num_workers or 1, 1) % 2 == 1))

        cells = np.tile(np.where(self._in_epoch, Cell.IDLE, Cell.NOTHING), (len(numbers), 1))
        cells[busy > 0.02] = Cell.SOME_FETCH
        cells[busy > 0.7] = Cell.FETCH
        cells[(busy > 0.7) & is_mostly_wide & (every_other > 0.5)] = Cell.NEXT_FETCH
        cells[starting > np.maximum(busy, 0.3)] = Cell.STARTING
        cells[listed((each.worker, each.start * SECOND, each.duration * SECOND) for each in stalls) > 0.1] = Cell.STALL
        cells[shares(lane[is_error], (start + duration)[is_error], np.ones(is_error.sum())) > 0] = Cell.ERROR
        return cells

    def loop(self) -> list[Cell]:
        steps = Steps.of(self._snapshot.window, self._loader.id, self._now, self._bounds[0])
        waited, computed = steps.waited(self._bounds) / self._width, steps.computed(self._bounds) / self._width
        for row in self._snapshot.window.now:
            if (row.loader, row.worker, row.state) == (self._loader.id, LOOP, State.COMPUTING):
                computed += self._shares([self._now - row.elapsed], [row.elapsed])
        spent = waited + computed
        cells = np.where(spent > 0.02, Cell.COMPUTE, Cell.NOTHING)
        cells[(spent > 0.02) & (waited > 0.15 * spent)] = Cell.SOME_WAIT
        cells[(spent > 0.02) & (waited > 0.6 * spent)] = Cell.WAIT
        return self._finish(cells)

    def stage(self, worker: int, stage: int) -> list[Cell]:
        rows = self._snapshot.window.stages
        rows = rows[(rows["stage"] == stage) & (rows["worker"] == worker) & (rows["loader"] == self._loader.id)]
        shares = spread(rows["start"], rows["length"], self._bounds, rows["spent"]) / self._width
        return self._finish(np.where(shares > 0.6, Cell.STAGE, np.where(shares > 0, Cell.SOME_STAGE, Cell.NOTHING)))

    def _shares(self, starts: object, lengths: object) -> Floats:
        shares: Floats = spread(np.asarray(starts), np.asarray(lengths), self._bounds) / self._width
        return shares

    def _finish(self, cells: Rows) -> list[Cell]:
        return [_CELLS[cell] for cell in (cells * self._is_loaded).tolist()]
