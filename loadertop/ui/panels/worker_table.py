"""The sortable table of workers, with the loop beneath them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from loadertop.analysis import code, stalls, units
from loadertop.analysis.findings.imbalance import STRAGGLER_SLOWDOWN
from loadertop.analysis.lanes import Lanes
from loadertop.analysis.loader_view import LOOP, Doing, Latency, LoaderView, State, WorkerView
from loadertop.ui import charts
from loadertop.ui.line import Line
from loadertop.ui.look import Look
from loadertop.ui.panel import Box, ScrollingPanel
from loadertop.ui.states import state_label
from loadertop.ui.strips import strip
from loadertop.ui.view import View

_STRIP_S = 10
_NAME_WIDTH = 5
_STATE_WIDTH = 16
_BLAME_BAR_WIDTH = 10


@dataclass(frozen=True)
class _Row:
    id: int
    name: str
    doing: Doing
    batches: float
    latency: Latency | None
    slowdown: float | None = None
    blame: float | None = None


@dataclass(frozen=True)
class _Column:
    title: str
    width: int
    value: Callable[[_Row], float | None]
    spell: Callable[[float | None], str]
    shown_from: int = 0  # the table's width


def _percentile(name: str, shown_from: int = 0) -> _Column:
    title = f"{'max' if name == 'most' else name} ms"
    return _Column(title, 8, lambda row: getattr(row.latency, name, None), units.milliseconds, shown_from)


def _times(ratio: float | None) -> str:
    return units.UNKNOWN if ratio is None else f"{ratio:.1f}×"


_COLUMNS = (
    _Column("batches", 8, lambda row: row.batches, units.count),
    _percentile("p50"),
    _percentile("p95", 100),
    _percentile("p99"),
    _percentile("most", 130),
    _Column("vs rest", 9, lambda row: row.slowdown, _times, 92),
    _Column("ready", 7, lambda row: row.doing.ready, units.count, 112),
    _Column("CPU", 5, lambda row: row.doing.cpu, units.percent),
    _Column("RSS", 6, lambda row: row.doing.rss, units.short_size),
    _Column("blame", 7, lambda row: row.blame, units.percent),
)
_ORDERS: dict[str, Callable[[_Row], float | None]] = {
    "#": lambda row: row.id,
    "state": lambda row: -1 if _is_in_trouble(row) else row.doing.state,
    **{column.title: column.value for column in _COLUMNS},
}


def _is_in_trouble(row: _Row) -> bool:
    return row.doing.stall is not None or row.doing.state is State.DIED


def _worker_row(worker: WorkerView) -> _Row:
    return _Row(
        worker.id, str(worker.id), worker.doing, worker.batches, worker.fetch, worker.slowdown, worker.blame_share
    )


def wanted_height(loader: LoaderView) -> int:
    """With one line to spare for a stall, so that the screen does not jump when one begins."""
    return max(len(loader.workers), 1) + 5


class WorkerTable(ScrollingPanel):
    def __init__(self) -> None:
        super().__init__()
        self._order = "#"
        self._is_descending = False
        self._titles = list(_ORDERS)
        self._kept: int | None = None
        self.shown_ids: list[int] = []

    def sort_by(self, title: str | None = None) -> None:
        """By the next column, or by this one: the other way round if it is so already."""
        if title is None:
            at = self._titles.index(self._order) if self._order in self._titles else -1
            title = self._titles[(at + 1) % len(self._titles)]
        self._is_descending = not self._is_descending if title == self._order else title not in ("#", "state")
        self._order, self.rows.top = title, 0
        self.redraw()

    def reverse(self) -> None:
        self.sort_by(self._order)

    def action_sort_by(self, title: str) -> None:
        self.sort_by(title)

    def fill(self, view: View, width: int, height: int) -> Box:
        look, loader = view.look, view.loader
        if loader is None:
            return Box("", [])
        columns = [column for column in _COLUMNS if width >= column.shown_from]
        self._titles = ["#", "state", *(column.title for column in columns)]
        heading, has_bar = self._heading(look, columns), width >= 122
        heading.add(" " * (_BLAME_BAR_WIDTH + 1 if has_bar else 0) + "  ")
        room = max(width - heading.width, 0)
        lanes = Lanes.ending_at(view.snapshot, loader, view.moment, _STRIP_S, max(room, 1))
        heading.add(f"last {_STRIP_S} s" if room >= 9 else "", look.muted)

        def draw(row: _Row, cells: Line) -> Line:
            line = _figures(look, row, columns, is_selected=row.id == view.worker)
            if has_bar:
                line.add(" ").extend(charts.bar(look, "wait", row.blame, _BLAME_BAR_WIDTH))
            line.add("  ").extend(cells if room >= 4 else Line()).fitted(width)
            line.actions = [(0, width, f"app.pick_worker({row.id})")]
            return line.on(look.selection) if row.id == view.worker else line

        rows = self._sorted_rows(loader, overflows=len(loader.workers) > height - 2)
        self.shown_ids = [row.id for row in rows if row.id != LOOP] + [LOOP]
        entries = [(row, is_detail) for row in rows for is_detail in (False, True) if row.doing.stall or not is_detail]
        selected = next((at for at, (row, _) in enumerate(entries) if row.id == view.worker), None)
        keep, self._kept = selected if view.worker != self._kept else None, view.worker
        lines = [heading]
        for at in self.rows.window(len(entries), height - 2, keep):
            row, is_detail = entries[at]
            lines.append(
                _stall_detail(look, row, loader, width) if is_detail else draw(row, strip(look, lanes.worker(row.id)))
            )
        loop = _Row(LOOP, "loop", _as_the_loop(loader.loop), loader.spent.batches, loader.steps)
        lines.append(draw(loop, strip(look, lanes.loop())))
        footer = Line("ms: a fetch, or for the loop a step's compute", look.muted)
        title = "Workers" if loader.workers else "No workers: the loop fetches for itself"
        return Box(
            "Watched source" if loader.num_workers is None else title,
            lines,
            self.rows.label(look, len(entries)),
            footer,
        )

    def _heading(self, look: Look, columns: list[_Column]) -> Line:
        def cell(title: str) -> tuple[str, object, str]:
            is_order = title == self._order
            return ("▼" if self._is_descending else "▲") * is_order + title, is_order, f"sort_by({title!r})"

        line = Line(" ")
        for title, width in (
            ("#", _NAME_WIDTH),
            ("state", _STATE_WIDTH),
            *((each.title, each.width) for each in columns),
        ):
            text, is_order, action = cell(title)
            place = line.left if title in ("#", "state") else line.right
            place(text, width, look.title if is_order else look.muted, action)
        return line

    def _sorted_rows(self, loader: LoaderView, overflows: bool) -> list[_Row]:
        if not loader.workers:
            fetch = loader.inline.fetch if loader.inline else None
            is_busy = loader.loop.state in (State.FETCHING, State.COLLATING) or loader.loop.stall
            doing = (
                Doing(loader.loop.state, loader.loop.elapsed, stall=loader.loop.stall)
                if is_busy
                else Doing(State.FINISHED if loader.loop.state is State.FINISHED else State.AHEAD)
            )
            return [_Row(LOOP, "fetch", doing, loader.spent.batches, fetch)]
        key, rows = _ORDERS[self._order], [_worker_row(worker) for worker in loader.workers]
        rows.sort(key=lambda row: (key(row) is None, (key(row) or 0) * (-1 if self._is_descending else 1)))
        # Where not all fit, a worker in trouble must not be among those out of sight.
        return sorted(rows, key=lambda row: not _is_in_trouble(row)) if overflows else rows


def _as_the_loop(doing: Doing) -> Doing:
    """To the loop, its own fetch is a wait."""
    is_fetching = doing.state in (State.FETCHING, State.COLLATING)
    return replace(doing, state=State.WAITING, stall=None) if is_fetching else doing


def _figures(look: Look, row: _Row, columns: list[_Column], is_selected: bool) -> Line:
    word, style = state_label(look, row.doing)
    line = Line("▸" if is_selected else " ", look.title).left(row.name, _NAME_WIDTH, look.strong)
    line.left(word, _STATE_WIDTH, style)
    is_slow = (row.slowdown or 0) >= STRAGGLER_SLOWDOWN
    for column in columns:
        value = column.value(row)
        is_flagged = is_slow and column.title in ("p50 ms", "vs rest")
        is_blank = value is None and row.id == LOOP and column.title in ("vs rest", "ready", "blame")
        text = "" if is_blank else ("▲" if is_flagged and column.title == "p50 ms" else "") + column.spell(value)
        line.right(text, column.width, look.warning if is_flagged else look.muted if value is None else look.text)
    return line


def _stall_detail(look: Look, row: _Row, loader: LoaderView, width: int) -> Line:
    line = Line(" " * (_NAME_WIDTH + 1) + "└ ", look.critical)
    if stall := row.doing.stall:
        line.add(stalls.where(stall, loader).removeprefix("on "), look.alarm)
        if frame := code.users_frame(stall.stack):
            line.add(f"  {frame.function}", look.strong).add(f"  {code.short_place(frame.file, frame.line)}", look.text)
        facts = (stalls.condition(stall), stall.path, f"overdue after {units.duration(stall.threshold)}")
        for fact in filter(None, facts):
            line.add(f"  {fact}" if line.width + len(fact) + 2 <= width else "", look.muted)
    return line
