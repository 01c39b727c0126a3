"""Builds the view of each worker."""

from __future__ import annotations

import statistics
from collections.abc import Collection, Iterable
from itertools import chain
from operator import attrgetter, itemgetter

from loadertop.analysis.loader_view import LOOP, Doing, Latency, SlowSample, Stages, StallView, State, WorkerView
from loadertop.analysis.stalls import known_state
from loadertop.analysis.window import Window
from loadertop.recording.histogram import Histogram
from loadertop.recording.tables import SECOND, UNKNOWN, Activity
from loadertop.recording.totals import KEPT_SLOW_SAMPLES, LoaderTotals, WorkerTotals

_LEAST_FETCHES_TO_COMPARE = 3
MOST_WORKERS = 4096


def known(cell: int) -> int | None:
    return None if cell == UNKNOWN else cell


def mean(total: int, count: int) -> float | None:
    return total / count / SECOND if count > 0 else None


def latency(histogram: Histogram) -> Latency | None:
    if histogram.count <= 0:
        return None
    p50, p95, p99 = (value / SECOND for value in histogram.percentiles((50, 95, 99)))
    average = histogram.total / histogram.count / SECOND
    least, most = histogram.least / SECOND, histogram.most / SECOND
    return Latency(histogram.count, average, least, p50, p95, p99, most, dict(histogram.buckets))


def stages(workers: Collection[WorkerTotals]) -> Stages:
    return Stages(
        fetch=mean(sum(each.fetch.total for each in workers), sum(each.fetch.count for each in workers)),
        collate=mean(sum(each.collate for each in workers), sum(each.collates for each in workers)),
        handover=mean(sum(each.handover for each in workers), sum(each.handovers for each in workers)),
        worker_start=mean(sum(each.start for each in workers), sum(each.starts for each in workers)),
        worker_init=mean(sum(each.init for each in workers), sum(each.inits for each in workers)),
    )


def _own_slowest(number: int, worker: WorkerTotals, paths: dict[int, str]) -> tuple[SlowSample, ...]:
    entries = sorted(worker.slowest.times.items(), key=itemgetter(1, 0), reverse=True)
    return tuple([SlowSample(index, time / SECOND, number, paths.get(index)) for index, time in entries])


def slowest(workers: Iterable[WorkerView], by_worker: bool) -> tuple[SlowSample, ...]:
    """Slowest first. A stream numbers its items in each worker, so there the same number is another item."""
    found: dict[tuple[int, int], SlowSample] = {}
    samples = chain.from_iterable(each.slowest_samples for each in workers)
    for sample in sorted(samples, key=attrgetter("seconds"), reverse=True):
        found.setdefault((sample.index, sample.worker if by_worker else 0), sample)
        if len(found) == KEPT_SLOW_SAMPLES:
            break
    return tuple(found.values())


def doing(window: Window, totals: LoaderTotals, worker: int, stalls: Collection[StallView], is_live: bool) -> Doing:
    # Of several passes at once, the one that the loop is waiting on, or else the latest that is not over.
    row = min(reversed(window.doings(totals.info.id, worker)), key=_dullness, default=None)
    if row is None:
        return Doing(State.DIED, pid=known(totals.dead[worker])) if worker in totals.dead else Doing()
    stall = next((each for each in stalls if each.is_ongoing and each.worker == worker), None)
    process = window.processes.get(row.pid) if is_live and row.state != State.DIED else None
    return Doing(
        known_state(row.state),
        None if row.elapsed == UNKNOWN else row.elapsed / SECOND,
        known(row.sample),
        known(row.ready),
        known(row.awaited_worker),
        stall,
        known(row.pid),
        process.cpu_permille / 1000 if process and process.cpu_permille != UNKNOWN else None,
        process.rss_kib * 1024 if process and process.rss_kib != UNKNOWN else None,
    )


def _dullness(row: Activity) -> int:
    return 2 if row.state == State.FINISHED else 1 if row.state in (State.COMPUTING, State.AHEAD) else 0


def worker_views(
    totals: LoaderTotals,
    count: int,
    window: Window,
    stalls: Collection[StallView],
    call: Activity | None,
    is_live: bool,
) -> dict[int, WorkerView]:
    """By number, with LOOP for the fetches that the loop makes itself. `call` is the wait in progress."""
    workers = {number: WorkerTotals() for number in range(min(count, MOST_WORKERS)) if number not in totals.workers}
    workers |= totals.workers
    blames = {number: each.blame for number, each in workers.items()}
    if call and call.awaited_worker != UNKNOWN and call.awaited_worker in blames:
        blames[call.awaited_worker] += call.elapsed
    all_blame = sum(blames.values())
    fetches = {number: latency(each.fetch) for number, each in workers.items()}
    medians = {number: each.p50 for number, each in fetches.items() if each and each.count >= _LEAST_FETCHES_TO_COMPARE}
    views = {}
    for number, each in sorted(workers.items()):
        others = [median for other, median in medians.items() if other != number]
        usual = statistics.median(others) if others and number in medians else 0
        views[number] = WorkerView(
            number,
            doing(window, totals, number, stalls, is_live),
            totals.sums.batches if number == LOOP else each.batches,
            each.errors,
            blames[number] / SECOND,
            blames[number] / all_blame if all_blame > 0 else None,
            fetches[number],
            medians[number] / usual if usual > 0 else None,
            stages([each]),
            _own_slowest(number, each, totals.evidence.paths),
        )
    return views
