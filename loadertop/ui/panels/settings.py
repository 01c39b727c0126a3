"""The loader's settings, what was measured of it, the job's other loaders, and the run."""

from __future__ import annotations

from loadertop.analysis import units, wording
from loadertop.analysis.loader_view import LoaderView
from loadertop.ui.line import Line, shorten, side_by_side, wrapped
from loadertop.ui.look import Look
from loadertop.ui.panel import Box, ScrollingPanel
from loadertop.ui.view import View

Facts = list[tuple[str, str]]


def _section(look: Look, title: str, facts: Facts, width: int) -> list[Line]:
    lines, indent = [Line(title, look.title)], max((len(name) for name, _ in facts), default=0) + 2
    for name, value in facts:
        for row, part in enumerate(wrapped(value, width - indent, look.text)):
            lines.append(Line().left("" if row else name, indent, look.muted).extend(part))
    return lines


class Settings(ScrollingPanel):
    def fill(self, view: View, width: int, height: int) -> Box:
        look, loader, lines = view.look, view.loader, []
        if loader:
            half = min(width * 9 // 16, 60)
            settings = [(name, str(value)) for name, value in loader.settings.items()]
            left, right = (
                _section(look, "Settings", settings, half - 2),
                _section(look, "Measured", _measured(loader), width - half),
            )
            lines += [
                *side_by_side(left, right, half),
                Line(),
                *_section(look, "Source", _source(view, loader), width),
                Line(),
            ]
        if len(view.snapshot.loaders) > 1:
            lines += [
                Line("Loaders", look.title),
                *(loader_line(view, each, width) for each in view.snapshot.loaders),
                Line(),
            ]
        lines += _section(look, "Run", _run(view), width)
        shown = [lines[at] for at in self.rows.window(len(lines), height)]
        return Box(
            wording.loader_title(view.snapshot, loader) if loader else "Run", shown, self.rows.label(look, len(lines))
        )


def loader_line(view: View, loader: LoaderView, width: int) -> Line:
    """A click shows that loader."""
    look, is_shown = view.look, view.loader is not None and view.loader.id == loader.id
    figures = Line().right(units.plural(loader.spent.batches, "batch"), 18, look.text)
    figures.add("  wait", look.muted).right(units.percent(loader.spent.wait_share), 5, look.text)
    room = min(width - figures.width - 2, 50)
    line = Line("▸ " if is_shown else "  ", look.title)
    line.left(shorten(wording.loader_title(view.snapshot, loader), room), room, look.strong if is_shown else look.text)
    line.extend(figures).actions = [(0, width, f"app.show_loader({loader.id})")]
    return line


def _measured(loader: LoaderView) -> Facts:
    facts = [("batches", units.count(loader.spent.batches)), (f"{loader.unit}s", units.count(loader.spent.samples))]
    facts += [("errors", units.count(loader.errors)), ("stalls", units.count(loader.stall_count))]
    facts += [("size of a batch", units.size(loader.batch_bytes))]
    facts += [("ready when asked", units.rate(loader.mean_ready))] if loader.workers else []
    return facts + [(f"mean {name}", units.duration(seconds)) for name, seconds in wording.stage_times(loader.stages)]


def _source(view: View, loader: LoaderView) -> Facts:
    length = "" if loader.length is None else f", of length {loader.length:,}"
    facts = [
        ("dataset", loader.dataset + length),
        ("made at", loader.site or units.UNKNOWN),
        ("rank", str(loader.rank)),
    ]
    gpu = view.snapshot.gpu_of(loader)
    facts += [("GPU", f"{gpu.number}: {gpu.name}, {gpu.uuid}" if gpu else loader.gpu)] if loader.gpu else []
    facts += [("read by thread", loader.thread)] if loader.thread else []
    return facts + [("feeds", each.name) for each in view.snapshot.loaders if each.id == loader.inside]


def _run(view: View) -> Facts:
    run = view.snapshot.run
    return [
        ("command", wording.command_line(run)),
        ("state", wording.outcome(run)),
        ("began", wording.date_and_time(run.began)),
        ("host", run.host or units.UNKNOWN),
        ("run id", run.run_id or units.UNKNOWN),
        ("recording", f"{run.path} ({units.size(run.size)})"),
        *(("note", note) for note in run.notes),
    ]
