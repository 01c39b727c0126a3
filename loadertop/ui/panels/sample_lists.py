"""The Samples tab's small tables: how a fetch's time splits, transforms, stages and the slowest samples."""

from __future__ import annotations

from itertools import accumulate, pairwise

from loadertop.analysis import units
from loadertop.analysis.loader_view import LoaderView, TimeSplit
from loadertop.analysis.profile import Selection
from loadertop.ui import charts
from loadertop.ui.line import Line
from loadertop.ui.look import Look
from loadertop.ui.panel import Box
from loadertop.ui.panels.evidence import slow_sample_line
from loadertop.ui.view import View

_MOST_ROWS = 12
_PARTS = (("cpu", "on CPU", "▆", "cpu"), ("queued", "queued", "▄", "warning"), ("blocked", "blocked", "▂", "fetch"))


def split_lines(look: Look, loader: LoaderView, width: int) -> list[Line]:
    names = {"first": "first epoch", "later": "later"} if "later" in loader.costs else {"all": "a fetch"}
    return [
        _split_line(
            look,
            Line().left(name, 11, look.text).right(units.duration(costs.fetch), 9, look.strong),
            costs.split,
            width,
        )
        for epochs, name in names.items()
        if (costs := loader.costs.get(epochs))
    ]


def _split_line(look: Look, line: Line, split: TimeSplit | None, width: int) -> Line:
    if split is None:
        return line
    for name, word, glyph, role in _PARTS:
        line.add("  ").add(glyph, look.role(role)).add(f" {word}", look.muted)
        line.right(units.percent(getattr(split, name)), 5, look.strong)
    room = width - line.width - 2
    if room >= 10:
        ends = [round(end * room) for end in accumulate((getattr(split, part[0]) or 0 for part in _PARTS), initial=0)]
        line.add("  ")
        for (_, _, glyph, role), (start, end) in zip(_PARTS, pairwise(ends), strict=True):
            line.add(glyph * (end - start), look.role(role))
    return line


def boxes(view: View, loader: LoaderView, selection: Selection, width: int) -> list[tuple[Box, int]]:
    """Those that have something to show, each with its part of the width."""
    count = 1 + bool(selection.transforms) + bool(loader.own_stages)
    each, look = width // count, view.look
    found = [(_transforms(look, selection, each - 4), each)] if selection.transforms else []
    found += [(_stages(look, loader, each - 4), each)] if loader.own_stages else []
    rest = width - each * (count - 1)
    lines = [slow_sample_line(look, sample, loader, rest - 4) for sample in loader.slowest_samples[:_MOST_ROWS]]
    return [*found, (Box("Slowest samples", lines or [Line("None was timed on its own.", look.muted)]), rest)]


def _transforms(look: Look, selection: Selection, width: int) -> Box:
    shown = selection.transforms[:_MOST_ROWS]
    name_width = min(max(len(name) for name, _ in shown) + 1, width - 5)
    lines = []
    for name, share in shown:
        line = Line().right(units.percent(share), 4, look.strong).add(" ").left(name, name_width, look.text)
        lines.append(line.extend(charts.meter(look, "fetch", share, width - line.width)))
    return Box("Transforms", lines)


def _stages(look: Look, loader: LoaderView, width: int) -> Box:
    has_both = len({stage.in_workers for stage in loader.own_stages}) > 1
    titles = ("calls", "a call", "a batch")[0 if width >= 48 else 1 if width >= 34 else 2 :]
    name_width = min(width - 9 * len(titles), 30)
    heading = Line().left("", name_width)
    for title in titles:
        heading.right(title, 9, look.muted)
    lines = [heading]
    for stage in loader.own_stages[: _MOST_ROWS - 1]:
        place = " (loop)" * (has_both and not stage.in_workers and len(stage.path) == 1)
        line = Line().left("  " * (len(stage.path) - 1) + stage.path[-1] + place, name_width, look.text)
        batches = loader.fetch.count if stage.in_workers and loader.fetch else loader.spent.batches
        cells = (
            units.count(stage.count),
            *(units.duration(stage.time / n if n else None) for n in (stage.count, batches)),
        )
        for text in cells[-len(titles) :]:
            line.right(text, 9, look.strong)
        lines.append(line)
    hidden = len(loader.own_stages) - len(lines) + 1
    return Box("Stages", lines, footer=Line(f"{hidden} more in the report" if hidden else "", look.muted))
