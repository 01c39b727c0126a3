"""Inside a fetch: a flame graph, the hot functions beside their source, and the costliest parts and samples."""

from __future__ import annotations

from loadertop.analysis import code, units
from loadertop.analysis.loader_view import LoaderView
from loadertop.analysis.profile import FETCHING, Epochs, HotSpot, Phase, Selection
from loadertop.ui import charts
from loadertop.ui.flame import flame_lines
from loadertop.ui.line import Line, side_by_side, wrapped
from loadertop.ui.panel import Box, ScrollingPanel
from loadertop.ui.panels import sample_lists
from loadertop.ui.panels.no_loader import no_loader_box
from loadertop.ui.source import source_lines
from loadertop.ui.view import View

_EPOCHS: dict[Epochs, str] = {"all": "all epochs", "first": "the first epoch", "later": "later epochs"}
_PARTS: dict[str, tuple[Phase, ...]] = {
    "fetches": FETCHING,
    "start-up": (Phase.STARTUP, Phase.FIRST_FETCH),
    "the sampler": (Phase.SAMPLER,),
}
_STEADY = (Phase.FETCH, Phase.COLLATE)
_MOST_FUNCTIONS = 30
_LEAST_LIST = 5


class Samples(ScrollingPanel):
    def __init__(self) -> None:
        super().__init__("samples")
        self._epochs: Epochs = "all"
        self._part = "fetches"
        self._chosen: tuple[str, str] | None = None  # function and file; None follows the hottest
        self._listed: list[tuple[str, str]] = []

    def next_epochs(self) -> None:
        self._epochs = [*_EPOCHS, *_EPOCHS][list(_EPOCHS).index(self._epochs) + 1]
        self.redraw()

    def next_part(self) -> None:
        self._part = [*_PARTS, *_PARTS][list(_PARTS).index(self._part) + 1]
        self.redraw()

    def select(self, step: int) -> None:
        """Past the end of the list, the page scrolls on."""
        at = (self._listed.index(self._chosen) if self._chosen in self._listed else 0) + step
        if abs(step) == 1 and 0 <= at < len(self._listed) and not self.rows.top:
            self.action_choose(at)
        else:
            self.move(step)

    def action_choose(self, at: int) -> None:
        self._chosen = self._listed[at] if at < len(self._listed) else None
        self.redraw()

    def draw(self, view: View, width: int, height: int) -> list[Line]:
        look, loader = view.look, view.loader
        if loader is None:
            return no_loader_box(view, width - 4).framed(look, width, height)
        selection = loader.profile.select(_PARTS[self._part], self._epochs)
        spots = selection.functions[:_MOST_FUNCTIONS]
        self._listed = [(spot.function, spot.file) for spot in spots]
        chosen = spots[self._listed.index(self._chosen) if self._chosen in self._listed else 0] if spots else None
        top = self._flame_box(view, loader, selection, chosen, width - 4, max(height // 3 - 3, 3))
        lines = top.framed(look, width, len(top.lines) + 2)
        lists = sample_lists.boxes(view, loader, selection, width)
        wanted = max((len(box.lines) for box, _ in lists), default=0) + 2
        room = height - len(lines)
        # The lists get what the source leaves, or where that is too little they follow below the edge.
        low = min(wanted, room // 2) if room >= 2 * (_LEAST_LIST + 2) and chosen else 0
        if chosen:
            middle = max(room - low if low else room - 2, _LEAST_LIST + 2)
            lines += self._functions_and_source(view, loader, selection, chosen, width, middle)
        row: list[Line] = []
        for box, box_width in lists:
            tall = low or (wanted if chosen else max(room, 3))
            row = side_by_side(row, box.framed(look, box_width, tall), row[0].width if row else 0)
        lines += row
        return [lines[at] for at in self.rows.window(len(lines), height)]

    def _flame_box(
        self, view: View, loader: LoaderView, selection: Selection, chosen: HotSpot | None, width: int, depth: int
    ) -> Box:
        look, profile = view.look, loader.profile
        lines = sample_lists.split_lines(look, loader, width) if self._part == "fetches" else []
        if chosen:
            lines += flame_lines(look, selection.flame, width, depth, chosen.function)
        else:
            lines += wrapped("No stacks here: too little time has gone into this to sample any.", width, look.muted)
        note = Line("f", look.title, "app.next_part").add(f" {self._part}  ", look.text, "app.next_part")
        note.add("e", look.title, "app.next_epochs").add(f" {_EPOCHS[self._epochs]}", look.text, "app.next_epochs")
        caveat = "estimated: sampled in the training process" if profile.is_estimated else ""
        basis = f"{units.duration(selection.total / 1e3)} sampled" if selection.total else ""
        return Box("Inside", lines, note, Line(", ".join(filter(None, (basis, basis and caveat))), look.muted))

    def _functions_and_source(
        self, view: View, loader: LoaderView, selection: Selection, chosen: HotSpot, width: int, height: int
    ) -> list[Line]:
        look, left, spots = view.look, width * 9 // 20, selection.functions[:_MOST_FUNCTIONS]
        by_epochs = _by_epochs(loader) if self._part == "fetches" and left >= 52 else {}
        name_width = min(max(len(spot.function) for spot in spots) + 1, left - 12 - 10 * len(by_epochs), left // 2)
        heading = Line().right("time", 6, look.muted).add(" ").left("function", name_width, look.muted)
        for epochs in by_epochs:
            heading.right(epochs, 10, look.muted)
        first = max(spots.index(chosen) - (height - 4), 0)
        rows = [heading]
        for at, spot in enumerate(spots[first : first + height - 3], first):
            line = Line("▸" if spot is chosen else " ", look.title).right(units.percent(spot.share), 5, look.strong)
            line.add(" ").left(spot.function, name_width, look.text)
            for times in by_epochs.values():
                line.right(units.duration(times.get((spot.function, spot.file))), 10, look.text)
            line.add(" ").extend(charts.meter(look, "wait", spot.share, left - 4 - line.width)).fitted(left - 4)
            line.actions = [(0, left, f"choose({at})")]
            rows.append(line.on(look.selection) if spot is chosen else line)
        footer = Line("first, later: a batch, by epoch" * bool(by_epochs), look.muted)
        shares = {
            each.line: each.share
            for each in selection.lines
            if (each.function, each.file) == (chosen.function, chosen.file)
        }
        source = source_lines(look, loader.profile.code, chosen.file, chosen.line, height - 2, shares)
        source = source or [Line("Its source was not recorded.", look.muted)]
        callee = Line(f"mostly in {chosen.callee}" if chosen.callee else "", look.muted)
        return side_by_side(
            Box("Hot functions", rows, footer=footer).framed(look, left, height),
            Box(code.short_place(chosen.file, chosen.line), source, footer=callee).framed(look, width - left, height),
            left,
        )


def _by_epochs(loader: LoaderView) -> dict[str, dict[tuple[str, str], float]]:
    """Each function's time in a batch, in the first epoch and in later ones."""
    kinds: tuple[Epochs, ...] = ("first", "later") if {"first", "later"} <= loader.costs.keys() else ()
    return {
        epochs: {
            (spot.function, spot.file): spot.share * loader.costs[epochs].fetch
            for spot in loader.profile.select(_STEADY, epochs).functions
        }
        for epochs in kinds
    }
