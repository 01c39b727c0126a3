"""How far the change in each figure could be off, by a paired block bootstrap.

Both runs are cut into the same number of blocks, and each draw takes the same blocks of both. So a course that
they share, such as a cold first epoch, cancels, and only what differs between them counts as noise.
"""

from __future__ import annotations

import math

import numpy as np

from loadertop.analysis.bins import Floats
from loadertop.analysis.blocks import LEAST_BLOCKS, Blocks
from loadertop.recording.histogram import bucket_middle

CONFIDENCE = 0.95
_DRAWS = 2000
_SEED = 0
# Student's t over the normal quantile, by the number of blocks. A bootstrap of so few is too narrow without it.
_T_OVER_Z = {5: 1.417, 6: 1.312, 7: 1.248, 8: 1.206, 9: 1.177, 10: 1.154, 11: 1.137, 12: 1.123}
# A start-up that is seen too seldom to measure its spread is taken to vary by this much.
_ASSUMED_SPREAD = 0.15
_LEAST_EPOCHS_TO_MEASURE = 3
_LEAST_BEYOND_A_PERCENTILE = 5

_MEANS = {
    "compute": "steps",
    "fetch": "fetches",
    "sampler": "batches",
    "collate": "collates",
    "handover": "handovers",
}
_SHARES = ("wait", "gpu_idle")

Margins = tuple[float, float]


def margins(before: Blocks, after: Blocks, by_batches: bool) -> dict[str, Margins]:
    """By figure, what to add to its change for the interval's ends: to the difference of a share, and to the
    logarithm of the ratio of anything else. A figure is left out where the runs are too short to tell.
    """
    usable = np.flatnonzero((before.sums["batches"] > 0) & (after.sums["batches"] > 0))
    count = len(usable)
    if count < LEAST_BLOCKS:
        return {}
    random = np.random.default_rng(_SEED)
    # The first row takes each block once: it is the run as it was.
    weights = np.zeros((_DRAWS + 1, before.count))
    weights[0, usable] = 1
    weights[1:, usable] = random.multinomial(count, np.full(count, 1 / count), _DRAWS)
    widening = _T_OVER_Z[count] * math.sqrt(count / (count - 1))
    found = {}
    with np.errstate(all="ignore"):
        old, new = (_draws(blocks, weights, random, by_batches) for blocks in (before, after))
        for name in old.keys() & new.keys():
            changes = new[name] - old[name] if name in _SHARES else np.log(new[name] / old[name])
            errors = changes[1:] - changes[0]
            errors = errors[np.isfinite(errors)]
            if len(errors) >= _DRAWS * 0.99:
                low, high = np.quantile(errors, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]) * widening
                found[name] = (min(float(low), 0), max(float(high), 0))
    return found


def _draws(blocks: Blocks, weights: Floats, random: np.random.Generator, by_batches: bool) -> dict[str, Floats]:
    def total(name: str) -> Floats:
        return weights @ blocks.sums[name]

    def seldom(name: str, counted: str) -> Floats:
        return _seldom_total(blocks.by_epoch[name], blocks.by_epoch[counted], random)

    startup = seldom("startup", "epochs")
    wait = total("steady_wait") + startup + seldom("shutdown", "epochs")
    time = wait + total("compute")
    draws = {"throughput": total("batches" if by_batches else "samples") / time, "wait": wait / time}
    draws |= {name: total(name) / total(counted) for name, counted in _MEANS.items()}
    draws["gpu_idle"] = draws["wait"] * total("gpu_idle") / total("gpu_wait")
    draws["startup"] = startup
    draws |= {name: seldom(name, f"{name}s") for name in ("worker_start", "worker_init")}
    for name, histogram in blocks.histograms.items():
        draws |= {f"{name}_p{percent}": each for percent, each in _percentiles(histogram, weights).items()}
    return draws


def _seldom_total(amounts: Floats, counts: Floats, random: np.random.Generator) -> Floats:
    """Draws of a total over groups of epochs, of which the first has no peers."""
    assumed = (_ASSUMED_SPREAD * amounts) ** 2
    later = np.flatnonzero(counts[1:]) + 1
    variance = float(assumed[1:].sum())
    if len(later) > 1:
        residuals = amounts[later] - counts[later] * amounts[later].sum() / counts[later].sum()
        measured = float(residuals @ residuals) * len(later) / (len(later) - 1)
        variance = measured if len(later) >= _LEAST_EPOCHS_TO_MEASURE else max(measured, variance)
    total = float(amounts.sum())
    spread = math.sqrt(assumed[0] + variance) / total if total else 0
    return total * np.exp(spread * np.concatenate(([0], random.standard_normal(_DRAWS))))


def _percentiles(histogram: Floats, weights: Floats) -> dict[int, Floats]:
    used = np.flatnonzero(histogram.any(axis=0))
    reached = weights @ np.cumsum(histogram[:, used], axis=1)
    return {
        percent: bucket_middle(1) ** used[(reached >= reached[:, -1:] * percent / 100).argmax(axis=1)]
        for percent in (50, 95, 99)
        if histogram.sum() * (100 - percent) >= _LEAST_BEYOND_A_PERCENTILE * 100
    }
