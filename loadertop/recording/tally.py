"""The sums that causes are told apart by. They add up, so any stretches of a run can be joined."""

from __future__ import annotations

import math
from collections.abc import Iterable
from operator import add
from typing import Annotated, Any

from msgspec import Meta, Struct, field
from msgspec.structs import astuple

from loadertop.recording.tables import UNKNOWN, Call, Machine, Outcome, Result, Work

# Garbage collection of this length in one step or fetch counts as a pause.
LEAST_PAUSE = 10_000
_Finite = Annotated[float, Meta(ge=-1e30, le=1e30)]


class Pace(Struct, array_like=True):
    """One worker's. The logarithms are of a sample's time, without queueing, collections and outliers."""

    batches: int = 0
    dry: int = 0
    fetches: int = 0
    fetch: int = 0
    timed: int = 0
    logs: _Finite = 0
    squared_logs: _Finite = 0


class Tally(Struct, omit_defaults=True):
    """Each worker's first batch of an epoch is start-up here, and the rest are steady."""

    time: int = 0
    batches: int = 0
    compute: int = 0
    steps: int = 0
    # The steady wait, by what it was for.
    supply_wait: int = 0
    outlier_wait: int = 0  # part of `supply_wait`
    handover_wait: int = 0
    sampler_wait: int = 0
    handover: int = 0
    handovers: int = 0
    loop_gc: int = 0
    loop_pauses: int = 0
    # Once an epoch.
    epochs: int = 0
    startup: int = 0
    startup_sampler: int = 0  # not part of `startup`
    shutdown: int = 0
    shutdowns: int = 0
    worker_starts: int = 0
    worker_start: int = 0
    worker_init: int = 0
    worker_open: int = 0
    first_fetches: int = 0
    first_fetch: int = 0
    # Steady fetches.
    fetches: int = 0
    fetch: int = 0
    samples: int = 0
    collate: int = 0
    timed_by_sample: int = 0
    outliers: int = 0
    excess: int = 0
    fetch_gc: int = 0
    fetch_pauses: int = 0
    clocked: int = 0  # the time of those whose CPU time is known
    cpu: int = 0
    other_cpu: int = 0
    queue_clocked: int = 0
    queued: int = 0
    weighed: int = 0
    bytes: int = 0
    tensors: int = 0
    tensor_bytes: int = 0
    # Readings of the machine while batches came.
    readings: int = 0
    idle_millicores: int = 0
    worked_permille: int = 0
    stolen_permille: int = 0
    workers: dict[int, Pace] = field(default_factory=dict)

    def cpu_share(self, is_inline: bool) -> float | None:
        """Of a fetch. A worker whose other threads compute for it is not blocked."""
        helped = 0 if is_inline else self.other_cpu
        return min((self.cpu + helped) / self.clocked, 1) if self.clocked > 0 else None

    @property
    def queued_share(self) -> float | None:
        """Of a fetch. A hypervisor's turn is on none of a thread's clocks, so that part is the machine's average."""
        if self.queue_clocked <= 0 or self.clocked <= 0:
            return None
        cpu = min(self.cpu / self.clocked, 1)
        stolen = cpu * self.stolen_permille / self.worked_permille if self.worked_permille > 0 else 0
        return min(self.queued / self.queue_clocked + stolen, 1 - cpu)

    def add_call(self, call: Call) -> None:
        self.time += call.wait + max(call.compute, 0)
        if call.compute != UNKNOWN:
            self.compute += call.compute
            self.steps += 1
        if call.outcome == Outcome.UNSEEN:
            self.steps += call.batches  # their compute is in the next call's
        if call.shutdown:
            self.shutdown += call.shutdown
            self.shutdowns += 1
        wait = max(call.wait - call.shutdown - call.sampler, 0)
        if call.outcome in (Outcome.ERROR, Outcome.CUT):
            return
        if call.is_startup or call.is_first:
            self.epochs += bool(call.is_startup and call.batches)
            self.startup += wait
            self.startup_sampler += call.sampler
            return
        self.batches += call.batches
        unmade = wait if call.unmade == UNKNOWN else min(call.unmade, wait)
        self.supply_wait += unmade
        self.outlier_wait += min(call.outlier_wait, unmade)
        self.handover_wait += wait - unmade
        self.sampler_wait += call.sampler
        if call.handover != UNKNOWN:
            self.handover += call.handover
            self.handovers += 1
        self.loop_gc += call.gc
        self.loop_pauses += call.gc >= LEAST_PAUSE

    def add_work(self, work: Work) -> None:
        if work.result == Result.BATCH:
            self._add_fetch(work)
        elif work.result == Result.NOTHING:
            self._pace(work.worker).dry += 1
        elif work.result == Result.STARTED:
            self.worker_starts += 1
            self.worker_start += work.duration
        elif work.result == Result.INITIALIZED:
            self.worker_init += work.duration
        elif work.result == Result.OPENED:
            self.worker_open += work.duration

    def add_machine(self, machine: Machine) -> None:
        usable = machine.usable_millicores
        if UNKNOWN not in (usable, machine.job_cpu_permille, machine.host_cpu_permille):
            self.readings += 1
            unused = min(usable - machine.job_cpu_permille, usable * (1000 - machine.host_cpu_permille) // 1000)
            self.idle_millicores += max(unused, 0)
            stolen = max(machine.stolen_permille, 0)
            self.stolen_permille += stolen
            self.worked_permille += machine.host_cpu_permille - stolen

    def merge(self, other: Tally) -> None:
        for name, amount in zip(self.__struct_fields__, astuple(other), strict=True):
            if amount and name != "workers":
                setattr(self, name, getattr(self, name) + amount)
        for number, theirs in other.workers.items():
            self.workers[number] = Pace(*map(add, astuple(self._pace(number)), astuple(theirs)))

    def _pace(self, worker: int) -> Pace:
        return self.workers.get(worker) or self.workers.setdefault(worker, Pace())

    def _add_fetch(self, work: Work) -> None:
        pace = self._pace(work.worker)
        pace.batches += 1
        if work.tensors != UNKNOWN:
            self.weighed += 1
            self.bytes += work.bytes
            self.tensors += work.tensors
            self.tensor_bytes += work.tensor_bytes
        if work.is_first:
            self.first_fetches += 1
            self.first_fetch += work.duration
            return
        self.fetches += 1
        self.fetch += work.duration
        self.samples += max(work.samples, 0)
        self.collate += max(work.collate, 0)
        self.timed_by_sample += work.slowest_time != UNKNOWN
        self.outliers += work.excess > 0
        self.excess += work.excess
        self.fetch_gc += work.gc
        self.fetch_pauses += work.gc >= LEAST_PAUSE
        if work.cpu != UNKNOWN:
            self.clocked += work.duration
            self.cpu += work.cpu
            self.other_cpu += work.other_cpu
            if work.queued != UNKNOWN:
                self.queue_clocked += work.duration
                self.queued += work.queued
        pace.fetches += 1
        pace.fetch += work.duration - work.excess
        if not work.excess:
            own = math.log(max(work.duration - max(work.queued, work.gc), 1) / max(work.samples, 1))
            pace.timed += 1
            pace.logs += own
            pace.squared_logs += own * own


def joined(tallies: Iterable[Tally]) -> Tally:
    tallies = list(tallies)
    paces: dict[int, list[tuple[Any, ...]]] = {}
    for tally in tallies:
        for number, pace in tally.workers.items():
            paces.setdefault(number, []).append(astuple(pace))
    columns = zip(Tally.__struct_fields__, *map(astuple, tallies), strict=True)
    sums = {name: sum(cells) for name, *cells in columns if name != "workers"}
    return Tally(**sums, workers={number: Pace(*map(sum, zip(*rows, strict=True))) for number, rows in paces.items()})
