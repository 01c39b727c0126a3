"""Picks a stretch of a run short enough to show each batch, and gives its lanes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from loadertop.analysis.lanes import Cell, Lanes
from loadertop.analysis.loader_view import LOOP, LoaderView, StallView
from loadertop.analysis.recording import Recording
from loadertop.analysis.snapshot import Snapshot
from loadertop.recording.tables import SECOND

COLUMNS = 600
_LEAST_STEPS = 40
_ROUNDS = 6
_LONGEST_S = 240  # a snapshot holds the rows of a little more


@dataclass(frozen=True)
class CloseUp:
    start: float
    end: float
    stall: StallView | None  # that it was chosen for
    loop: list[Cell]
    workers: dict[int, list[Cell]]


def close_up(recording: Recording, snapshot: Snapshot, loader: LoaderView, workers: Iterable[int]) -> CloseUp | None:
    """The onset of the longest stall, or else the middle of the latest epoch of a usual length."""
    if not loader.epochs or not loader.spent.time:
        return None
    step = loader.spent.time / max(loader.spent.batches, 1)
    if loader.waits and loader.steps:
        step = loader.waits.mean + loader.steps.mean  # without a hang that is still going on
    span = min(step * max(_LEAST_STEPS, _ROUNDS * loader.round_length), _LONGEST_S)
    stall = max((each for each in snapshot.stalls if each.loader == loader.id), key=lambda s: s.duration, default=None)
    if stall:
        start = max(stall.start - span / 2, 0)
        end = min(stall.start + min(stall.duration, 2 * span) + span / 2, start + _LONGEST_S, snapshot.time)
    else:
        most = max(epoch.spent.batches for epoch in loader.epochs)
        epoch = [epoch for epoch in loader.epochs if epoch.spent.batches * 2 >= most][-1]
        middle = (epoch.start + epoch.end) / 2
        start, end = max(middle - span / 2, epoch.start), min(middle + span / 2, epoch.end)
    # A second later, for the rows that were still on their way.
    is_loaded = end + 1 >= snapshot.time and loader.host == snapshot.focus
    then = snapshot if is_loaded else recording.snapshot(min(end + 1, snapshot.time), loader.id, is_advised=False)
    view = next((each for each in then.loaders if each.id == loader.id), None)
    start = max(start, then.window.start / SECOND)  # a very fast loader's rows do not all fit
    if view is None or end - start < 1e-4:
        return None
    lanes = Lanes(then, view, start, end, COLUMNS)
    return CloseUp(start, end, stall, lanes.loop(), {each: lanes.worker(each) for each in workers if each != LOOP})
