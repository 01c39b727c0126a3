"""The app without its keys: holds the view, and keeps it in step with the recording and the job."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from textual import events
from textual.app import App
from textual.message import Message
from textual.timer import Timer

from loadertop.analysis.recording import Recording, RecordingError
from loadertop.analysis.snapshot import Snapshot
from loadertop.ui.dialogs.dialog import Dialog
from loadertop.ui.dialogs.leave import Leave
from loadertop.ui.feed import Feed
from loadertop.ui.job import JobLink
from loadertop.ui.keys import key_bytes
from loadertop.ui.look import Look
from loadertop.ui.main_screen import MainScreen
from loadertop.ui.panels.scrub_bar import ScrubBar
from loadertop.ui.playback import Playback
from loadertop.ui.terminal import JobTerminal
from loadertop.ui.view import View

_PUMP_S = 0.1
_ECHO_S = 0.02
_MESSAGE_S = 4


class _Read(Message):
    def __init__(self, result: Snapshot | RecordingError, time: float | None) -> None:
        super().__init__()
        self.result = result
        self.asked_time = time

    def can_replace(self, message: Message) -> bool:
        return isinstance(message, _Read)


class ViewingApp(App[None], inherit_bindings=False):
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False

    def __init__(
        self,
        recording: Recording,
        look: Look,
        job: JobLink | None = None,
        *,
        owns_job: bool = False,
        is_replay: bool = False,
        message: str = "",
        trouble: Callable[[], str | None] = lambda: None,
    ) -> None:
        """Only a viewer that `owns_job` turns Ctrl-C into an interrupt. `trouble` says why recording stopped."""
        super().__init__(ansi_color=True)
        # Signal handlers set these, and the next turn of the app's loop acts on them.
        self.leaves_with_job = self.is_asked_to_close = False
        self._recording = recording
        self._job = job
        self._owns_job = owns_job
        self._trouble = trouble
        playback = Playback().playing_from(0) if is_replay else Playback()
        snapshot = recording.snapshot(playback.position)
        self.view = View(snapshot, look, playback, playback.position, is_replay=is_replay, can_control=job is not None)
        self._terminal = JobTerminal(job if snapshot.run.keeps_output else None, snapshot.output)
        self._main = MainScreen(self._terminal, self.view)
        self._feed = Feed(recording, lambda: self.view.playback.now(), lambda *read: self.post_message(_Read(*read)))
        self._first_message = message
        self._message_timer: Timer | None = None

    def get_default_screen(self) -> MainScreen:
        return self._main

    def on_mount(self) -> None:
        if self._first_message:
            self._say(self._first_message, time_factor=3)
        self.set_interval(_PUMP_S, self._attend_to_job)
        self._feed.start()

    def on_unmount(self) -> None:
        self._feed.stop()

    def on_resize(self, event: events.Resize) -> None:
        self._terminal.resize(*event.size)
        self.call_after_refresh(self._change)

    def on__read(self, read: _Read) -> None:
        if isinstance(read.result, RecordingError):
            self._say(str(read.result))
            return
        playback = self.view.playback
        if playback.is_playing and (playback.now() or 0) >= read.result.run.duration and read.result.is_latest:
            playback = playback.following()
        cursor = None if playback.is_following else read.asked_time
        self._change(snapshot=read.result, playback=playback, cursor=cursor, trouble=self._trouble() or "")

    def on_scrub_bar_scrubbed(self, scrubbed: ScrubBar.Scrubbed) -> None:
        self._travel(self.view.playback.moved_to(scrubbed.seconds))

    async def on_event(self, event: events.Event) -> None:
        # Before any binding sees it: to pdb, `q` and `n` are commands of its own.
        if not (self.view.is_typing and self._job and isinstance(event, (events.Key, events.Paste))):
            await super().on_event(event)
        elif isinstance(event, events.Paste):
            self._job.type(event.text.encode(errors="replace"))
        elif event.key == "escape":
            self._change(is_typing=False)
        else:
            self._job.type(key_bytes(event.key, event.character))
            self.set_timer(_ECHO_S, self._attend_to_job)

    def _change(self, **changes: Any) -> None:
        view = replace(self.view, **changes)
        self.view = replace(view, snapshot=view.snapshot.seen_from(view.loader))
        if self._feed.focus != view.loader_id:
            self._feed.focus = view.loader_id
            self._feed.refresh()
        if self._main.is_mounted:
            self._main.show(self.view)
        if self.screen_stack and isinstance(self.screen, Dialog):
            self.screen.show(self.view)

    def _say(self, message: str, time_factor: float = 1) -> None:
        if self._message_timer:
            self._message_timer.stop()
        self._change(message=message)
        self._message_timer = self.set_timer(time_factor * _MESSAGE_S, lambda: self._change(message=""))

    def _open(self, dialog: type[Dialog]) -> None:
        if not isinstance(self.screen, Dialog):
            self._change(is_typing=False)
            self.push_screen(dialog(self.view))

    def _travel(self, playback: Playback, **changes: Any) -> None:
        self._change(playback=playback, is_typing=False, **changes)
        self._feed.refresh()

    def _attend_to_job(self) -> None:
        if self.is_asked_to_close:
            self.exit()
        if self._terminal.pump() and self.view.tab == "output":
            self._main.output.redraw()
        if self._job is None or self._job.is_running:
            return
        if self.leaves_with_job or isinstance(self.screen, Leave):
            self.exit()
        elif self.view.can_control:
            self._change(can_control=False, is_typing=False)
