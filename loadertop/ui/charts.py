"""Braille charts, bars and histograms."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from loadertop.analysis import units
from loadertop.analysis.series import Series
from loadertop.ui.line import Line
from loadertop.ui.look import Look

_LEFT_DOTS = (0, 0x40, 0x44, 0x46, 0x47)
_RIGHT_DOTS = (0, 0x80, 0xA0, 0xB0, 0xB8)
_EIGHTHS_WIDE = " ▏▎▍▌▋▊▉"
_EIGHTHS_TALL = " ▁▂▃▄▅▆▇█"
_ASCII_TALL = " ___oooo#"
# By five times the left column's dots plus the right one's.
_BRAILLE_PAIRS = " " + "".join(chr(0x2800 + left + right) for left in _LEFT_DOTS for right in _RIGHT_DOTS)[1:]
_ASCII_PAIRS = "".join(_ASCII_TALL[2 * max(left, right)] for left in range(5) for right in range(5))
AXIS_WIDTH = 6


def round_up(value: float) -> float:
    """The next round number, for the top of a scale."""
    if not value > 0:
        return 1
    unit = 10 ** math.floor(math.log10(value))
    return float(next(step * unit for step in (1, 1.5, 2, 3, 4, 5, 6, 8, 10) if step * unit >= value * 0.9999))


def round_up_bytes(value: float) -> float:
    return float(2 ** math.ceil(math.log2(max(value, 1 << 20))))


def compact(value: float) -> str:
    for suffix, unit in (("M", 1e6), ("k", 1e3)):
        if value >= unit:
            return f"{value / unit:.3g}{suffix}"
    return f"{value:.3g}"


def span_label(series: Series) -> str:
    return f"last {series.span:.0f} s"


def area_chart(
    look: Look,
    role: str,
    values_for: Callable[[int], Series],
    width: int,
    height: int,
    label: Callable[[float], str] = units.percent,
    top_for: Callable[[float], float] = lambda most: 1,
) -> tuple[list[Line], str]:
    """A chart with its scale, and the words for its span. `values_for` is asked for two values a column."""
    columns = width - AXIS_WIDTH
    if height < 1 or columns < 4:
        return [], ""
    series = values_for(columns * 2)
    top = top_for(max((value for value in series.values if not math.isnan(value)), default=0))
    # Known values show at least one dot, so that zero and unknown look different.
    dots = np.nan_to_num(np.maximum(np.rint(np.minimum(np.array(series.values) / top, 1) * height * 4), 1))
    levels = np.clip(dots.astype(int) - 4 * np.arange(height)[::-1, None], 0, 4)
    glyphs = _ASCII_PAIRS if look.ascii_only else _BRAILLE_PAIRS
    lines = []
    for row, pairs in enumerate((5 * levels[:, ::2] + levels[:, 1::2]).astype(np.uint8)):
        text = pairs.tobytes().decode().translate(glyphs)
        is_middle = height >= 7 and row == (height - 1) // 2 and height % 2
        mark = label(top) if row == 0 else "0" if row == height - 1 else label(top / 2) if is_middle else ""
        line = Line().right(mark, AXIS_WIDTH - 1, look.muted).add("│", look.border)
        lines.append(line.add(text, look.shade(role, 1 - 0.45 * row / height)))
    return lines, span_label(series)


def bar(look: Look, role: str, share: float | None, width: int) -> Line:
    if width <= 0:
        return Line()
    whole, part = divmod(round(min(max(share or 0, 0), 1) * width * 8), 8)
    return Line().left("█" * whole + _EIGHTHS_WIDE[part].strip(), width, look.role(role))


def meter(look: Look, role: str, share: float | None, width: int) -> Line:
    """A thin bar on a track, for rows that lie close together."""
    filled = round(min(max(share or 0, 0), 1) * max(width, 0))
    return Line("━" * filled, look.role(role)).add("─" * (width - filled), look.border)


def column_glyph(look: Look, eighths: int) -> str:
    return (_ASCII_TALL if look.ascii_only else _EIGHTHS_TALL)[min(max(eighths, 0), 8)]


def columns_chart(look: Look, role: str, counts: Sequence[int], height: int, column_width: int = 1) -> list[Line]:
    """A count that is not zero always shows, however small beside the tallest."""
    top = max(max(counts, default=0), 1)
    eighths = [math.ceil(count / top * height * 8) for count in counts]
    lines = []
    for row in range(height):
        floor = (height - 1 - row) * 8
        text = "".join(column_glyph(look, level - floor) * column_width for level in eighths)
        line = Line().right(compact(top) if row == 0 else "", AXIS_WIDTH - 1, look.muted).add("│", look.border)
        lines.append(line.add(text, look.shade(role, 1 - 0.4 * row / height)))
    return lines
