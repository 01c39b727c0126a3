"""Makes a case of each loader, which takes knowing its part in its process's loop."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from loadertop.analysis.findings.case import Case
from loadertop.analysis.loader_view import LoaderView, StallView
from loadertop.recording.tables import SECOND
from loadertop.recording.tally import joined
from loadertop.recording.totals import Sums, Totals


def cases(
    totals: Totals, loaders: Sequence[LoaderView], stalls_of: Mapping[int, Sequence[StallView]], is_over: bool
) -> list[Case]:
    """Of one recorder's loaders, in their order."""
    by_process: defaultdict[int, list[LoaderView]] = defaultdict(list)
    for loader in loaders:
        by_process[totals.loaders[loader.id].info.pid].append(loader)
    processes = {pid: _Process(totals, peers) for pid, peers in by_process.items()}
    found = []
    for loader in loaders:
        own = totals.loaders[loader.id]
        process = processes[own.info.pid]
        found.append(
            Case(
                loader,
                own.evidence,
                joined((own.evidence.first, own.evidence.later)),
                totals.machine,
                tuple(stalls_of[loader.id]),
                own.outlying.times,
                process.job_time(loader),
                totals.time,
                is_over,
                is_main=loader is process.main,
                holds_up_the_loop=process.is_held_up_by(loader),
            )
        )
    return found


class _Stretch(NamedTuple):
    """What some loaders' turns come to, in microseconds."""

    start: float = math.inf
    end: float = 0
    spent: float = 0

    def with_turns(self, sums: Sums) -> _Stretch:
        if not sums.end:
            return self
        return _Stretch(min(self.start, sums.start), max(self.end, sums.end), self.spent + sums.wait + sums.compute)


class _Process:
    """Summed once for all its loaders, of which a mixture of datasets may have thousands."""

    def __init__(self, totals: Totals, loaders: Sequence[LoaderView]) -> None:
        self.main = max(loaders, key=lambda each: each.spent.time)
        self._totals = totals
        self._has_prefetch_thread = any(each.thread for each in loaders)
        self._wait_inside: defaultdict[int | None, float] = defaultdict(float)
        self._loop = _Stretch()
        for loader in loaders:
            self._wait_inside[loader.inside] += loader.spent.wait
            if _is_the_loops_own(loader):
                self._loop = self._loop.with_turns(totals.loaders[loader.id].sums)

    def is_held_up_by(self, loader: LoaderView) -> bool:
        """A prefetch thread's wait is not the loop's, and a wrapper's wait is that of what it wraps."""
        is_fed_by_a_thread = loader.num_workers is None and self._has_prefetch_thread
        is_a_wrapper = 2 * self._wait_inside[loader.id] > loader.spent.wait
        return loader.thread is None and not is_a_wrapper and not is_fed_by_a_thread

    def job_time(self, loader: LoaderView) -> float:
        """Without the one first start, which a short run is dominated by and a long one does not notice."""
        own = self._totals.loaders[loader.id]
        turns = self._loop if _is_the_loops_own(loader) else self._loop.with_turns(own.sums)
        # Zipped loaders share their steps, so the sum can be more than the time that passed.
        time = min(turns.spent, max(turns.end - turns.start, 0))
        return max(time / SECOND, loader.spent.time) - own.evidence.first.startup / SECOND


def _is_the_loops_own(loader: LoaderView) -> bool:
    return loader.inside is None and loader.thread is None
