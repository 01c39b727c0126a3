"""A whole run as a stream of spans on lanes, arrows between them, and readings. Times are microseconds."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from loadertop.analysis import stalls
from loadertop.analysis.deliveries import JoinedTick, joined_ticks
from loadertop.analysis.loader_view import LOOP, State
from loadertop.analysis.recording import Recording
from loadertop.analysis.snapshot import Snapshot
from loadertop.analysis.window import Window
from loadertop.recording.records import Stall
from loadertop.recording.tables import SECOND, UNKNOWN, Call, Gpu, Machine, Outcome, Result, StageSpan, Work, rows

_CALLS: dict[int, str] = {
    Outcome.ITER: "iter()",
    Outcome.BATCH: "wait",
    Outcome.END: "end of epoch",
    Outcome.ERROR: "error",
    Outcome.SHUTDOWN: "shutdown",
    Outcome.WORKER_DRY: "wait for a finished worker",
    Outcome.UNSEEN: "waits not recorded one by one",
    Outcome.CUT: "wait, cut short",
}
_WORK: dict[int, str] = {
    Result.BATCH: "fetch",
    Result.ERROR: "failed fetch",
    Result.NOTHING: "end of stream",
    Result.STARTED: "start",
    Result.INITIALIZED: "worker_init_fn",
    Result.OPENED: "__iter__",
}
_IN_PROGRESS: dict[int, str] = {
    State.STARTING: "start",
    State.INITIALIZING: "worker_init_fn",
    State.OPENING: "__iter__",
    State.FETCHING: "fetch",
    State.COLLATING: "fetch",
    State.WAITING: "wait",
}
_MOST_STALLS_HELD = 4096

Facts = dict[str, int | str]


class Lane(NamedTuple):
    loader: int
    name: str


class Span(NamedTuple):
    lane: Lane
    name: str
    start: int
    duration: int
    facts: Facts
    collate: int = 0  # its last part
    batch: tuple[int, int, int] | None = None  # the same in a fetch and in its delivery
    is_delivery: bool = False


class Reading(NamedTuple):
    name: str
    time: int
    value: float


def _loop(loader: int) -> Lane:
    return Lane(loader, "loop")


def _maker(loader: int, worker: int) -> Lane:
    return Lane(loader, "fetches in the loop" if worker == LOOP else f"worker {worker}")


def _known(**facts: int | None) -> Facts:
    return {name: value for name, value in facts.items() if value is not None and value != UNKNOWN}


def lanes(snapshot: Snapshot) -> Iterator[Lane]:
    """From top to bottom."""
    for loader in snapshot.loaders:
        yield from (Lane(loader.id, "epochs"), Lane(loader.id, "stalls"), _loop(loader.id))
        for worker in (LOOP, *(each.id for each in loader.workers)):
            yield _maker(loader.id, worker)
            stages = (stage for stage in loader.own_stages if stage.in_workers == (worker != LOOP))
            yield from (_stage_lane(snapshot, loader.id, worker, stage.id) for stage in stages)


def events(recording: Recording, snapshot: Snapshot) -> Iterator[Span | Reading]:
    for loader in snapshot.loaders:
        for epoch in loader.epochs:
            start, end = round(epoch.start * SECOND), round(epoch.end * SECOND)
            facts: Facts = {"epoch": epoch.number, "batches": int(epoch.spent.batches), "status": epoch.status}
            yield Span(Lane(loader.id, "epochs"), "epoch", start, end - start, facts)
    # A stall is written again whenever it changes, and only its last form is wanted.
    held: dict[int, Stall] = {}
    now = round(snapshot.time * SECOND)
    for joined in joined_ticks(recording, snapshot):
        yield from map(_work_span, joined.work)
        for call, fetch in joined.calls:
            yield from _call_spans(call, fetch)
        yield from (_stage_span(snapshot, span) for span in rows(joined.tick.stages, StageSpan))
        yield from _readings(joined)
        held.update((stall.id, stall) for stall in joined.tick.stalls)
        if len(held) > _MOST_STALLS_HELD:
            for number in [number for number, stall in held.items() if stall.end is not None][: len(held) // 2]:
                yield _stall_span(held.pop(number), now)
    yield from (_stall_span(stall, now) for stall in sorted(held.values(), key=lambda stall: stall.start))
    for host in snapshot.hosts:
        yield from _unfinished(host.window)


def _work_span(work: Work) -> Span:
    facts = _known(
        epoch=work.epoch,
        task=work.task,
        samples=work.samples,
        bytes=work.bytes,
        slowest_sample=work.slowest_sample,
        slowest_sample_us=work.slowest_time,
    )
    is_for_the_loop = work.result in (Result.BATCH, Result.ERROR) and work.worker != LOOP and work.task != UNKNOWN
    return Span(
        _maker(work.loader, work.worker),
        _WORK.get(work.result, "work"),
        work.start,
        work.duration,
        facts,
        max(work.collate, 0),
        (work.loader, work.epoch, work.task) if is_for_the_loop else None,
    )


def _call_spans(call: Call, fetch: Work | None) -> Iterator[Span]:
    lane = _loop(call.loader)
    if call.compute > 0:
        yield Span(lane, "compute", call.start - call.compute, call.compute, {})
    facts = _known(epoch=call.epoch, task=call.task, worker=call.worker, handover_us=call.handover, ready=call.ready)
    if call.batches:
        facts |= _known(samples=call.samples, batches=call.batches if call.batches > 1 else None)
    batch = (call.loader, call.epoch, call.task) if fetch and fetch.worker != LOOP else None
    yield Span(lane, _CALLS.get(call.outcome, "call"), call.start, call.wait, facts, 0, batch, is_delivery=True)


def _stage_lane(snapshot: Snapshot, loader: int, worker: int, stage: int) -> Lane:
    return Lane(
        loader,
        f"{'loop' if worker == LOOP else f'worker {worker}'}: {' / '.join(snapshot.code_of(loader).stage(stage))}",
    )


def _stage_span(snapshot: Snapshot, span: StageSpan) -> Span:
    lane, facts = (
        _stage_lane(snapshot, span.loader, span.worker, span.stage),
        _known(calls=span.spans, spent_us=span.spent),
    )
    return Span(lane, snapshot.code_of(span.loader).stage(span.stage)[-1], span.start, span.length, facts)


def _stall_span(stall: Stall, now: int) -> Span:
    facts = _known(worker=stall.worker, epoch=stall.epoch, task=stall.task, sample=stall.sample)
    facts["phase"] = stalls.known_state(stall.state).name.lower()
    name = f"{stalls.who(stall.worker)} stalled{', not over' if stall.end is None else ''}"
    end = now if stall.end is None else stall.end
    return Span(Lane(stall.loader, "stalls"), name, stall.start, end - stall.start, facts)


def _unfinished(window: Window) -> Iterator[Span]:
    for row in window.now:
        if row.state in _IN_PROGRESS and row.elapsed > 0:
            name = "wait" if row.worker == LOOP else _IN_PROGRESS[row.state]
            lane = _loop(row.loader) if row.worker == LOOP else _maker(row.loader, row.worker)
            facts = _known(epoch=row.epoch, task=row.task, sample=row.sample)
            yield Span(lane, f"{name}, not over", window.time - row.elapsed, row.elapsed, facts)


def _readings(joined: JoinedTick) -> Iterator[Reading]:
    for row in rows(joined.tick.machine, Machine):
        # A rate describes the interval that ends here, and a counter holds its value from its time on.
        since = max(joined.time - row.interval, 0)
        for name, time, value, unit in (
            ("job CPU (cores)", since, row.job_cpu_permille, 1000),
            ("host CPU (%)", since, row.host_cpu_permille, 10),
            ("disk read (MiB/s)", since, row.disk_read_kib_per_s, 1024),
            ("memory (MiB)", joined.time, row.memory_used_mib, 1),
            ("/dev/shm (MiB)", joined.time, row.shm_used_kib, 1024),
        ):
            if value != UNKNOWN:
                yield Reading(name, time, value / unit)
    for gpu in rows(joined.tick.gpus, Gpu):
        for name, value, unit in (
            ("busy (%)", gpu.percent, 1),
            ("memory (MiB)", gpu.memory_used_mib, 1),
            ("power (W)", gpu.power_milliwatts, 1000),
        ):
            if value != UNKNOWN:
                yield Reading(f"GPU {gpu.number} {name}", joined.time, value / unit)
