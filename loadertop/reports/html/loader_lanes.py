"""A loader's two sets of lanes: the whole run, and a close-up with every batch."""

from __future__ import annotations

import math
from collections.abc import Sequence

from loadertop.analysis import stalls, units
from loadertop.analysis.closeup import CloseUp
from loadertop.analysis.history import COLUMNS, LoaderHistory
from loadertop.analysis.lanes import Cell
from loadertop.analysis.loader_view import LOOP, StallView
from loadertop.reports.html import charts
from loadertop.reports.html.markup import Markup

_KINDS = {
    Cell.STARTING: "starting",
    Cell.SOME_FETCH: "work.faint",
    Cell.FETCH: "work",
    Cell.NEXT_FETCH: "work.half",
    Cell.STALL: "stall",
    Cell.ERROR: "error",
    Cell.COMPUTE: "compute",
    Cell.SOME_WAIT: "wait.half",
    Cell.WAIT: "wait",
}
_MEANINGS = {
    "compute": "loop computes",
    "wait": "loop waits",
    "starting": "worker starts",
    "work": "worker is busy",
    "stall": "stall",
    "error": "failed fetch",
}


def stretches(found: Sequence[StallView], duration: float) -> list[charts.Stretch]:
    return [(stall.start / duration, (stall.start + stall.duration) / duration) for stall in found] if duration else []


def whole_run(history: LoaderHistory, workers: Sequence[int], found: Sequence[StallView], duration: float) -> Markup:
    rows = {LOOP: [_waiting(share) for share in history.waiting.tolist()]}
    for worker in workers:
        busy = history.busy[worker].tolist() if worker in history.busy else [0] * COLUMNS
        rows[worker] = [_busy(share) for share in busy]
    for worker, cells in rows.items():
        stalled = charts.covered(stretches([each for each in found if each.worker == worker], duration), COLUMNS)
        cells[:] = ["stall" if is_stalled else cell for cell, is_stalled in zip(cells, stalled, strict=True)]
    note = f"A column is {units.duration(duration / COLUMNS)}. The stronger the colour, the more of it."
    return _lanes("The whole run", note, rows, 0, duration)


def close_up(view: CloseUp) -> Markup:
    rows = {
        worker: [_KINDS.get(cell, "") for cell in cells] for worker, cells in {LOOP: view.loop, **view.workers}.items()
    }
    chosen = (
        f"at the longest stall, in {stalls.who(view.stall.worker)}" if view.stall else "from the middle of an epoch"
    )
    note = f"{units.duration(view.end - view.start)} {chosen}."
    note += " Fetches alternate in shade." if any(Cell.NEXT_FETCH in cells for cells in view.workers.values()) else ""
    return _lanes("Close-up", note, rows, view.start, view.end)


def _lanes(title: str, note: str, rows: dict[int, list[str]], start: float, end: float) -> Markup:
    used = {cell.partition(".")[0] for cells in rows.values() for cell in set(cells)}
    drawn = [charts.lane("loop" if worker == LOOP else f"worker {worker}", cells) for worker, cells in rows.items()]
    return charts.lanes(title, note, drawn, start, end, [pair for pair in _MEANINGS.items() if pair[0] in used])


def _waiting(share: float) -> str:
    if math.isnan(share):
        return ""
    return "wait" if share > 0.7 else "wait.half" if share > 0.35 else "wait.faint" if share > 0.1 else "compute"


def _busy(share: float) -> str:
    return "work" if share > 0.85 else "work.half" if share > 0.45 else "work.faint" if share > 0.02 else ""
