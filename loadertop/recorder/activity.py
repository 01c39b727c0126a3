"""Reads what a pass's loop and workers are in the middle of, and reports what is overdue."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from loadertop.probe import layout
from loadertop.recorder.outbox import microseconds
from loadertop.recorder.passes import PassTrack
from loadertop.recorder.rings import RingReader, Slot
from loadertop.recorder.stalls import Step
from loadertop.recorder.workers import WorkerTrack
from loadertop.recording.tables import LOOP, UNKNOWN, Activity, State

_BUSY = {
    layout.INITIALIZING: (State.INITIALIZING, Step.INIT),
    layout.OPENING: (State.OPENING, Step.OPEN),
    layout.FETCHING: (State.FETCHING, Step.FETCH),
    layout.COLLATING: (State.COLLATING, Step.FETCH),
}


class Inside(NamedTuple):
    """A loop's thread that is in a call."""

    slot: Slot
    ring: RingReader
    has_inner_call: bool


def observe(track: PassTrack, inside: Inside | None, now: int) -> list[Activity]:
    """A row for the loop, then one for each worker."""
    ready = Counter(fetched.worker for fetched in track.fetched.values())
    rows = [_observe_worker(track, worker, ready[worker.number], now) for worker in track.workers]
    if inside and inside.slot.awaited_since:
        _observe_handover(track, inside.slot, rows, now)
    return [_observe_loop(track, inside, now), *rows]


def _observe_loop(track: PassTrack, inside: Inside | None, now: int) -> Activity:
    row = Activity(track.loader.info.id, track.epoch, LOOP, State.FINISHED, pid=track.loader.info.pid)
    if track.is_joined and not track.is_over and any(worker.has_reported for worker in track.workers):
        row = row._replace(ready=len(track.fetched))
    if inside is None:
        if track.is_over:
            return row
        return row._replace(state=State.COMPUTING, elapsed=microseconds(max(now - track.last_end, 0)))
    call, ring, has_inner_call = inside
    compute = track.clock.compute_before(track.stride, call.call_since) if track.clock else None
    row = row._replace(
        state=State.WAITING if track.start else State.STARTING,
        elapsed=microseconds(max(now - call.call_since, 0)),
        is_startup=int(track.batches == 0),
        compute=microseconds(compute),
    )
    if call.awaited_since:
        return row._replace(task=call.awaited_task, awaited_worker=call.awaited_worker)
    if call.phase in _BUSY:
        state = _BUSY[call.phase][0]
        if not has_inner_call:  # else the loader inside it knows better what is stuck
            track.check(LOOP, track.fetch_step(LOOP), state, call.work_since, now, call.task, call.sample, ring)
        return row._replace(state=state, task=call.task, sample=call.sample)
    if not track.start and not has_inner_call and not any(worker.has_reported for worker in track.workers):
        track.check(LOOP, Step.START, State.STARTING, call.call_since, now, UNKNOWN, UNKNOWN)
    return row


def _observe_worker(track: PassTrack, worker: WorkerTrack, ready: int, now: int) -> Activity:
    def row(state: State, elapsed_ns: int | None = None, **cells: int) -> Activity:
        place = track.loader.info.id, track.epoch, worker.number
        return Activity(*place, state, microseconds(elapsed_ns), worker.pid, **cells)

    if worker.has_died:
        return row(State.DIED)
    if not worker.has_reported:
        if worker.number in track.delivered_by or track.is_over or not track.is_joined:
            return row(State.UNSEEN)
        if track.start:
            track.check(worker.number, Step.START, State.STARTING, track.start, now, UNKNOWN, UNKNOWN)
        return row(State.STARTING, now - (track.start or now))
    shown_ready = ready if track.is_joined else UNKNOWN
    if worker.ring is None:
        return row(State.FINISHED, ready=shown_ready)
    slot = worker.ring.slot()
    elapsed = max(now - slot.work_since, 0)
    if slot.phase in _BUSY:
        state, step = _BUSY[slot.phase]
        owner = worker.passes.get(slot.pass_id, track)  # after a `break`, it may still be at the pass before
        step = owner.fetch_step(worker.number) if step is Step.FETCH else step
        owner.check(worker.number, step, state, slot.work_since, now, slot.task, slot.sample, worker.ring)
        return row(state, elapsed, ready=shown_ready, task=slot.task, sample=slot.sample)
    has_made_all = track.length is not None and track.batches + len(track.fetched) >= track.length
    is_finished = track.is_over or slot.phase == layout.DRY or (has_made_all and not ready)
    return row(State.FINISHED if is_finished else State.AHEAD, elapsed, ready=shown_ready)


def _observe_handover(track: PassTrack, call: Slot, rows: list[Activity], now: int) -> None:
    """The loop is waiting for a batch that is already made."""
    task = call.awaited_task if call.awaited_task != UNKNOWN else next(iter(track.fetched), UNKNOWN)
    fetched = track.fetched.get(task)
    if fetched is None or rows[fetched.worker].state == State.DIED:
        return
    since, row = max(fetched.end, call.awaited_since), rows[fetched.worker]
    if row.state in (State.FETCHING, State.COLLATING) and row.elapsed >= track.loader.thresholds.floor // 2:
        return  # a fetch that holds the GIL also holds up the batch before it, and is the cause
    is_stalled = track.check(fetched.worker, Step.HANDOVER, State.HANDING_OVER, since, now, task, UNKNOWN)
    if is_stalled:
        track.stalled_handovers.setdefault(task, set()).add(since)
    if is_stalled or row.state in (State.AHEAD, State.FINISHED):
        elapsed = microseconds(max(now - since, 0))
        rows[fetched.worker] = row._replace(state=State.HANDING_OVER, elapsed=elapsed, task=task, sample=UNKNOWN)
