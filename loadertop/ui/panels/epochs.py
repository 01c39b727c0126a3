"""Each epoch's start-up, first batch and throughput, the latest first."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

from loadertop.analysis import units
from loadertop.analysis.lanes import Cell
from loadertop.analysis.loader_view import EpochView
from loadertop.ui import charts
from loadertop.ui.line import Line, wrapped
from loadertop.ui.look import Look
from loadertop.ui.panel import Box, ScrollingPanel
from loadertop.ui.panels.no_loader import no_loader_box
from loadertop.ui.strips import strip
from loadertop.ui.view import View

# The heading, the width, the table's width from which it is shown, and the cell.
_COLUMNS: tuple[tuple[str, int, int, Callable[[EpochView], str]], ...] = (
    ("epoch", 5, 0, lambda epoch: str(epoch.number + 1)),
    ("began", 9, 110, lambda epoch: units.clock(epoch.start)),
    ("took", 13, 124, lambda epoch: units.duration(epoch.end - epoch.start)),
    ("batches", 9, 0, lambda epoch: units.count(epoch.spent.batches)),
    ("start-up", 10, 0, lambda epoch: units.duration(epoch.spent.startup)),
    ("iter()", 10, 96, lambda epoch: units.duration(epoch.iter_time)),
    ("first batch", 13, 0, lambda epoch: units.duration(epoch.first_batch)),
    ("shutdown", 10, 0, lambda epoch: units.duration(None if epoch.status == "running" else epoch.spent.shutdown)),
    ("wait", 6, 0, lambda epoch: units.percent(epoch.spent.wait_share)),
)
_STATUS_WIDTH = 12
_PARTS = ((Cell.STARTING, "start-up"), (Cell.WAIT, "other wait"), (Cell.COMPUTE, "compute"))
_EXPLANATION = (
    "Start-up is the wait up to an epoch's first batch: iter(), which starts the workers, and then the first next(). "
    "Shutdown is the wait for the workers to stop. Both are part of the wait."
)


class Epochs(ScrollingPanel):
    def fill(self, view: View, width: int, height: int) -> Box:
        look, loader = view.look, view.loader
        if loader is None:
            return no_loader_box(view, width)
        is_counted = loader.spent.samples is not None

        def pace(epoch: EpochView) -> float | None:
            return epoch.spent.samples_per_s if is_counted else epoch.spent.batches_per_s

        columns = [(title, size, cell) for title, size, shown_from, cell in _COLUMNS if width >= shown_from]
        columns.append((f"{loader.unit}s/s" if is_counted else "batches/s", 11, lambda epoch: units.rate(pace(epoch))))
        heading = Line()
        for title, size, _ in columns:
            heading.right(title, size, look.muted)
        bar_width = width - heading.width - _STATUS_WIDTH - 2
        epochs = loader.epochs[::-1]
        fastest = max((pace(epoch) or 0 for epoch in epochs), default=0) or 1
        lines = [heading]
        for at in self.rows.window(len(epochs), height - 1):
            epoch, line = epochs[at], Line()
            for title, size, cell in columns:
                line.right(cell(epoch), size, look.strong if title == "epoch" else look.text)
            line.add("  ").left(
                epoch.status, _STATUS_WIDTH - 2, look.accent if epoch.status == "running" else look.muted
            )
            if bar_width >= 6:
                line.add("  ").extend(charts.meter(look, "throughput", (pace(epoch) or 0) / fastest, bar_width))
            line.actions = [(0, width, f"app.go_to_time({epoch.start + epoch.spent.startup})")]
            lines.append(line)
        for extra in (_time_bars(look, epochs, width), wrapped(_EXPLANATION, min(width, 110), look.muted)):
            if height > len(lines) + len(extra):
                lines += [Line(), *extra]
        kept = f"the latest {len(epochs)} of " if len(epochs) < loader.epoch_count else ""
        footer = Line(kept + units.plural(loader.epoch_count, "epoch"), look.muted)
        return Box("Epochs", lines, self.rows.label(look, len(epochs)), footer)


def _time_bars(look: Look, epochs: Sequence[EpochView], width: int) -> list[Line]:
    """Each epoch's time in its parts, all on one scale."""
    legend = Line("Where the time went", look.strong)
    for cell, word in _PARTS:
        legend.add("  ").extend(strip(look, [cell])).add(f" {word}", look.muted)
    lines, room = [legend], width - 7 - 14
    longest = max((epoch.spent.time for epoch in epochs), default=0) or 1
    for epoch in epochs:
        spent = epoch.spent
        ends = [round(time / longest * room) for time in (0, spent.startup, spent.wait, spent.time)]
        cells = [
            cell for (cell, _), (start, end) in zip(_PARTS, pairwise(ends), strict=True) for _ in range(start, end)
        ]
        line = Line().right(str(epoch.number + 1), 5, look.strong).add("  ").extend(strip(look, cells))
        lines.append(line.add(f" {units.duration(spent.time)}", look.muted))
    return lines
