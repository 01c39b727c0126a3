"""The values that charts draw, one for each bin. NaN is unknown."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from loadertop.analysis.bins import Floats, edges, ratios, spread
from loadertop.analysis.loader_view import Latency, LoaderView
from loadertop.analysis.snapshot import Snapshot
from loadertop.analysis.steps import Steps
from loadertop.analysis.window import Rows
from loadertop.recording.histogram import bucket_middle
from loadertop.recording.tables import SECOND

_SPANS_S = (15, 30, 60, 120)
# A bin is averaged with those before it over about this long, or one with half a step in it would swing.
_SMOOTHING_S = 1.0
# A GPU's reading lands in the next tick, so neighbours can lie up to a second and a half apart.
GPU_READING_LASTS = SECOND * 8 // 5


@dataclass(frozen=True)
class Series:
    values: tuple[float, ...]
    span: float  # seconds, ending at the snapshot's time


def _bounds(snapshot: Snapshot, count: int) -> tuple[Floats, float]:
    span = next((span for span in _SPANS_S if span >= snapshot.time), _SPANS_S[-1])
    # On a fixed grid, so that a live chart moves along and does not shimmer.
    end = math.floor(snapshot.time * count / span) * span / count
    return edges(end - span, end, count), span


def _ratio(amounts: Floats, times: Floats, bounds: Floats, known_from: int = 0) -> tuple[float, ...]:
    kernel = np.ones(max(round(_SMOOTHING_S * SECOND / (bounds[1] - bounds[0])), 1))
    amounts, smoothed = (np.convolve(values, kernel)[: len(times)] for values in (amounts, times))
    is_known = (times > 0) & (bounds[:-1] >= known_from)
    return ratios(amounts, smoothed * is_known)


def smoothed_by_rounds(loader: LoaderView, values: Floats, width: float) -> Floats:
    """Batches come in rounds of the workers, so a column shorter than that would swing between extremes."""
    turn = loader.spent.time * SECOND / max(loader.spent.batches, 1) * loader.round_length
    reach = min(int(2 * turn / width), len(values) // 15)
    return np.convolve(values, np.bartlett(2 * reach + 3)[1:-1], "same")


def wait_share(snapshot: Snapshot, loader: LoaderView, count: int) -> Series:
    bounds, span = _bounds(snapshot, count)
    steps = Steps.of(snapshot.window, loader.id, snapshot.window.time, bounds[0])
    waited = steps.waited(bounds)
    return Series(_ratio(waited, waited + steps.computed(bounds), bounds, snapshot.window.start), span)


def throughput(snapshot: Snapshot, loader: LoaderView, count: int) -> Series:
    """Samples a second, or batches where samples are not known."""
    bounds, span = _bounds(snapshot, count)
    steps = Steps.of(snapshot.window, loader.id, snapshot.window.time, bounds[0])
    got = steps.delivered(steps.batches if loader.spent.samples is None else steps.samples, bounds)
    spent = steps.waited(bounds) + steps.computed(bounds)
    return Series(_ratio(got * SECOND, spent, bounds, snapshot.window.start), span)


def _readings(snapshot: Snapshot, times: Rows, intervals: Rows, values: Rows, count: int) -> Series:
    bounds, span = _bounds(snapshot, count)
    known = values >= 0
    starts, lengths = (times - intervals)[known], intervals[known]
    amounts, covered = spread(starts, lengths, bounds, values[known] * lengths), spread(starts, lengths, bounds)
    return Series(ratios(amounts, covered), span)


def job_cpu_share(snapshot: Snapshot, count: int) -> Series:
    rows = snapshot.window.machine
    is_known = (rows["job_cpu_permille"] >= 0) & (rows["usable_millicores"] > 0)
    shares = np.where(is_known, np.minimum(rows["job_cpu_permille"] / np.maximum(rows["usable_millicores"], 1), 1), -1)
    return _readings(snapshot, rows["time"], rows["interval"], shares, count)


def host_cpu_share(snapshot: Snapshot, count: int) -> Series:
    rows = snapshot.window.machine
    return _readings(snapshot, rows["time"], rows["interval"], rows["host_cpu_permille"] / 1000, count)


def disk_read(snapshot: Snapshot, count: int) -> Series:
    rows = snapshot.window.machine
    return _readings(snapshot, rows["time"], rows["interval"], rows["disk_read_kib_per_s"] * 1024.0, count)


def shm_used(snapshot: Snapshot, count: int) -> Series:
    rows = snapshot.window.machine
    return _readings(snapshot, rows["time"], rows["interval"], rows["shm_used_kib"] * 1024.0, count)


def gpu_busy(snapshot: Snapshot, count: int, number: int | None = None) -> Series:
    """One GPU's utilization, or the mean of all."""
    rows = snapshot.window.gpus
    rows = rows if number is None else rows[rows["number"] == number]
    return _readings(snapshot, rows["time"], np.full(len(rows), GPU_READING_LASTS), rows["percent"] / 100, count)


def log_ticks(least: float, most: float) -> list[tuple[float, float]]:
    """Round values between two others, each with its place from 0 to 1 on a logarithmic axis."""
    ratio = most / least
    steps = (1,) if ratio > 3000 else (1, 2, 5) if ratio > 8 else (1, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9)
    decades = range(math.floor(math.log10(least)), math.ceil(math.log10(most)))
    values = [step * 10.0**decade for decade in decades for step in steps]
    return [(math.log(value / least) / math.log(ratio), value) for value in values if least <= value <= most]


def latency_histogram(latency: Latency, least: float, most: float, count: int) -> tuple[int, ...]:
    """Counts in `count` bins of equal ratio between two durations."""
    counts = [0] * count
    per_log = count / math.log(most / least)
    for bucket, number in latency.buckets.items():
        at = math.floor(math.log(bucket_middle(bucket) / SECOND / least) * per_log)
        counts[min(max(at, 0), count - 1)] += number
    return tuple(counts)
