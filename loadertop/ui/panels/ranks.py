"""The shown loader on every rank, with a heat map of its wait."""

from __future__ import annotations

import math
from itertools import groupby

from rich.style import Style

from loadertop.analysis import ranks, units
from loadertop.analysis.lanes import Cell, Lanes
from loadertop.analysis.loader_view import LoaderView, State
from loadertop.analysis.snapshot import Snapshot
from loadertop.ui.line import Line
from loadertop.ui.look import Look
from loadertop.ui.panel import Box, ScrollingPanel
from loadertop.ui.panels.no_loader import no_loader_box
from loadertop.ui.states import state_label
from loadertop.ui.strips import strip
from loadertop.ui.view import View

# The wait up to which a level goes, its glyph and ASCII form, and its colour's role and strength.
_LEVELS = (
    (0.05, "▁", "_", "compute", 0.8),
    (0.15, "▂", ".", "wait", 0.55),
    (0.3, "▄", "o", "wait", 0.75),
    (0.6, "▆", "O", "wait", 1),
    (math.inf, "█", "#", "critical", 1),
)
_MOST_HOST_WIDTH = 16
_STRIP_S = 10


class Ranks(ScrollingPanel):
    def __init__(self) -> None:
        super().__init__("ranks")
        self._is_by_wait: bool | None = None  # None: only where not all ranks fit
        self._was_by_wait = False
        self._listed: list[int] = []
        self._kept: tuple[int, int] | None = None

    def sort(self) -> None:
        self._is_by_wait, self._kept = not self._was_by_wait, None
        self.redraw()

    def neighbour(self, loader: int, step: int) -> int:
        if loader not in self._listed:
            return loader
        return self._listed[min(max(self._listed.index(loader) + step, 0), len(self._listed) - 1)]

    def fill(self, view: View, width: int, height: int) -> Box:
        look, snapshot, shown = view.look, view.snapshot, view.loader
        if shown is None:
            return no_loader_box(view, width)
        loaders = sorted(snapshot.counterparts(shown), key=lambda each: each.rank)
        overflows = len(loaders) > height - 1
        lines = _grid(view, loaders, width, height // 3) if overflows else []
        self._was_by_wait = overflows if self._is_by_wait is None else self._is_by_wait
        if self._was_by_wait:
            loaders.sort(key=lambda each: (not _trouble(snapshot, each), -round(each.spent.wait_share or 0, 2)))
        self._listed = [each.id for each in loaders]
        keep, self._kept = (
            self._listed.index(shown.id) if (shown.id, height) != self._kept else None,
            (shown.id, height),
        )
        names = [host.run.host or "" for host in snapshot.hosts]
        host_width = min(max(map(len, names)), _MOST_HOST_WIDTH) + 2 if len(names) > 1 else 0
        start = min((each.epochs[0].start for each in loaders if each.epochs), default=0)
        heading = _heading(view, shown, host_width, width)
        columns = max(width - heading.width - 2, 0)
        span = Line(f"  wait from {units.clock(start)}" * (columns >= 16), look.muted)
        lines.append(
            heading.extend(span).end_with(Line(units.clock(snapshot.time) * (columns >= 24), look.muted), width)
        )
        for at in self.rows.window(len(loaders), height - len(lines), keep):
            loader = loaders[at]
            line = _figures(view, loader, names[loader.host], host_width, width).add("  ")
            for share in ranks.wait_shares(snapshot, loader, start, columns) if columns >= 4 else ():
                line.add(*_cell(look, share))
            line.fitted(width).actions = [(0, width, f"app.pick_rank({loader.id})")]
            lines.append(line.on(look.selection) if loader is shown else line)
        for section in (_steps, _workers):
            if height - len(lines) >= 3 + (len(loaders) if section is _steps else 1):
                lines += [Line(), *section(view, loaders, width)]
        note = Line(f"by {'wait' if self._was_by_wait else 'rank'}", look.muted, "app.sort")
        position = self.rows.label(look, len(loaders))
        title = f"{shown.name} on {units.plural(len(loaders), 'rank')}"
        return Box(title, lines, position.add("   " * bool(position.width)).extend(note), _legend(look))


def _cell(look: Look, share: float | None) -> tuple[str, Style]:
    if share is None or math.isnan(share):
        return " ", look.muted
    _, glyph, plain, role, strength = next(level for level in _LEVELS if share < level[0])
    return plain if look.ascii_only else glyph, look.shade(role, strength)


def _legend(look: Look) -> Line:
    line, least = Line("wait", look.muted), 0.0
    for most, *_ in _LEVELS:
        line.add("  ").add(*_cell(look, least)).add(f" <{most:.0%}" if most < 1 else " more", look.muted)
        least = most
    return line


def _trouble(snapshot: Snapshot, loader: LoaderView) -> str:
    if ranks.is_lost(snapshot, loader):
        return "LOST"
    if any(worker.doing.state is State.DIED for worker in loader.workers):
        return "worker DIED"
    stall = next(filter(None, (each.stall for each in (loader.loop, *(w.doing for w in loader.workers)))), None)
    return f"STALLED {units.stopwatch(stall.duration)}" if stall else ""


def _grid(view: View, loaders: list[LoaderView], width: int, height: int) -> list[Line]:
    """A cell for each rank as it is now, with a gap between machines."""
    look, lines = view.look, [Line()]
    for _, group in groupby(loaders, key=lambda each: view.snapshot.hosts[each.host].run.host):
        own = list(group)
        for at, loader in enumerate(own):
            if lines[-1].width + (min(len(own), width - 6) if at == 0 else 1) > width:
                lines.append(Line())
            if not lines[-1].width:
                lines[-1].right(str(loader.rank), 5, look.muted).add(" ")
            cell = ("✗", look.alarm) if _trouble(view.snapshot, loader) else _cell(look, ranks.present_wait(loader))
            lines[-1].add(*cell, f"app.pick_rank({loader.id})")
        lines[-1].add(" " * (lines[-1].width < width))
    return [*lines, Line()] if len(lines) <= height else []


def _steps(view: View, loaders: list[LoaderView], width: int) -> list[Line]:
    """On one scale: ranks that go in step have bars of one length, whichever of them holds the rest up."""
    look, room = view.look, width - 18
    title = Line("A step", look.strong)
    for cell, word in ((Cell.WAIT, "wait"), (Cell.COMPUTE, "compute, and waiting for other ranks")):
        title.add("  ").extend(strip(look, [cell])).add(f" {word}", look.muted)
    times = [[each.mean if each else 0 for each in (loader.waits, loader.steps)] for loader in loaders]
    longest, lines = max(map(sum, times)) or 1, [title]
    for loader, (wait, compute) in zip(loaders, times, strict=True):
        waited, whole = round(wait / longest * room), round((wait + compute) / longest * room)
        line = Line(" ").left(str(loader.rank), 6, look.strong)
        line.extend(strip(look, [Cell.WAIT] * waited + [Cell.COMPUTE] * (whole - waited)))
        lines.append(line.add(f" {units.duration(wait + compute)}", look.muted))
    return lines


def _workers(view: View, loaders: list[LoaderView], width: int) -> list[Line]:
    look, loader = view.look, view.loader
    if loader is None or not loader.workers:
        return []
    lanes = Lanes.ending_at(view.snapshot, loader, view.moment, _STRIP_S, max(width - 33, 1))
    lines = [
        Line(f"The workers of rank {loader.rank}", look.strong).add(f"  median fetch, last {_STRIP_S} s", look.muted)
    ]
    for worker in loader.workers:
        word, style = state_label(look, worker.doing)
        line = Line(" ").left(str(worker.id), 6, look.strong).left(word, 15, style)
        line.right(units.duration(worker.fetch.p50 if worker.fetch else None), 9, look.text)
        lines.append(line.add("  ").extend(strip(look, lanes.worker(worker.id))))
    return lines


def _columns(view: View, loader: LoaderView, width: int) -> list[tuple[str, int, str]]:
    spent, gpu, shown = loader.spent, view.snapshot.gpu_of(loader), view.loader or loader
    gpu_from = 0 if shown.gpu else math.inf
    rate = spent.batches_per_s if spent.samples is None else spent.samples_per_s
    columns = (
        (0, "batches", 9, units.count(spent.batches)),
        (
            110 + 20 * bool(shown.gpu),
            "batches/s" if spent.samples is None else f"{loader.unit}s/s",
            11,
            units.rate(rate),
        ),
        (90, "fetch", 9, units.duration(loader.stages.fetch)),
        (100 + 20 * bool(shown.gpu), "compute", 9, units.duration(loader.steps.mean if loader.steps else None)),
        (0, "wait", 6, units.percent(spent.wait_share)),
        (gpu_from, "GPU idle", 10, units.percent(loader.gpu_idle_share)),
        (gpu_from + 110, "GPU busy", 10, f"#{gpu.number} {units.percent(gpu.busy):>4}" if gpu else units.UNKNOWN),
        (0, "now", 6, units.percent(loader.recent.wait_share if loader.recent else None)),
    )
    return [column[1:] for column in columns if width >= column[0]]


def _heading(view: View, loader: LoaderView, host_width: int, width: int) -> Line:
    look = view.look
    line = Line(" ").left("rank", 6, look.muted).left("machine", host_width, look.muted).left("state", 15, look.muted)
    for title, size, _ in _columns(view, loader, width):
        line.right(title, size, look.muted)
    return line


def _figures(view: View, loader: LoaderView, host: str, host_width: int, width: int) -> Line:
    look, trouble = view.look, _trouble(view.snapshot, loader)
    is_named = any(
        each.loader == loader.id and each.id.endswith(("-rank", "-ranks")) for each in view.snapshot.findings
    )
    line = Line("▸" if loader is view.loader else " ", look.title)
    line.left(f"{loader.rank}{' ▲' * is_named}", 6, look.warning if is_named else look.strong)
    word, style = (trouble, look.alarm) if trouble else state_label(look, loader.loop)
    line.left(host, host_width, look.muted).left(word, 15, style)
    for _, size, text in _columns(view, loader, width):
        line.right(text, size, look.text)
    return line
