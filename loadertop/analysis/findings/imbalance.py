"""Workers that do not share the work evenly."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

from loadertop.analysis import units
from loadertop.analysis.findings.case import GENERAL, Case, Gain, mean
from loadertop.analysis.phrases import listed, worker_names
from loadertop.analysis.snapshot import Finding
from loadertop.recording.tally import Pace

STRAGGLER_SLOWDOWN = 1.4
_LEAST_FETCHES_EACH = 3
# In standard errors. High, since one of 64 equal workers will look slow by chance.
_LEAST_SIGNIFICANCE = 4
_MOST_EVEN_SHARE = 0.7
_IDLE_SHARE = 0.25
_LEAST_BATCHES = 6


def stragglers(case: Case) -> dict[int, float]:
    """The workers whose own time for a sample is clearly above the others', and by what factor."""
    paces = _timed_paces(case)
    if case.is_inline or len(paces) < 2:
        return {}
    levels = {number: pace.logs / pace.timed for number, pace in paces.items()}
    scatter = sum(pace.squared_logs - pace.logs * levels[number] for number, pace in paces.items())
    deviation = math.sqrt(max(scatter, 0) / sum(pace.timed - 1 for pace in paces.values()))
    usual = statistics.median_low(levels.values())
    typical_count = statistics.median(pace.timed for pace in paces.values()) * max(len(paces) // 2, 1)
    found = {}
    for number, pace in paces.items():
        gap, error = levels[number] - usual, deviation * math.sqrt(1 / pace.timed + 1 / typical_count)
        if gap >= max(math.log(STRAGGLER_SLOWDOWN), _LEAST_SIGNIFICANCE * error):
            found[number] = math.exp(min(gap, 20))
    return found


def _timed_paces(case: Case) -> dict[int, Pace]:
    return {number: pace for number, pace in case.tally.workers.items() if pace.timed >= _LEAST_FETCHES_EACH}


def straggler_worker(case: Case) -> Finding | None:
    if not (slow := stragglers(case)):
        return None
    fetches = {number: mean(pace.fetch, pace.fetches) for number, pace in _timed_paces(case).items()}
    worst = max(slow, key=fetches.__getitem__)
    usual = statistics.mean(fetch for number, fetch in fetches.items() if number not in slow)
    if usual <= 0 or fetches[worst] <= usual:
        return None
    # In order, all go at the slowest one's pace. Out of order, each adds what it can.
    pace = fetches[worst] if case.is_in_order else statistics.harmonic_mean(list(fetches.values()))
    lost = case.saving(usual / case.workers, pace / case.workers)
    is_one = len(slow) == 1
    summary = (
        f"{worker_names(sorted(slow))} {'is' if is_one else 'are up to'} {fetches[worst] / usual:.1f}× as slow as the "
        f"rest ({units.duration(fetches[worst])} a batch against {units.duration(usual)})"
        f"{(' and holds them up' if is_one else ' and hold them up') * case.is_in_order}."
    )
    cause = "Look for what differs: the shards, the disk or the connection."
    may_reorder = case.is_in_order and case.loader.is_dataloader
    gain = case.gain(in_order=False) if may_reorder else Gain()
    fix = f"Set in_order=False{gain.words}, which needs torch 2.6. {cause}" if may_reorder else cause
    return case.slowdown(
        "straggler-worker", lost, summary, fix, explains=GENERAL, worker=worst, workers=sorted(slow),
        slowdown=fetches[worst] / usual, fetch_ms=fetches[worst] * 1e3, usual_fetch_ms=usual * 1e3, **gain.facts,
    )  # fmt: skip


def ran_dry(paces: Sequence[Pace]) -> list[int]:
    """The places of the workers whose stream ended with hardly a batch made."""
    most = max((pace.batches for pace in paces), default=0)
    return [number for number, pace in enumerate(paces) if pace.dry and pace.batches < _IDLE_SHARE * most]


def idle_workers(case: Case) -> Finding | None:
    count = case.loader.num_workers or 0
    paces = [case.tally.workers.get(number, Pace()) for number in range(min(count, 1024))]
    batches = [pace.batches for pace in paces]
    if count < 2 or not case.is_stream or max(batches) < _LEAST_BATCHES:
        return None
    idle = ran_dry(paces)
    if not idle and case.workers > _MOST_EVEN_SHARE * count:
        return None
    if not idle:
        subject = "Some workers run dry long before the rest"
    else:
        amount = "hardly any batches" if any(batches[number] for number in idle) else "no batch"
        subject = f"{worker_names(idle)} {'makes' if len(idle) == 1 else 'make'} {amount}"
    summary = f"{subject}: the stream's shards are too few, or uneven. Batches by worker: {listed(batches, 9)}."
    fix = f"Split the data into a multiple of {count} equal shards, or deal out each shard's records among the workers."
    lost = case.saving(case.fetch / count)
    return case.slowdown(
        "idle-workers", lost, summary, fix, explains=GENERAL, workers=idle, batches_by_worker=batches
    ) or case.finding("idle-workers", "info", summary, fix, lost, workers=idle, batches_by_worker=batches)
