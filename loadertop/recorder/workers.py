"""One worker process of the job: holds its messages until the loop has said which pass they belong to."""

from __future__ import annotations

import time
from collections import deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from loadertop.probe import layout
from loadertop.recorder.outbox import Outbox
from loadertop.recorder.outcomes import signal_name
from loadertop.recorder.rings import RingReader
from loadertop.recording.records import Death
from loadertop.recording.tables import UNKNOWN

if TYPE_CHECKING:
    from loadertop.recorder.passes import PassTrack

_MOST_UNPLACED = 4096


class Told(NamedTuple):
    pass_id: int
    facts: dict[str, Any]


@dataclass(eq=False)
class WorkerTrack:
    """Persistent workers serve pass after pass."""

    pid: int
    number: int = UNKNOWN
    ring: RingReader | None = None
    has_reported: bool = False
    is_gone: bool = False
    is_dismissed: bool = False
    has_died: bool = False
    knows_its_pass: bool = True
    last_sample: int = UNKNOWN  # once its ring is gone
    death: Death | None = None
    passes: dict[int, PassTrack] = field(default_factory=dict)  # by how often the worker had been resumed
    unplaced: deque[layout.Work | layout.Pickled | Told] = field(default_factory=lambda: deque(maxlen=_MOST_UNPLACED))

    def serve(self, number: int, resumed: int, track: PassTrack) -> None:
        self.number = number
        self.passes = {key: each for key, each in self.passes.items() if key == resumed - 1} | {resumed: track}

    def serve_from(self, since: int, number: int, track: PassTrack) -> None:
        """For a worker that cannot tell passes apart: what it finishes after `since` belongs to this one."""
        self.knows_its_pass = False
        self.place_until(since)
        self.number, self.passes = number, {0: track}

    def place(self) -> None:
        """Hand the worker's messages to their pass, as far as the loop has said which that is."""
        while self.knows_its_pass and self.unplaced and self.passes and self.unplaced[0].pass_id <= max(self.passes):
            message = self.unplaced[0]
            track = self.passes.get(message.pass_id)
            if track and not track.start and not track.is_over and message.pass_id == 0:
                return  # a worker's start is timed from `iter()`, whose own message comes next
            self._hand_to(track, self.unplaced.popleft())

    def place_until(self, time: int) -> None:
        """As `place`, for a worker that does not know its pass. The loop's messages up to `time` are handled."""
        while not self.knows_its_pass and self.unplaced and self.passes:
            message = self.unplaced[0]
            if (message.facts["end"] if isinstance(message, Told) else message.end) > time:
                return
            self._hand_to(self.passes[0], self.unplaced.popleft())

    def _hand_to(self, track: PassTrack | None, message: layout.Work | layout.Pickled | Told) -> None:
        if track and isinstance(message, layout.Work):
            track.add_work(message, self.number)
        elif track and isinstance(message, layout.Pickled):
            track.add_pickled(message)
        elif track and isinstance(message, Told):
            track.insights.add(message.facts, self.number)

    def report_death(self, outbox: Outbox, return_code: int | None) -> None:
        """The recorder sees the process go, and the loop learns its return code. Either may come first."""
        self.has_died = True
        if not self.passes:
            return
        if self.death is None:
            sample = self.ring.slot().sample if self.ring else self.last_sample
            loader = self.passes[max(self.passes)].loader.info.id
            self.death = Death(loader, self.number, self.pid, outbox.time(time.monotonic_ns()))
            self.death.sample = None if sample == UNKNOWN else sample
        if return_code is not None:
            name = signal_name(-return_code) if return_code < 0 else None
            self.death = replace(self.death, exit_code=None if name else return_code, signal=name)
        outbox.tick.deaths.append(self.death)
