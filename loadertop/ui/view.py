"""All that a panel needs to draw itself."""

from __future__ import annotations

from dataclasses import dataclass, field

from loadertop.analysis.loader_view import LoaderView
from loadertop.analysis.prediction.outlook import Outlook
from loadertop.analysis.snapshot import Snapshot
from loadertop.ui.look import Look
from loadertop.ui.playback import Playback

TABS = ("overview", "timeline", "samples", "findings", "epochs", "settings", "machine", "output", "ranks")


@dataclass(frozen=True)
class View:
    snapshot: Snapshot
    look: Look
    playback: Playback = field(default_factory=Playback)
    cursor: float | None = None  # the exact time asked for, which lies just before the snapshot's tick
    tab: str = TABS[0]
    loader_id: int | None = None
    worker: int | None = None  # the selected row
    is_replay: bool = False
    can_control: bool = False
    is_typing: bool = False
    is_stopping: bool = False
    message: str = ""
    trouble: str = ""  # why the recording stopped while the job goes on
    outlook: Outlook | str | None = None  # for the what-if dialog, or why there is none

    @property
    def loader(self) -> LoaderView | None:
        return self.snapshot.loader(self.loader_id)

    @property
    def tabs(self) -> tuple[str, ...]:
        return TABS if self.snapshot.has_ranks or self.tab == "ranks" else TABS[:-1]

    @property
    def moment(self) -> float:
        """Where lanes end. Once a run is over, that is the loader's last work and not the interpreter's exit."""
        if self.cursor is not None:
            return min(self.cursor, self.snapshot.time)
        loader = self.loader
        if self.snapshot.is_over and loader and loader.epochs:
            return max(epoch.end for epoch in loader.epochs)
        return self.snapshot.time
