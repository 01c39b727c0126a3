"""One recorder's file, which is all of a run or one machine's part of it."""

from __future__ import annotations

import itertools
import time
from collections import defaultdict

from loadertop.analysis import units, window
from loadertop.analysis.code import CodeView
from loadertop.analysis.findings.case import Case
from loadertop.analysis.findings.opening import cases
from loadertop.analysis.loader_view import StallView
from loadertop.analysis.loaders import RECENT_S, loader_view
from loadertop.analysis.machine import machine_view
from loadertop.analysis.position import Position
from loadertop.analysis.snapshot import HostView, OutputView, RunState, RunView
from loadertop.analysis.stalls import stall_views
from loadertop.recording import liveness
from loadertop.recording.cursor import END_OF_TIME
from loadertop.recording.damage import Survey
from loadertop.recording.reader import Reader
from loadertop.recording.tables import SECOND

# Of a machine that is not being looked at, only enough rows are kept to say how it is doing now.
_SHORT_SPAN = (RECENT_S + 2) * SECOND
_NOTHING_SET = "--set changed nothing: the job iterated no DataLoader that it applies to."


class Part:
    def __init__(self, reader: Reader, number: int, is_in_focus: bool) -> None:
        self.reader = reader
        self.survey = Survey(reader)
        self._number = number
        self._end, self._past = (Position(reader, window.SPAN if is_in_focus else _SHORT_SPAN) for _ in range(2))
        self._position = self._end
        self._size = reader.size()
        self._grew_at: float | None = None

    def move(self, run: RunView, seconds: float | None, is_one_of_many: bool) -> list[Case]:
        """Go to a time, or to the end, and give each loader as it stands there."""
        is_latest = seconds is None or seconds >= run.duration
        position = self._position = self._end if is_latest else self._past
        if seconds is not None and not is_latest:
            position.go(max(round(seconds * SECOND), 1))
        totals = position.cursor.totals
        stalls_of: defaultdict[int, list[StallView]] = defaultdict(list)
        for stall in run.stalls if is_latest else stall_views(totals):
            stalls_of[stall.loader].append(stall)
        is_live = totals.ending is None and not (is_latest and run.state == "interrupted" and is_one_of_many)
        loaders = [
            loader_view(totals, each, position.window, stalls_of[number], self._number, is_live)
            for number, each in sorted(totals.loaders.items())
        ]
        return cases(totals, loaders, stalls_of, is_over=is_latest and run.state != "running")

    def host_view(self, run: RunView, is_in_focus: bool) -> HostView:
        """Of where it was last moved to."""
        position, totals = self._position, self._position.cursor.totals
        position.reach_back(window.SPAN if is_in_focus else _SHORT_SPAN)
        return HostView(
            run,
            totals.time / SECOND,
            machine_view(totals, position.window),
            OutputView(tuple(sorted(totals.output.lines.items())), totals.output.cursor, totals.output.offset),
            position.window,
            CodeView(totals.code),
            run.stalls if position is self._end else stall_views(totals),
        )

    def _is_being_written(self) -> bool:
        """A file that is seen to grow is, whatever the clocks say."""
        if (size := self.reader.size()) != self._size:
            self._size, self._grew_at = size, time.monotonic()
        grew_at = 0 if self._grew_at is None else time.time() - (time.monotonic() - self._grew_at)
        return liveness.is_being_written(self.reader.header, self._end.cursor.totals.wall_ms, grew_at)

    def state(self) -> RunState:
        self._end.go(END_OF_TIME)
        if self._end.cursor.totals.ending is None:
            if self._is_being_written():
                return "running"
            self._end.go(END_OF_TIME)  # the recorder may have written its last and left just now
        ending = self._end.cursor.totals.ending
        return "finished" if ending and ending.reason is None else "interrupted"

    def run_view(self) -> RunView:
        state, header, totals = self.state(), self.reader.header, self._end.cursor.totals
        is_torn = state != "running" and self.survey.has_torn_tail
        reason = totals.ending.reason if totals.ending else None
        if state == "interrupted" and reason is None:
            reason = "the recorder was lost, or the file is cut short"
        is_set = any("before_set" in each.info.settings for each in totals.loaders.values())
        is_nothing_set = bool(header and header.overrides and totals.ending and not is_set)
        return RunView(
            path=str(self.reader.path),
            size=self.reader.size(),
            command=tuple(header.command) if header else (),
            host=header.host if header else None,
            run_id=header.run_id if header else None,
            began=header.wall_ns / 1e9 if header else None,
            keeps_output=header.keeps_output if header else bool(totals.output.lines),
            control=header.control if header and liveness.is_local(header) else None,
            state=state,
            exit_code=totals.ending.exit_code if totals.ending else None,
            signal=totals.ending.signal if totals.ending else None,
            end_reason=reason,
            duration=totals.time / SECOND,
            dropped_events=totals.dropped,
            damaged_frames=max(self.survey.missing_frames, int(self._end.cursor.is_incomplete)) + is_torn,
            notes=(*self._damage_notes(is_torn), *totals.notes, *[_NOTHING_SET] * is_nothing_set),
            overrides=header.overrides if header else {},
            stalls=stall_views(totals),
            epoch_starts={
                number: tuple(epoch.sums.start / SECOND for epoch in loader.epochs.values() if epoch.is_used)
                for number, loader in totals.loaders.items()
            },
        )

    def _damage_notes(self, is_torn: bool) -> list[str]:
        notes = []
        survey, totals = self.survey, self._end.cursor.totals
        if survey.missing_frames or self._end.cursor.is_incomplete:
            spans = [
                f"{units.clock(start / SECOND, 1)} to {units.clock(end / SECOND, 1)}" for start, end in survey.spans
            ]
            where = ", ".join(itertools.islice(spans, 3)) + (" and more" if len(spans) > 3 else "")
            effect = (
                "The figures lack them." if self._end.cursor.is_incomplete else "The totals are whole all the same."
            )
            frames = units.plural(max(survey.missing_frames, 1), "frame")
            notes.append(f"Damaged or missing: {frames}{f' ({where})' if where else ''}. {effect}")
        if is_torn:
            effect = (
                "Nothing is missing."
                if totals.ending
                else f"Nothing after {units.clock(totals.time / SECOND, 1)} is known."
            )
            notes.append(f"The file's last frame is damaged or cut short. {effect}")
        if not self.reader.has_intact_preamble:
            notes.append("The file's first bytes are damaged.")
        if totals.dropped:
            notes.append(
                f"{units.plural(totals.dropped, 'event')} came too fast to record: percentiles and blame lack them."
            )
        return notes
