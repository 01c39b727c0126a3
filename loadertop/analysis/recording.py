"""Opens a recording, and makes snapshots of its growing end or of any earlier moment."""

from __future__ import annotations

import time
from dataclasses import replace
from pathlib import Path
from types import TracebackType

from loadertop.analysis.findings.case import Case
from loadertop.analysis.findings.diagnosis import combined, diagnose
from loadertop.analysis.loader_view import LoaderView
from loadertop.analysis.merging import merged_run, missing_ranks
from loadertop.analysis.part import Part
from loadertop.analysis.parts import Parts
from loadertop.analysis.prediction.forecaster import Forecaster
from loadertop.analysis.prediction.measuring import Unpredictable, measure
from loadertop.analysis.prediction.search import Advisor
from loadertop.analysis.snapshot import Snapshot
from loadertop.recording.frames import RecordingError
from loadertop.recording.reader import Reader

__all__ = ["Recording", "RecordingError"]

_MOST_ADVISED_LOADERS = 2
# A moving view keeps its predictions until the loader has grown by this much.
_STALE_GROWTH = 1.15
_LATE_ROWS_S = 30


class Recording:
    """A file, or the files of a folder's newest run. With no path, the folder is the default one."""

    def __init__(self, path: Path | None, silenced: frozenset[str] = frozenset(), prefer_live: bool = False) -> None:
        self.silenced = silenced  # the ids of findings that are kept out of the verdict
        self._parts = Parts(path, prefer_live)
        self._cases: dict[int, Case] = {}  # of the latest snapshot, by loader
        self._advisors: dict[int, Advisor] = {}

    def __enter__(self) -> Recording:
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        self._parts.close()

    @property
    def parts(self) -> list[Part]:
        return self._parts.opened

    @property
    def reader(self) -> Reader:
        return self.parts[0].reader

    def check(self, most_bytes: int | None = None) -> None:
        """Look for damage, in all of the files or in the next stretch of each."""
        for part in self.parts:
            part.survey.proceed(most_bytes and most_bytes // len(self.parts))

    def wait_for_ending(self, most_seconds: float) -> None:
        """The recorder writes its last frame a moment after the job ends."""
        deadline = time.monotonic() + most_seconds
        while any(part.state() == "running" for part in self.parts) and time.monotonic() < deadline:
            time.sleep(0.05)

    def snapshot(self, seconds: float | None = None, focus: int | None = None, is_advised: bool = True) -> Snapshot:
        """The run at a time, or the latest that is known of it, on the machine of the loader `focus`.

        Unless it `is_advised`, its findings have no predictions, which take a tenth of a second or so.
        """
        self._parts.look_for_more()
        runs = [part.run_view() for part in self.parts]
        cases = [
            case for part, run in zip(self.parts, runs, strict=True) for case in part.move(run, seconds, len(runs) > 1)
        ]
        self._cases = {case.loader.id: case for case in cases}
        run = merged_run(self._parts.place, runs, self._parts.unreadable)
        is_latest = seconds is None or seconds >= run.duration
        loaders = tuple(sorted((case.loader for case in cases), key=lambda each: each.rank * (len(runs) > 1)))
        notes = missing_ranks(loaders, is_latest and run.state != "running")
        own = {case.loader.id: diagnose(case) for case in cases}
        found = combined(cases, own)
        slow = list(dict.fromkeys(each.loader for each in found if each.is_about_speed and is_advised))
        del slow[_MOST_ADVISED_LOADERS:]
        snapshot = Snapshot(replace(run, notes=(*run.notes, *notes)), is_latest, loaders, ())
        shown = snapshot.with_findings(found, self.silenced).loader(focus)
        in_focus = {shown.host if shown else 0, *(self._cases[number].loader.host for number in slow)}
        hosts = tuple(part.host_view(runs[at], at in in_focus) for at, part in enumerate(self.parts))
        snapshot = replace(snapshot, hosts=hosts)
        advisors = ((number, self._advisor(snapshot, number)) for number in slow)
        self._advisors = {number: advisor for number, advisor in advisors if advisor}
        if self._advisors:
            own |= {
                number: diagnose(replace(self._cases[number], advisor=each)) for number, each in self._advisors.items()
            }
            found = combined(cases, own)
        return snapshot.with_findings(found, self.silenced).seen_from(shown)

    def forecaster(self, snapshot: Snapshot, loader: int) -> Forecaster:
        """For a loader of the latest snapshot that was made. Raises Unpredictable."""
        case = self._cases[loader]
        return Forecaster(case, measure(case, snapshot))

    def whole_forecaster(self, loader: LoaderView) -> Forecaster:
        """As of the loader's last batch, which may be long before the end."""
        last = max((epoch.end + _LATE_ROWS_S for epoch in loader.epochs), default=None)
        return self.forecaster(self.snapshot(last, loader.id, is_advised=False), loader.id)

    def _advisor(self, snapshot: Snapshot, loader: int) -> Advisor | None:
        known, batches = self._advisors.get(loader), self._cases[loader].loader.spent.batches
        if known and known.batches <= batches <= known.batches * (1 if snapshot.is_over else _STALE_GROWTH):
            return known
        try:
            return Advisor(self.forecaster(snapshot, loader))
        except Unpredictable:
            return None
