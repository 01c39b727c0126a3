"""The main screen: the bars, and whichever tab is showing."""

from __future__ import annotations

from textual.app import ComposeResult
from textual.color import Color
from textual.screen import Screen
from textual.widget import Widget

from loadertop.ui.panel import Panel
from loadertop.ui.panels.epochs import Epochs
from loadertop.ui.panels.findings import Findings
from loadertop.ui.panels.key_bar import KeyBar
from loadertop.ui.panels.machine import Machine
from loadertop.ui.panels.output import Output
from loadertop.ui.panels.overview import Overview
from loadertop.ui.panels.ranks import Ranks
from loadertop.ui.panels.samples import Samples
from loadertop.ui.panels.scrub_bar import ScrubBar
from loadertop.ui.panels.settings import Settings
from loadertop.ui.panels.timeline import Timeline
from loadertop.ui.panels.top_bar import TopBar
from loadertop.ui.panels.verdict_bar import VerdictBar, verdict_lines
from loadertop.ui.terminal import JobTerminal
from loadertop.ui.view import View


class MainScreen(Screen[None], inherit_bindings=False):
    DEFAULT_CSS = """
    MainScreen { overflow: hidden hidden; }
    MainScreen > * { height: 1fr; }
    MainScreen > TopBar { height: 2; }
    MainScreen > ScrubBar, MainScreen > KeyBar { height: 1; }
    """

    def __init__(self, terminal: JobTerminal, first_view: View) -> None:
        super().__init__()
        self._first_view = first_view
        self.overview = Overview(terminal)
        self.timeline = Timeline()
        self.output = Output(terminal)
        self.samples, self.findings, self.ranks = Samples(), Findings(), Ranks()
        others = (self.samples, self.findings, Epochs("epochs"), Settings("settings"), Machine("machine"))
        self.tabs: dict[str | None, Widget] = {
            tab.id: tab for tab in (self.overview, self.timeline, *others, self.output, self.ranks)
        }
        self._verdict = VerdictBar()
        self._verdict_room: tuple[object, int] = (None, 0)
        self._scrub_bar = ScrubBar()

    def compose(self) -> ComposeResult:
        yield from (TopBar(), self._verdict, *self.tabs.values(), self._scrub_bar, KeyBar())

    def on_mount(self) -> None:
        # Before the first layout, which would otherwise squeeze every tab onto the screen at once.
        self.show(self._first_view)

    def show(self, view: View) -> None:
        ground = view.look.page.bgcolor
        if ground is not None and ground.triplet is not None:
            self.styles.background = Color(*ground.triplet)
        width, height = self.app.size
        for name, tab in self.tabs.items():
            tab.display = name == view.tab
        verdict_height = (
            0
            if view.tab == "output" or (view.tab == "findings" and view.snapshot.lead)
            else len(verdict_lines(view, width, height))
        )
        # While it is the same verdict, a figure that gains and loses a digit must not move the rest of the screen.
        subject = (view.tab, width, height, view.snapshot.lead and view.snapshot.lead.id, view.snapshot.run.notes)
        if subject == self._verdict_room[0]:
            verdict_height = max(verdict_height, self._verdict_room[1])
        self._verdict_room = subject, verdict_height
        self._verdict.display, self._verdict.styles.height = bool(verdict_height), verdict_height
        self._scrub_bar.display = view.is_replay or not view.playback.is_following
        self.overview.share_out(view, width, height - 3 - verdict_height - self._scrub_bar.display)
        _hand_down(self, view, is_shown=True)


def _hand_down(parent: Widget, view: View, is_shown: bool) -> None:
    """A hidden panel gets the view too, to draw from once it is given room."""
    for child in parent.children:
        if not isinstance(child, Panel):
            _hand_down(child, view, is_shown and child.display)
        elif is_shown and child.display:
            child.show(view)
        else:
            child.view = view
