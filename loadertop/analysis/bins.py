"""Spreads spans of time over the columns of a chart."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# Up to here, holding every span against every bin is quicker than sorting.
_MOST_PAIRS = 4096


def edges(start_s: float, end_s: float, count: int) -> Floats:
    """The bounds of `count` bins, in a recording's microseconds."""
    return np.linspace(start_s * 1e6, end_s * 1e6, count + 1)


def spread(starts: NDArray[Any], lengths: NDArray[Any], bounds: Floats, amounts: NDArray[Any] | None = None) -> Floats:
    """How much of the spans' time, or of their amounts, falls in each bin."""
    if not len(starts) or not (inside := (starts + lengths >= bounds[0]) & (starts < bounds[-1])).any():
        return np.zeros(len(bounds) - 1)
    # From the first bound, so that a week of microseconds does not swamp the sums' precision.
    begins, spans, cuts = starts[inside] - bounds[0], np.maximum(lengths[inside], 1), bounds - bounds[0]
    rates = (lengths[inside] if amounts is None else amounts[inside]) / spans
    if len(bounds) == 2 or len(begins) * len(bounds) <= _MOST_PAIRS:
        overlaps = np.minimum((begins + spans)[:, None], cuts[1:]) - np.maximum(begins[:, None], cuts[:-1])
        return np.asarray(rates @ np.maximum(overlaps, 0))
    accrued: Floats = _ramps(begins, rates, cuts) - _ramps(begins + spans, rates, cuts)
    shares = np.diff(accrued)
    shares[shares < 1e-9 * np.abs(accrued).max()] = 0
    return shares


def spread_by_row(
    rows: NDArray[Any], starts: NDArray[Any], lengths: NDArray[Any], bounds: Floats, row_count: int
) -> Floats:
    """As `spread`, for many rows of bins at once. `rows` has each span's row."""
    cuts, width = bounds - bounds[0], len(bounds)
    if not len(rows):
        return np.zeros((row_count, width - 1))
    times = np.clip(np.concatenate((starts, starts + np.maximum(lengths, 0))) - bounds[0], 0, cuts[-1])
    places = np.concatenate((rows, rows)) * width + np.searchsorted(cuts, times)
    signs = np.repeat((1.0, -1.0), len(rows))
    open_spans, offsets = (
        np.bincount(places, weights, row_count * width).reshape(row_count, width).cumsum(axis=1)
        for weights in (signs, signs * times)
    )
    # To a hundredth of a microsecond, so that the sums' rounding does not read as a span.
    spent: Floats = np.diff(open_spans * cuts - offsets, axis=1).round(2)
    return spent


def ratios(amounts: Floats, times: Floats) -> tuple[float, ...]:
    """NaN for a bin with no time in it."""
    return tuple(np.divide(amounts, times, out=np.full(len(times), np.nan), where=times > 0).tolist())


def _ramps(times: Floats, rates: Floats, cuts: Floats) -> Floats:
    """At each cut, the sum of `rate * (cut - time)` over the times before it."""
    order = np.argsort(times)
    times, rates = times[order], rates[order]
    before = np.searchsorted(times, cuts)
    slopes = np.concatenate(([0.0], np.cumsum(rates)))[before]
    result: Floats = slopes * cuts - np.concatenate(([0.0], np.cumsum(rates * times)))[before]
    return result
