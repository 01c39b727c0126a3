"""Builds the view of a loader and of its epochs."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from msgspec.structs import replace

from loadertop.analysis import inside, workers
from loadertop.analysis.code import CodeView
from loadertop.analysis.findings.case import INLINE_RECEIVING_S, RECEIVING_S
from loadertop.analysis.loader_view import LOOP, Course, EpochView, LoaderView, Spent, StallView, State
from loadertop.analysis.steps import Steps, call_in_progress
from loadertop.analysis.window import Window
from loadertop.recording.histogram import merged
from loadertop.recording.tables import SECOND, Activity
from loadertop.recording.totals import EpochTotals, LoaderTotals, Sums, Totals

RECENT_S = 10
_LEAST_MEASURED_SHARE = 0.25


def loader_view(
    run: Totals, totals: LoaderTotals, window: Window, stalls: Collection[StallView], host: int, is_live: bool
) -> LoaderView:
    """`stalls` are the loader's own."""
    info, rollup = totals.info, totals.rollup
    call = call_in_progress(window, info.id)
    count = info.settings.get("num_workers")
    count = count if isinstance(count, int) else None
    views = workers.worker_views(totals, count or 0, window, stalls, call, is_live)
    loops = window.doings(info.id, LOOP)
    open_epochs = {row.epoch for row in loops if row.state != State.FINISHED}
    epochs = {
        number: _epoch_view(
            number, epoch, call if call and call.epoch == number else None, number in open_epochs, run.time
        )
        for number, epoch in sorted(totals.epochs.items())
        if epoch.is_used or (call and call.epoch == number)
    }
    is_entering = call is not None and not (call.epoch in totals.epochs and totals.epochs[call.epoch].is_used)
    kind, batches = info.settings.get("dataset_kind"), totals.sums.batches
    return LoaderView(
        id=info.id,
        name=info.name,
        rank=info.rank,
        world_size=info.world_size,
        host=host,
        dataset=info.dataset,
        length=info.length,
        site=f"{info.file}:{info.line}" if info.file else "",
        settings=info.settings,
        thread=info.thread,
        inside=info.inside,
        num_workers=count,
        epoch_count=totals.epoch_count + is_entering,
        epochs=tuple(epochs.values()),
        epoch=epochs.get(call.epoch if call else totals.latest_epoch),
        spent=_spent(totals.sums, call),
        recent=_recent(window, info.id, run.time) if is_live and loops else None,
        errors=totals.errors,
        stall_count=run.stall_counts.get(info.id, 0),
        loop=workers.doing(window, totals, LOOP, stalls, is_live),
        workers=tuple(view for number, view in views.items() if number != LOOP),
        inline=views.get(LOOP),
        fetch=workers.latency(merged(each.fetch for each in totals.workers.values())),
        waits=workers.latency(totals.waits),
        steps=workers.latency(totals.steps),
        stages=replace(
            workers.stages(totals.workers.values()),
            sampler=workers.mean(totals.sampler, batches) if kind == "map" and totals.workers else None,
            pinning=workers.mean(totals.evidence.loop_costs.pinning, totals.evidence.loop_costs.pinned),
        ),
        mean_ready=totals.ready / totals.readings_of_ready if totals.readings_of_ready > 0 else None,
        batch_bytes=totals.bytes / totals.weighed_batches if totals.weighed_batches > 0 else None,
        slowest_samples=workers.slowest(views.values(), by_worker=kind == "iterable"),
        profile=inside.profile(totals.evidence, CodeView(run.code), is_inline=not count),
        costs=inside.costs(totals.evidence, not count, run.machine.usable_millicores),
        own_stages=inside.own_stages(totals.evidence, CodeView(run.code)),
        first_startup=(totals.evidence.first.startup + totals.evidence.first.startup_sampler) / SECOND,
        unavoidable_wait=_unavoidable_wait(totals, has_workers=bool(count)),
        course=Course(rollup.origin, rollup.width, rollup.wait[:], rollup.compute[:]),
        gpu=info.gpu,
        exposure=_exposure(totals),
    )


def _exposure(totals: LoaderTotals) -> float | None:
    """The waits that were measured stand for all, if they are enough of them. CUDA may begin after the first."""
    measured, evidence = totals.evidence.loop_costs, totals.evidence
    is_enough = measured.gpu_wait >= _LEAST_MEASURED_SHARE * (totals.sums.wait - evidence.first.startup)
    return min(max(measured.gpu_idle / measured.gpu_wait, 0), 1) if measured.gpu_wait > 0 and is_enough else None


def _unavoidable_wait(totals: LoaderTotals, has_workers: bool) -> float:
    if not has_workers:
        return totals.sums.batches * INLINE_RECEIVING_S
    received = totals.evidence.first.handover_wait + totals.evidence.later.handover_wait
    return min(received / SECOND, totals.sums.batches * 2 * RECEIVING_S)


def _spent(sums: Sums, call: Activity | None) -> Spent:
    """A wait in progress counts, or a stall would leave every figure as it was."""
    waiting = max(call.elapsed, 0) if call else 0
    return Spent(
        max(sums.batches, 0),
        None if sums.uncounted or sums.samples < 0 else sums.samples,
        (max(sums.wait, 0) + waiting) / SECOND,
        (max(sums.compute, 0) + (max(call.compute, 0) if call else 0)) / SECOND,
        (sums.startup + (waiting if call and call.is_startup else 0)) / SECOND,
        sums.shutdown / SECOND,
    )


def _epoch_view(number: int, epoch: EpochTotals, call: Activity | None, is_open: bool, now: int) -> EpochView:
    sums = epoch.sums
    is_complete = epoch.is_exhausted or (epoch.length is not None and sums.batches >= epoch.length)
    is_running = is_open and not is_complete
    return EpochView(
        number,
        (sums.start if sums.end or call is None else now - call.elapsed) / SECOND,
        (now if is_running or call else sums.end) / SECOND,
        epoch.length,
        _spent(sums, call),
        sums.iter / SECOND,
        (sums.startup - sums.iter) / SECOND if sums.batches else None,
        "complete" if is_complete else "running" if is_running else "left early",
    )


def _recent(window: Window, loader: int, now: int) -> Spent | None:
    bounds = np.array([max(now - RECENT_S * SECOND, window.start), now], dtype=np.float64)
    steps = Steps.of(window, loader, now, bounds[0])
    wait, compute = float(steps.waited(bounds)[0]), float(steps.computed(bounds)[0])
    if wait + compute <= 0:
        return None
    samples = None if (steps.samples < 0).any() else float(steps.delivered(steps.samples, bounds)[0])
    return Spent(float(steps.delivered(steps.batches, bounds)[0]), samples, wait / SECOND, compute / SECOND)
