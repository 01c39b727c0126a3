"""A lane for the loop and for each worker, over a span that zooms and pans."""

from __future__ import annotations

import math

from textual import events

from loadertop.analysis import units
from loadertop.analysis.lanes import Lanes
from loadertop.analysis.loader_view import LOOP, LoaderView, StageView
from loadertop.ui import charts
from loadertop.ui.line import Line, shorten
from loadertop.ui.panel import Box, ScrollingPanel
from loadertop.ui.panels.no_loader import no_loader_box
from loadertop.ui.strips import legend, strip
from loadertop.ui.view import View

SPANS_S = (0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 60, 120, 300)
_TICK_STEPS_S = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300)
_NAME_WIDTH = charts.AXIS_WIDTH
_LEAST_CHART = 3
_TALLEST_CHART = 18


class Timeline(ScrollingPanel):
    def __init__(self) -> None:
        super().__init__("timeline")
        self.span: float = 10
        self._kept: int | None = None

    def zoom(self, notches: int) -> None:
        self.span = SPANS_S[min(max(SPANS_S.index(self.span) + notches, 0), len(SPANS_S) - 1)]
        self.redraw()

    def fill(self, view: View, width: int, height: int) -> Box:
        look, loader = view.look, view.loader
        if loader is None:
            return no_loader_box(view, width)
        columns = max(width - _NAME_WIDTH, 1)
        lanes = Lanes.ending_at(view.snapshot, loader, view.moment, self.span, columns)

        def lane(name: str, number: int, cells: Line) -> Line:
            is_selected = number == view.worker and name != "fetch"
            style = look.chosen if is_selected else look.strong
            line = Line().right(("▸" if is_selected else "") + name, _NAME_WIDTH - 1, style).add("│", look.border)
            line.extend(cells).actions = [(0, width, f"app.pick_worker({number})")]
            return line

        numbers = [worker.id for worker in loader.workers] or [LOOP]
        rows = [lane("loop", LOOP, strip(look, lanes.loop()))]
        rows += [_stage_lane(view, lanes, LOOP, each) for each in loader.own_stages if not each.in_workers][
            : height // 3
        ]
        room, stages = height - 3 - len(rows), [each for each in loader.own_stages if each.in_workers]
        # Where not every worker's stages fit, they are shown for the selected one, or the first.
        has_room_for_all = room >= len(numbers) * (1 + len(stages))
        opened = numbers if has_room_for_all else [view.worker if view.worker in numbers else numbers[0]]
        entries = [(number, stage) for number in numbers for stage in (None, *stages * (number in opened))]
        has_gaps = room >= len(entries) + len(numbers) + 1
        keep = entries.index((view.worker, None)) if view.worker in numbers and view.worker != self._kept else None
        self._kept = view.worker
        for number, stage in (entries[at] for at in self.rows.window(len(entries), room, keep)):
            if stage:
                rows.append(_stage_lane(view, lanes, number, stage))
                continue
            rows += [_gutter(view) for _ in range(has_gaps)]
            rows.append(lane("fetch" if number == LOOP else str(number), number, strip(look, lanes.worker(number))))
        spare = height - 3 - len(rows)
        lines = [_epoch_marks(view, loader, lanes), *rows, *_axis(view, lanes), *_charts(view, lanes, width, spare)]
        note = Line(f"{units.duration(self.span)} across, {units.duration(self.span / columns)} a column", look.muted)
        if (position := self.rows.label(look, len(entries))).width:
            note = position.add("   ").extend(note)
        return Box("Timeline", lines, note, legend(look, width))

    async def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:  # type: ignore[override]
        await self._on_wheel(event, 1)

    async def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:  # type: ignore[override]
        await self._on_wheel(event, -1)

    async def _on_wheel(self, event: events.MouseEvent, notches: int) -> None:
        """The wheel zooms, with shift it pans, and over the names it scrolls."""
        if event.x >= _NAME_WIDTH + 2:
            event.prevent_default()
            await self.run_action(f"app.skip({notches})" if event.shift else f"app.zoom({notches})")


def _gutter(view: View) -> Line:
    return Line().pad_to(_NAME_WIDTH - 1).add("│", view.look.border)


def _stage_lane(view: View, lanes: Lanes, worker: int, stage: StageView) -> Line:
    """Its name covers the oldest columns."""
    name = Line(shorten("  " * (len(stage.path) - 1) + stage.path[-1], lanes.columns // 4) + " ", view.look.muted)
    return _gutter(view).extend(name).extend(strip(view.look, lanes.stage(worker, stage.id)[name.width :]))


def _charts(view: View, lanes: Lanes, width: int, height: int) -> list[Line]:
    """Whatever room the lanes leave shows why: batches in stock, and the share of the time spent waiting."""
    if height < _LEAST_CHART:
        return []
    look, has_both = view.look, bool(view.loader and view.loader.workers) and height >= 4 * _LEAST_CHART
    tall = min(height // (1 + has_both), _TALLEST_CHART) - 1
    lines = [Line().pad_to(_NAME_WIDTH).add("share of the time waiting", look.muted)]
    lines += charts.area_chart(look, "wait", lanes.wait_share, width, tall)[0]
    if has_both:
        lines.append(Line().pad_to(_NAME_WIDTH).add("batches ready when the loop asked", look.muted))
        lines += charts.area_chart(look, "fetch", lanes.ready, width, tall, charts.compact, charts.round_up)[0]
    return lines


def _epoch_marks(view: View, loader: LoaderView, lanes: Lanes) -> Line:
    line = _gutter(view)
    for epoch in loader.epochs:
        if epoch.end > lanes.start and epoch.start < lanes.end:
            column = _NAME_WIDTH + max(lanes.column(epoch.start), 0)
            text = f"{'┊' if epoch.start >= lanes.start else ''}epoch {epoch.number + 1} "
            if line.width <= column <= _NAME_WIDTH + lanes.columns - len(text):
                line.pad_to(column).add(text, view.look.muted)
    return line


def _axis(view: View, lanes: Lanes) -> list[Line]:
    span = lanes.end - lanes.start
    step = next((step for step in _TICK_STEPS_S if step / span * lanes.columns >= 11), _TICK_STEPS_S[-1])
    decimals = 0 if step >= 1 else 1 if step >= 0.1 else 2
    rule, labels = ["─"] * lanes.columns, Line()
    for number in range(max(math.ceil(lanes.start / step), 0), math.floor(lanes.end / step) + 1):
        column, text = lanes.column(number * step), units.clock(number * step, decimals)
        if 0 <= column < lanes.columns:
            rule[column] = "┬"
            left = _NAME_WIDTH + column - len(text) // 2
            if labels.width < left <= _NAME_WIDTH + lanes.columns - len(text):
                labels.pad_to(left).add(text, view.look.muted)
    return [Line().pad_to(_NAME_WIDTH - 1).add("╰" + "".join(rule), view.look.border), labels]
