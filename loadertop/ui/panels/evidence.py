"""The overview's lower row: where a batch's time goes, and the stalls and slow samples."""

from __future__ import annotations

from loadertop.analysis import stalls, units, wording
from loadertop.analysis.loader_view import LoaderView, SlowSample
from loadertop.ui import charts
from loadertop.ui.line import Line
from loadertop.ui.look import Look
from loadertop.ui.panel import Box, BoxPanel
from loadertop.ui.states import stall_line
from loadertop.ui.view import View


def time_bars(look: Look, times: list[tuple[str, float | None, str]], width: int) -> list[Line]:
    """Named durations on one scale. Each comes with its colour's role."""
    longest = max((time or 0 for _, time, _ in times), default=0) or 1
    lines = []
    for name, time, role in times:
        line = (
            Line().left(name, 14, look.text).right(units.duration(time), 9, look.muted if time is None else look.strong)
        )
        lines.append(line.add(" ").extend(charts.meter(look, role, (time or 0) / longest, width - line.width)))
    return lines


def slow_sample_line(look: Look, sample: SlowSample, loader: LoaderView, width: int, with_worker: bool = True) -> Line:
    line = Line().right(units.duration(sample.seconds), 8, look.strong).add(f"  {loader.sample_name(sample.index)}")
    if with_worker and loader.workers and (sample.path is None or width >= 60):
        line.pad_to(24).add(f"  {stalls.who(sample.worker)}", look.muted)
    room = width - line.pad_to(22).width - 2
    if sample.path and room >= 6:
        # A path's end tells more than its start.
        line.add(f"  {sample.path if len(sample.path) <= room else '…' + sample.path[1 - room :]}", look.accent)
    return line


class StageTimes(BoxPanel):
    def fill(self, view: View, width: int, height: int) -> Box:
        look, loader = view.look, view.loader
        if loader is None:
            return Box("", [])
        stages = wording.stage_times(loader.stages)
        batch: list[tuple[str, float | None, str]] = [
            (name, time, "fetch") for name, time in stages[:-2] if time is not None
        ]
        batch += [("loop's wait", getattr(loader.waits, "mean", None), "wait")]
        batch += [("loop's compute", getattr(loader.steps, "mean", None), "compute")]
        start: list[tuple[str, float | None, str]] = [
            (name, time, "starting") for name, time in stages[-2:] if time is not None
        ]
        if loader.epoch_count:
            start.append(("start-up", loader.spent.startup / loader.epoch_count, "wait"))
            start += [("shutdown", loader.spent.shutdown / loader.epoch_count, "wait")] if loader.spent.shutdown else []
        lines = time_bars(look, batch, width)
        if height > len(lines) + len(start) and start:
            gap = [Line()] if height > len(lines) + len(start) + 1 else []
            lines += [*gap, Line("An epoch", look.strong), *time_bars(look, start, width)]
        return Box("A batch", lines, Line("mean", look.muted))


class Outliers(BoxPanel):
    def fill(self, view: View, width: int, height: int) -> Box:
        look, loader = view.look, view.loader
        if loader is None:
            return Box("", [])
        found = [stall for stall in view.snapshot.stalls if stall.loader == loader.id]
        samples = [slow_sample_line(look, sample, loader, width) for sample in loader.slowest_samples]
        if not found:
            absent = "Samples are not timed one by one here." if loader.spent.batches else "None yet."
            return Box("Slowest samples", samples or [Line(absent, look.muted)], Line("no stalls", look.muted))
        lines = [
            stall_line(look, stall, loader)
            for stall in reversed(found[-max(height // 2, height - len(samples) - 2, 1) :])
        ]
        if samples and height >= len(lines) + 3:
            lines += [Line(), Line("Slowest samples", look.strong), *samples]
        return Box("Stalls", lines, Line(f"{loader.stall_count:,} in all", look.muted))
