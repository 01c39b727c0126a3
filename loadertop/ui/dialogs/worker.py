"""One worker in detail, or the loop: its latency histogram, its stages, its stalls and its slowest samples."""

from __future__ import annotations

from typing import ClassVar

from textual.binding import Binding, BindingType

from loadertop.analysis import series, stalls, units, wording
from loadertop.analysis.loader_view import LOOP, Doing, Latency, LoaderView, WorkerView
from loadertop.ui import charts
from loadertop.ui.dialogs.dialog import Dialog
from loadertop.ui.line import Line, side_by_side
from loadertop.ui.look import Look
from loadertop.ui.panel import Box
from loadertop.ui.panels.evidence import slow_sample_line, time_bars
from loadertop.ui.panels.key_bar import hint_line
from loadertop.ui.source import stack_lines
from loadertop.ui.states import stall_line, state_label
from loadertop.ui.view import View

_Distribution = tuple[str, str, Latency | None]  # title, colour's role, times


class WorkerDetails(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "close"),
        Binding("up,left", "app.select(-1)"),
        Binding("down,right", "app.select(1)"),
    ]
    WIDTH = 120

    def fill(self, view: View, width: int, height: int) -> Box:
        look, loader = view.look, view.loader
        if loader is None:
            return Box("No loader", [Line("There is no loader at this point of the run.", look.muted)])
        worker = next((each for each in loader.workers if each.id == view.worker), None)
        if worker:
            title, status = f"Worker {worker.id}", _status(look, worker.doing, loader)
            shown: list[_Distribution] = [("Fetch", "fetch", worker.fetch)]
            shown += [("All workers", "muted", loader.fetch)] if len(loader.workers) > 1 else []
        else:
            title, status = "The loop", _status(look, loader.loop, loader)
            shown = [("Wait" if loader.workers else "Fetch", "wait", loader.waits if loader.workers else loader.fetch)]
            shown += [("Compute", "compute", loader.steps)]
        maker = worker or loader.inline
        lower = _lower_half(view, loader, maker, width, 6 if height < 30 else 10) if maker else []
        stack = _stall_stack(view, loader, maker, 4 if height < 30 else 8) if maker else []
        tall = min(max((height - 3 - len(stack) - len(lower) - 2 * len(shown)) // len(shown), 1), 8)
        lines = [status, _tally(look, loader, worker), *stack, Line(), *_histograms(look, shown, width, tall), *lower]
        hints = hint_line(look, [("↑ ↓", "other workers", None), ("esc", "close", "screen.close")])
        return Box(f"{title} of {wording.loader_title(view.snapshot, loader)}", lines, footer=hints)


def _status(look: Look, doing: Doing, loader: LoaderView) -> Line:
    line = Line(*state_label(look, doing))
    if doing.stall:
        line.add(f" {stalls.where(doing.stall, loader)}", look.alarm)
    elif doing.sample is not None:
        line.add(f" {loader.sample_name(doing.sample)}", look.text)
    elif doing.awaited_worker is not None:
        line.add(f" for worker {doing.awaited_worker}", look.text)
    facts = [("pid", units.UNKNOWN if doing.pid is None else str(doing.pid)), ("CPU", units.percent(doing.cpu))]
    return line.pad_to(max(line.width, 33)).add("   ").extend(_facts(look, [*facts, ("RSS", units.size(doing.rss))]))


def _stall_stack(view: View, loader: LoaderView, worker: WorkerView, most_frames: int) -> list[Line]:
    """Of the stall that it is in, or else of its latest."""
    own = [stall for stall in view.snapshot.stalls if (stall.loader, stall.worker) == (loader.id, worker.id)]
    if not own or not (own[-1].stack or stalls.condition(own[-1])):
        return []
    look, stall = view.look, own[-1]
    title = Line("Stalled in" if stall.is_ongoing else f"The stall at {units.clock(stall.start)}", look.title)
    title.add("  " + "  ".join(filter(None, (stalls.condition(stall), stall.path))), look.muted)
    return [Line(), title, *stack_lines(look, stall.code, stall.stack, most_frames)]


def _tally(look: Look, loader: LoaderView, worker: WorkerView | None) -> Line:
    if worker is None:
        spent = loader.spent
        facts = [("batches", units.count(spent.batches)), ("wait", units.duration(spent.wait))]
        return _facts(look, [*facts, ("compute", units.duration(spent.compute)), ("errors", str(loader.errors))])
    facts = [("batches", units.count(worker.batches)), ("errors", str(worker.errors))]
    facts.append(("blame", f"{units.duration(worker.blame)} ({units.percent(worker.blame_share)})"))
    return _facts(look, facts + ([("against the rest", f"{worker.slowdown:.1f}×")] if worker.slowdown else []))


def _facts(look: Look, facts: list[tuple[str, str]]) -> Line:
    line = Line()
    for name, value in facts:
        line.add(f"{'   ' if line.width else ''}{name} ", look.muted).add(value, look.strong)
    return line


def _histograms(look: Look, shown: list[_Distribution], width: int, height: int) -> list[Line]:
    """On one logarithmic axis, so that they can be compared by eye."""
    known = [latency for _, _, latency in shown if latency]
    if not known:
        return [Line("No batch yet.", look.muted), Line()]
    least, most = max(min(each.least for each in known), 1e-6) / 1.2, max(max(each.most for each in known), 1e-6) * 1.2
    bins = max((width - charts.AXIS_WIDTH) // 2, 1)
    lines = []
    for title, role, latency in shown:
        figures = [(name, units.duration(getattr(latency, name, None))) for name in ("p50", "p95", "p99")]
        figures.append(("max", units.duration(latency.most if latency else None)))
        lines.append(Line().left(title, 13, look.title).extend(_facts(look, figures)))
        counts = series.latency_histogram(latency, least, most, bins) if latency else ()
        lines += charts.columns_chart(look, role, counts, height, column_width=2)
    rule, labels = ["─"] * (bins * 2), Line()
    for place, seconds in series.log_ticks(least, most):
        column, text = (
            min(int(place * len(rule)), len(rule) - 1),
            units.duration(seconds).replace(".00", "").replace(".0 ", " "),
        )
        left = charts.AXIS_WIDTH + column - len(text) // 2
        if labels.width + 1 < left <= width - len(text):
            rule[column] = "┬"
            labels.pad_to(left).add(text, look.muted)
    return [*lines, Line().pad_to(charts.AXIS_WIDTH - 1).add("╰" + "".join(rule), look.border), labels]


def _lower_half(view: View, loader: LoaderView, worker: WorkerView, width: int, height: int) -> list[Line]:
    look, half = view.look, width // 2
    stages = wording.stage_times(worker.stages)[1 : 3 if worker.id == LOOP else None]
    left = [
        Line("Mean times", look.title),
        *time_bars(look, [(name, time, "fetch") for name, time in stages], half - 3),
    ]
    own = [stall for stall in view.snapshot.stalls if (stall.loader, stall.worker) == (loader.id, worker.id)]
    right = [Line("Stalls", look.title)] if own else []
    right += [stall_line(look, stall, loader, with_worker=False) for stall in own[-(height // 3) :]]
    if worker.slowest_samples:
        right.append(Line("Slowest samples", look.title))
        right += [
            slow_sample_line(look, sample, loader, width - half, with_worker=False) for sample in worker.slowest_samples
        ]
    return side_by_side(left, right[:height], half)
