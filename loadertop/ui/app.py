"""The app: what each key and click does to the view."""

from __future__ import annotations

from typing import ClassVar

from textual.binding import BindingType
from textual.message import Message

from loadertop import preferences
from loadertop.analysis.loader_view import LOOP
from loadertop.analysis.prediction.measuring import Unpredictable
from loadertop.analysis.prediction.outlook import Outlook, outlook
from loadertop.analysis.snapshot import Snapshot
from loadertop.ui import themes, travel
from loadertop.ui.bindings import BINDINGS
from loadertop.ui.dialogs.dialog import Dialog
from loadertop.ui.dialogs.go_to import GoTo
from loadertop.ui.dialogs.help import Help
from loadertop.ui.dialogs.leave import Leave
from loadertop.ui.dialogs.loaders import Loaders
from loadertop.ui.dialogs.what_if import WhatIf
from loadertop.ui.dialogs.worker import WorkerDetails
from loadertop.ui.look import Look
from loadertop.ui.panel import ScrollingPanel
from loadertop.ui.viewing import ViewingApp


class _Predicted(Message):
    def __init__(self, result: Outlook | str) -> None:
        super().__init__()
        self.result = result


class LoadertopApp(ViewingApp, inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = BINDINGS

    def on__predicted(self, predicted: _Predicted) -> None:
        self._change(outlook=predicted.result)

    def action_show_tab(self, tab: str) -> None:
        if tab in self.view.tabs:
            self._change(tab=tab, is_typing=False)
        else:
            self._say("No second rank has been seen so far.")

    def action_next_tab(self, step: int) -> None:
        tabs = self.view.tabs
        self.action_show_tab(tabs[(tabs.index(self.view.tab) + step) % len(tabs)])

    def action_help(self) -> None:
        self._open(Help)

    def action_enter(self) -> None:
        view = self.view
        if view.tab == "output" and view.can_control and view.snapshot.run.keeps_output:
            self._travel(view.playback.following())
            self._change(is_typing=True)
        elif view.tab == "ranks" and view.loader:
            self._change(tab="overview", loader_id=view.loader.id)
        elif view.tab in ("overview", "timeline") and view.loader:
            rows = self._rows()
            stalled = [worker.id for worker in view.loader.workers if worker.doing.stall]
            self._change(worker=view.worker if view.worker in rows else (stalled or rows)[0])
            self._open(WorkerDetails)

    def action_stop_typing(self) -> None:
        self._change(is_typing=False)

    def _rows(self) -> list[int]:
        """The workers and the loop, in the order in which the tab shows them."""
        workers = [worker.id for worker in self.view.loader.workers] if self.view.loader else []
        if self.view.tab == "timeline":
            return [LOOP, *workers]
        return self._main.overview.table.shown_ids or [*workers, LOOP]  # a key can come before the first drawing

    def action_select(self, step: int) -> None:
        tab = self._main.tabs[self.view.tab]
        if self.view.tab in ("overview", "timeline"):
            rows, worker = self._rows(), self.view.worker
            self._change(worker=rows[min(max(rows.index(worker) + step, 0), len(rows) - 1) if worker in rows else 0])
        elif self.view.tab == "ranks" and self.view.loader:
            self.action_show_loader(self._main.ranks.neighbour(self.view.loader.id, step))
        elif isinstance(tab, ScrollingPanel):
            tab.select(step)

    def action_page(self, step: int) -> None:
        tab = self._main.tabs[self.view.tab]
        self.action_select(step * (tab if isinstance(tab, ScrollingPanel) else self._main.overview.table).rows.page)

    def action_deselect(self) -> None:
        self._change(worker=None)

    def action_pick_worker(self, worker: int) -> None:
        if worker == self.view.worker:
            self._open(WorkerDetails)
        self._change(worker=worker)

    def action_pick_rank(self, loader: int) -> None:
        if self.view.loader and self.view.loader.id == loader:
            self.action_enter()
        self.action_show_loader(loader)

    def action_what_if(self) -> None:
        def predict(snapshot: Snapshot) -> None:
            loader = snapshot.loader(self._feed.focus)
            try:
                if loader is None:
                    raise Unpredictable("There is no loader to predict for.")
                forecaster = self._recording.forecaster(snapshot, loader.id)
                self.post_message(_Predicted(outlook(forecaster, forecaster.current)))
            except Unpredictable as error:
                self.post_message(_Predicted(str(error)))

        if not isinstance(self.screen, Dialog):
            self._change(outlook=None)
            self._open(WhatIf)
            self._feed.with_next_snapshot(predict)

    def action_sort(self) -> None:
        if self.view.tab == "overview":
            self._main.overview.table.sort_by()
        elif self.view.tab == "ranks":
            self._main.ranks.sort()

    def action_reverse(self) -> None:
        if self.view.tab == "overview":
            self._main.overview.table.reverse()

    def action_next_epochs(self) -> None:
        if self.view.tab == "samples":
            self._main.samples.next_epochs()

    def action_next_part(self) -> None:
        if self.view.tab == "samples":
            self._main.samples.next_part()

    def action_silence(self) -> None:
        finding = self._main.findings.chosen_id
        if self.view.tab != "findings" or finding is None:
            return
        self._recording.silenced ^= {finding}
        self._feed.refresh()
        is_silenced = finding in self._recording.silenced
        try:
            preferences.remember_silence(finding, is_silenced)
            self._say(f"{finding} is {'silenced in every run, until you press x again' if is_silenced else 'back'}.")
        except preferences.PreferencesError as error:
            self._say(f"Not remembered: {error}")

    def action_zoom(self, notches: int) -> None:
        if self.view.tab == "timeline":
            self._main.timeline.zoom(notches)

    def action_show_loader(self, number: int) -> None:
        self._change(loader_id=number, worker=None)

    def action_next_loader(self, step: int = 1) -> None:
        numbers, loader = [each.id for each in self.view.snapshot.loaders], self.view.loader
        if loader:
            self.action_show_loader(numbers[(numbers.index(loader.id) + step) % len(numbers)])

    def action_choose_loader(self) -> None:
        if self.view.loader:
            self._open(Loaders)

    def action_next_theme(self) -> None:
        look = self.view.look
        theme, problems = themes.theme_after(look.theme.name)
        self._change(look=Look(theme, look.ascii_only, look.has_colour))
        try:
            preferences.remember_theme(theme.name)
        except preferences.PreferencesError as error:
            problems.append(f"not remembered: {error}")
        self._say("; ".join([f"Theme: {theme.name}", *problems]), time_factor=2 if problems else 1 / 3)

    def action_play_or_pause(self) -> None:
        self._travel(travel.play_or_pause(self.view))

    def action_skip(self, direction: int) -> None:
        self._travel(travel.skip(self.view, direction, self._main.timeline.span))

    def action_step(self, direction: int) -> None:
        self._travel(travel.step(self.view, direction))

    def action_speed(self, notches: int) -> None:
        self._travel(self.view.playback.faster(notches))
        if not self.view.playback.is_playing:
            self._say(f"Replay speed: {self.view.playback.speed:g}×", time_factor=1 / 3)

    def action_follow(self) -> None:
        self._travel(self.view.playback.following())

    def action_go_to(self) -> None:
        self._open(GoTo)

    def action_go_to_time(self, seconds: float) -> None:
        self._travel(self.view.playback.moved_to(seconds))

    def action_next_stall(self, direction: int) -> None:
        if stall := travel.neighbouring_stall(self.view, direction):
            self.action_go_to_stall(stall.id)
        else:
            self._say("There is no stall in this run.")

    def action_go_to_stall(self, number: int) -> None:
        for stall in self.view.snapshot.run.stalls:
            if stall.id == number:
                playback = self.view.playback.paused_at(travel.height_of(stall))
                self._travel(playback, loader_id=stall.loader, worker=stall.worker)

    def action_leave(self) -> None:
        if self._job and self._job.is_running:
            self._open(Leave)
        else:
            self.exit()

    def action_interrupt(self) -> None:
        if self._job and self._job.is_running and self._owns_job:
            self._job.interrupt()
            self._say("Sent the job SIGINT. Press q to detach or to stop it.")
        else:
            self.action_leave()

    def action_detach(self) -> None:
        self.exit()

    def action_stop_job(self) -> None:
        if self._job and not self.view.is_stopping:
            self._job.stop()
            self.leaves_with_job = True
            self._change(is_stopping=True)

    def action_kill_job(self) -> None:
        if self._job and self.view.is_stopping:
            self._job.kill()
