"""What a rule gets to look at: one loader's figures, in seconds, and the sums that several rules share."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from loadertop.analysis import units
from loadertop.analysis.inside import has_quota
from loadertop.analysis.loader_view import LoaderView, StallView
from loadertop.analysis.profile import FETCHING, Epochs, HotSpot, Phase
from loadertop.analysis.snapshot import Fact, Finding, Level
from loadertop.recording.evidence import Evidence
from loadertop.recording.tables import SECOND, UNKNOWN
from loadertop.recording.tally import Tally
from loadertop.recording.totals import MachineTotals

if TYPE_CHECKING:
    from loadertop.analysis.prediction.search import Advisor

# A cause is a warning when it costs this much of the job's time, and this much in all.
WARNING_SHARE = 0.10
WARNING_S = 1.0
_INFO_SHARE = 0.02
_INFO_S = 0.1
# What taking a batch costs even a well-fed loop: from a worker, up to twice this on a busy machine, and from itself.
RECEIVING_S = 0.003
INLINE_RECEIVING_S = 0.0005
LEAST_FETCHES = 4
_MOST_ADVISED_WORKERS = 64
_HEADROOM = 1.15
_LEAST_NAMED_SHARE = 0.2
_LEAST_PROFILE_MS = 100
GENERAL = ("no-workers", "cpu-bound", "io-bound")


def mean(microseconds: float, count: float) -> float:
    return microseconds / count / SECOND if count > 0 else 0


def ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else 0


@dataclass(frozen=True)
class Gain:
    """What other settings are predicted to bring: words to follow them in a fix, and evidence."""

    words: str = ""
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    loader: LoaderView
    evidence: Evidence
    tally: Tally
    machine: MachineTotals
    stalls: tuple[StallView, ...]
    outlying: dict[int, int]  # microseconds by sample
    job_time: float  # of all the loaders that this one takes turns with
    now: int
    is_over: bool
    is_main: bool  # of its process
    holds_up_the_loop: bool
    advisor: Advisor | None = None
    epochs: Epochs = "all"  # that `tally` is of
    explained: float = 0  # the part of `supply` that specific causes account for

    @property
    def is_inline(self) -> bool:
        return not self.loader.num_workers

    @property
    def is_stream(self) -> bool:
        return self.loader.settings.get("dataset_kind") == "iterable"

    @property
    def is_in_order(self) -> bool:
        return self.loader.settings.get("in_order", True) is not False

    @property
    def prefetch_factor(self) -> int:
        given = self.loader.settings.get("prefetch_factor")
        return given if isinstance(given, int) else 2

    @property
    def exposure(self) -> float:
        """The share of the wait that leaves the GPU idle. Where that is not known, all of it."""
        return 1 if self.loader.exposure is None else self.loader.exposure

    @property
    def has_fetches(self) -> bool:
        return self.tally.fetches >= LEAST_FETCHES

    @property
    def supply(self) -> float:
        """The wait that quicker fetches would end."""
        return (self.tally.supply_wait + self.tally.handover_wait) / SECOND - self.handover + self.slow_refills

    @cached_property
    def handover(self) -> float:
        """The wait for batches that were made, less what the loop would then have waited for the next.

        A worker that is busy in Python is slow to hand a batch over, but it is its fetches that set the pace.
        """
        tally = self.tally
        shortage = self.fetch / self.workers - self.step - mean(tally.sampler_wait, tally.batches)
        hidden = max(tally.batches * shortage - tally.supply_wait / SECOND, 0)
        return max(tally.handover_wait / SECOND - max(hidden, self.held_up), 0)

    @property
    def held_up(self) -> float:
        """The hand-over that may be down to collections and slow samples: holding the GIL, they block it."""
        tally = self.tally
        unusual = tally.handover_wait - 2 * RECEIVING_S * SECOND * tally.batches
        return max(min(unusual, tally.fetch_gc + tally.excess - tally.supply_wait), 0) / SECOND

    @cached_property
    def slow_refills(self) -> float:
        """Later epochs' start-up, as far as it is mostly one more fetch of a loader that is far too slow anyway."""
        each = mean(self.evidence.later.startup, self.evidence.later.epochs)
        is_just_a_fetch = not self.is_inline and self.fetch / self.workers > 2 * self.step and 2 * self.fetch > each
        return min(self.fetch, each) * max(self.tally.epochs - 1, 0) * is_just_a_fetch

    @property
    def fetch(self) -> float:
        return mean(self.tally.fetch, self.tally.fetches)

    @property
    def step(self) -> float:
        return mean(self.tally.compute, self.tally.steps)

    @property
    def demand(self) -> float:
        """How often the loop would take a batch if one were always ready."""
        return max(self.step + mean(self.handover * SECOND + self.tally.sampler_wait, self.tally.batches), 1e-4)

    @cached_property
    def workers(self) -> float:
        """How many really share the work: a stream's may have run dry."""
        paces = self.tally.workers.values()
        if self.is_stream and any(pace.dry for pace in paces):
            return max(ratio(sum(pace.batches for pace in paces), max(pace.batches for pace in paces)), 1)
        return self.loader.num_workers or 1

    @property
    def cpu_share(self) -> float | None:
        return self.tally.cpu_share(self.is_inline)

    @cached_property
    def queued_share(self) -> float:
        tally, cpu = self.tally, self.cpu_share or 0
        is_counted = tally.queue_clocked > 0 and not self.has_quota
        # Some kernels count no queueing, or none under a quota. With every core in use, the rest is that.
        is_saturated = self.spare_cores is not None and self.spare_cores < 0.2 and self.cores is not None
        if not is_counted and is_saturated and cpu * self.workers >= 0.6 * (self.cores or 0):
            return 1 - cpu
        return tally.queued_share or 0

    @property
    def blocked_share(self) -> float | None:
        return None if self.cpu_share is None else max(1 - self.cpu_share - self.queued_share, 0)

    @property
    def cores(self) -> float | None:
        """That the workers may use."""
        limits = [each for each in (self.machine.usable_millicores, self.evidence.worker_millicores) if each > 0]
        return min(limits) / 1000 if limits else None

    @property
    def is_confined(self) -> bool:
        return self.cores is not None and self.cores < min(self.machine.cores, self.loader.num_workers or 0)

    @property
    def of_costly_fetches(self) -> tuple[str, ...]:
        """The findings that a costly part of a fetch explains. Workers that outnumber the cores queue to run it."""
        return GENERAL if self.is_confined else (*GENERAL, "cpu-starved")

    @property
    def has_quota(self) -> bool:
        return has_quota(self.machine.usable_millicores, self.evidence)

    @property
    def spare_cores(self) -> float | None:
        if self.tally.readings <= 0 or self.machine.usable_millicores == UNKNOWN:
            return None
        spare = self.tally.idle_millicores / self.tally.readings / 1000
        # Idle cores that the workers are not allowed on are no use to them.
        barred = self.machine.usable_millicores / 1000 - (self.cores or 0)
        return min(spare, max((self.cores or 0) - self.workers, 0)) if barred > 0 else spare

    @property
    def workers_needed(self) -> int:
        """To keep up with the loop, as far as there are cores for them."""
        if self.advisor:
            return max(self.advisor.workers(), 1)
        needed = math.ceil(_HEADROOM * self.fetch / max(self.demand, RECEIVING_S))
        if self.cpu_share and self.cores:
            needed = min(needed, math.floor(self.cores / self.cpu_share + 0.25))
        return min(max(needed, 1), _MOST_ADVISED_WORKERS)

    def gain(self, **changes: int | bool) -> Gain:
        return self.advisor.gain(changes) if self.advisor else Gain()

    def shortfall(self, period: float) -> float:
        """The wait of a step, were a batch made every `period`."""
        return period if self.is_inline else max(period - self.demand, 0)

    def saving(self, period: float, period_now: float | None = None) -> float:
        """How much of the wait for supply would go, were a batch made every `period`."""
        period_now = self.fetch / self.workers if period_now is None else period_now
        if self.shortfall(period_now) > 0:
            return self.supply * max(1 - self.shortfall(period) / self.shortfall(period_now), 0)
        return self.supply * max(1 - ratio(period, period_now), 0)  # enough on average, so the waits are from spikes

    def saving_without(self, share: float) -> float:
        """The same, were fetches shorter by this share."""
        return self.saving(self.fetch * (1 - min(share, 1)) / self.workers)

    def hot_spot(self, phases: Collection[Phase] = FETCHING, epochs: Epochs | None = None) -> HotSpot | None:
        selection = self.loader.profile.select(phases, epochs or self.epochs)
        is_enough = selection.total >= _LEAST_PROFILE_MS and selection.functions
        return selection.functions[0] if is_enough and selection.functions[0].share >= _LEAST_NAMED_SHARE else None

    def culprit(self, phases: Collection[Phase] = FETCHING, epochs: Epochs | None = None) -> str:
        """Such as "91% in Despeckle.__call__ (data.py:24)", or nothing."""
        spot, selection = self.hot_spot(phases, epochs), self.loader.profile.select(phases, epochs or self.epochs)
        if spot is None:
            return ""
        about = "about " * self.loader.profile.is_estimated
        name, share = selection.transforms[0] if selection.transforms else ("", 0)
        if share >= spot.share / 2 and name not in spot.function:
            return f"{about}{units.percent(share)} in the transform {name}, {units.percent(spot.share)} in {spot.name}"
        return f"{about}{units.percent(spot.share)} in {spot.name}"

    def grade(self, lost: float) -> Level | None:
        share = ratio(lost, self.job_time)
        if lost >= WARNING_S and share >= WARNING_SHARE:
            return "warning"
        return "info" if lost >= _INFO_S and share >= _INFO_SHARE else None

    def finding(
        self,
        id: str,
        severity: Level,
        summary: str,
        fix: str,
        lost: float | None = None,
        spot: HotSpot | None = None,
        explains: tuple[str, ...] = (),
        **evidence: Fact,
    ) -> Finding:
        if spot:
            evidence |= {"function": spot.function, "file": spot.file, "line": spot.line, "share": spot.share}
        share = None if lost is None else min(ratio(lost, self.job_time), 1)
        return Finding(id, severity, self.loader.id, summary, fix, lost, share, evidence, explains)

    def slowdown(
        self,
        id: str,
        lost: float,
        summary: str,
        fix: str,
        spot: HotSpot | None = None,
        explains: tuple[str, ...] = (),
        **evidence: Fact,
    ) -> Finding | None:
        """A finding about speed, if it costs enough to be one."""
        severity = self.grade(lost)
        if severity is None:
            return None
        time, idle = self.loader.spent.time, lost * self.exposure
        if self.advisor and "predicted_gain" not in evidence and 0 < idle < time:
            fix += f" Without this wait, throughput is up to {idle / (time - idle):.0%} higher."
        found = self.finding(id, severity, summary, fix, lost, spot, explains, **evidence)
        return replace(found, is_about_speed=True)
