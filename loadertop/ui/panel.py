"""The base of every widget: it draws lines from a view, and repaints only those that changed."""

from __future__ import annotations

from dataclasses import dataclass, field

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from loadertop.ui.line import Line, shorten
from loadertop.ui.look import ASCII, Look
from loadertop.ui.view import View


@dataclass
class Box:
    """Lines with a frame around them, and short texts in the frame."""

    title: str
    lines: list[Line]
    note: Line = field(default_factory=Line)  # top right
    footer: Line = field(default_factory=Line)  # bottom right

    def framed(self, look: Look, width: int, height: int, border: Style | None = None) -> list[Line]:
        border = border or look.border
        top = Line("╭─ ", border).add(shorten(self.title, width - 6), look.strong).add(" ")
        rows = [_edge(top, self.note, width, "╮", border)]
        for line in [*self.lines, *(Line() for _ in range(height - 2 - len(self.lines)))][: max(height - 2, 0)]:
            rows.append(Line("│ ", border).extend(line.fitted(width - 4)).add(" │", border))
        return [*rows, _edge(Line("╰", border), self.footer, width, "╯", border)]


def _edge(start: Line, label: Line, width: int, corner: str, border: Style) -> Line:
    if label.width and start.width + label.width + 5 <= width:
        start.add("─" * (width - start.width - label.width - 4), border).add(" ").extend(label).add(" ")
    return start.add("─" * (width - start.width - 1) + corner, border)


class Panel(Widget):
    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.view: View | None = None
        self._lines: list[Line] = []
        self._strips: list[Strip] = []
        self._manner: tuple[Look, int, int] | None = None  # in which they were drawn

    def draw(self, view: View, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def ground(self, look: Look) -> Style:
        return look.page

    def show(self, view: View) -> None:
        self.view = view
        self.redraw()

    def redraw(self) -> None:
        view, (width, height) = self.view, self.size
        if view is None or width <= 0 or height <= 0:
            return
        lines = self.draw(view, width, height)[:height]
        lines = [line.fitted(width) for line in (*lines, *(Line() for _ in range(height - len(lines))))]
        ground, manner = self.ground(view.look), (view.look, width, height)
        is_anew, self._manner = manner != self._manner, manner
        changed = [y for y in range(height) if is_anew or lines[y].pieces != self._lines[y].pieces]
        self._lines = lines
        if is_anew:
            self._strips = [Strip.blank(width)] * height
        for y in changed:
            self._strips[y] = _to_strip(lines[y], width, ground, view.look.ascii_only)
        if changed:
            self.refresh(*(() if is_anew else (Region(0, y, width, 1) for y in changed)))

    def render_line(self, y: int) -> Strip:
        return self._strips[y] if y < len(self._strips) else Strip.blank(self.size.width, Style())

    def on_resize(self) -> None:
        self.redraw()

    async def on_click(self, event: events.Click) -> None:
        if event.y < len(self._lines) and (action := self._lines[event.y].action_at(event.x)):
            event.stop()
            await self.run_action(action)


def _to_strip(line: Line, width: int, ground: Style, ascii_only: bool) -> Strip:
    """In as few segments as will do: each costs Textual time, and the terminal some forty bytes."""
    runs: list[tuple[str, Style]] = []
    last: Style | None = None
    for text, style in line.pieces:
        if runs and (style is last or (style is None and text.isspace() and _leaves_spaces_blank(last))):
            runs[-1] = runs[-1][0] + text, runs[-1][1]
        else:
            runs.append((text, ground + style))
            last = style
    return Strip([Segment(text.translate(ASCII) if ascii_only else text, style) for text, style in runs], width)


def _leaves_spaces_blank(style: Style | None) -> bool:
    return style is None or not (style.bgcolor or style.reverse or style.underline or style.strike)


class BoxPanel(Panel):
    def fill(self, view: View, width: int, height: int) -> Box:
        """The box, given the room inside its frame."""
        raise NotImplementedError

    def draw(self, view: View, width: int, height: int) -> list[Line]:
        return self.fill(view, max(width - 4, 1), max(height - 2, 0)).framed(view.look, width, height)


class Scroll:
    """Which rows of a long list are in sight."""

    def __init__(self) -> None:
        self.top = 0
        self.page = 1

    def window(self, count: int, room: int, keep: int | None = None) -> range:
        """The rows to draw. The row `keep` is among them."""
        self.page = room = max(room, 1)
        if keep is not None:
            self.top = min(max(self.top, keep - room + 1), keep)
        self.top = max(min(self.top, count - room), 0)
        return range(self.top, min(self.top + room, count))

    def label(self, look: Look, count: int) -> Line:
        if count <= self.page:
            return Line()
        return Line(f"{self.top + 1}–{min(self.top + self.page, count)} of {count} ↑↓", look.muted)


class ScrollingPanel(BoxPanel):
    """Takes the arrow keys while its tab is showing, and the wheel."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self.rows = Scroll()

    def move(self, rows: int) -> None:
        self.rows.top += rows
        self.redraw()

    def select(self, step: int) -> None:
        """What the arrow keys do."""
        self.move(step)

    def on_mouse_scroll_down(self) -> None:
        self.move(3)

    def on_mouse_scroll_up(self) -> None:
        self.move(-3)
