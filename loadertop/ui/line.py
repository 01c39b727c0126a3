"""One row of styled text. All that the app shows goes through here, so no text is ever markup or an escape."""

from __future__ import annotations

import textwrap
from functools import lru_cache

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style

from loadertop.analysis.units import printable


@lru_cache(4096)  # a screen is mostly the same few words and figures as the one before
def _measured(text: str) -> tuple[str, int]:
    text = printable(text)
    return text, cell_len(text)


def shorten(text: str, width: int) -> str:
    text, cells = _measured(text)
    return text if cells <= width else set_cell_size(text, width - 1) + "…" if width > 0 else ""


class Line:
    def __init__(self, text: str = "", style: Style | None = None, action: str | None = None) -> None:
        self.pieces: list[tuple[str, Style | None]] = []
        self.width = 0
        self.actions: list[tuple[int, int, str]] = []  # what a click between two columns runs
        self.add(text, style, action)

    def add(self, text: str, style: Style | None = None, action: str | None = None) -> Line:
        if text:
            text, cells = _measured(text)
            self.pieces.append((text, style))
            self.width += cells
            if action:
                self.actions.append((self.width - cells, self.width, action))
        return self

    def left(self, text: str, width: int, style: Style | None = None, action: str | None = None) -> Line:
        text = shorten(text, width)
        return self.add(text + " " * (width - _measured(text)[1]), style, action)

    def right(self, text: str, width: int, style: Style | None = None, action: str | None = None) -> Line:
        """A figure is never cut: one that is too wide pushes the rest of the row along."""
        return self.add(" " * max(width - _measured(text)[1], 1 if self.width else 0) + text, style, action)

    def pad_to(self, column: int) -> Line:
        return self.add(" " * (column - self.width))

    def extend(self, other: Line) -> Line:
        self.actions += [(start + self.width, end + self.width, action) for start, end, action in other.actions]
        self.pieces += other.pieces
        self.width += other.width
        return self

    def end_with(self, other: Line, width: int) -> Line:
        """Put `other` at the right edge, if there is room for all of it."""
        return self.pad_to(width - other.width).extend(other) if self.width + other.width < width else self

    def fitted(self, width: int) -> Line:
        if self.width > width > 0:
            kept = Segment.adjust_line_length([Segment(*piece) for piece in self.pieces], width - 1)
            self.pieces = [*((each.text, each.style) for each in kept), ("…", None)]
            self.width = width
        return self.pad_to(width)

    def on(self, ground: Style) -> Line:
        self.pieces = [(text, ground + style) for text, style in self.pieces]
        return self

    def action_at(self, column: int) -> str | None:
        return next((action for start, end, action in self.actions if start <= column < end), None)


def wrapped(text: str, width: int, style: Style | None = None, indent: str = "") -> list[Line]:
    parts = textwrap.wrap(printable(text), max(width, 8), subsequent_indent=indent, break_on_hyphens=False)
    return [Line(part, style) for part in parts]


def side_by_side(left: list[Line], right: list[Line], column: int) -> list[Line]:
    rows = range(max(len(left), len(right)))
    return [
        (left[row] if row < len(left) else Line()).fitted(column).extend(right[row] if row < len(right) else Line())
        for row in rows
    ]
