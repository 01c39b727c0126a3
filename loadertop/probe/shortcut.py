"""A brief way through `next()` for a loader with no workers, whose batches are so quick that the full way would show.

It keeps the counts, the times and the sample in progress, and writes one message in place of two.
"""

from __future__ import annotations

from threading import get_ident
from time import monotonic_ns
from typing import Any, Iterator

from loadertop.probe import layout, session, switching
from loadertop.probe.clocks import gc_total
from loadertop.probe.fetching import FetchTimer, count_indices
from loadertop.probe.layout import COLLATING, FETCHING, PHASE_BITS, QUICK, QUICK_MESSAGE, UNKNOWN
from loadertop.probe.passes import Pass
from loadertop.probe.session import Channel
from loadertop.probe.signals import reraise_if_from_handler

_QUICK_NS = 1_000_000
_QUICK_IN_A_ROW = 32
_SETBACK = 4  # full calls after a slow one
_TURNS = 127  # between two full calls

_SLOT = layout.FIRST_SLOT
_CALL_SINCE, _WORK, _TASK, _SAMPLE = (
    _SLOT + each for each in (layout.CALL_SINCE, layout.WORK, layout.TASK, layout.SAMPLE)
)


class Shortcut:
    def __init__(self, current: Pass, timer: FetchTimer, channel: Channel) -> None:
        self.turns = 0  # that may still take it
        self.is_inside = False
        self._pass, self._timer, self._channel = current, timer, channel
        self._words, self._thread = channel.ring.words, get_ident()
        self._drawn = self._samples = self._gc_before = 0
        self._collate_start = UNKNOWN

    def consider(self, duration: int) -> None:
        """After a call that took the full way."""
        loader = self._pass.loader
        loader.quick_calls = min(
            max(loader.quick_calls + (1 if duration < _QUICK_NS else -_SETBACK), 0), _QUICK_IN_A_ROW
        )
        is_counted = UNKNOWN not in (self._pass.samples, self._timer.samples)
        self.turns = _TURNS * (loader.quick_calls == _QUICK_IN_A_ROW and is_counted)

    def enter(self, start: int) -> bool:
        current, channel, words = self._pass, self._channel, self._words
        owner = current.session
        if start >= current.meters.due or owner is not session.current or get_ident() != self._thread:
            return False
        if channel.depth or current.channel is not None:
            return False
        self.turns -= 1
        self._drawn = current.depth = current.sampler = 0
        current.start, current.slot = start, _SLOT
        words[_SLOT + layout.PASS] = current.number
        words[_SLOT + layout.AWAITED_SINCE] = words[_WORK] = 0
        words[_CALL_SINCE] = start
        self.is_inside = channel.muted = True
        current.channel, channel.depth = channel, 1
        return True

    def drew(self, index: Any) -> Any:
        now = self._drawn = monotonic_ns()
        words = self._words
        is_list = type(index) is list
        self._samples = len(index) if is_list else count_indices(index, True)
        self._collate_start, self._gc_before = UNKNOWN, gc_total[0]
        words[_TASK], words[_SAMPLE], words[_WORK] = self._pass.batches, UNKNOWN, now << PHASE_BITS | FETCHING
        if self._timer.keeps_indices:
            return index
        return self._published(index, is_list and bool(index) and type(index[0]) is int)

    def leave(self, has_batch: bool) -> bool:
        """False if the call was no quick batch after all, and is to end the full way."""
        end, current, channel = monotonic_ns(), self._pass, self._channel
        self.is_inside = False
        start, log = current.start, session.stage_log
        if not has_batch or end - start >= _QUICK_NS or self._samples < 0 or log is None or log.pending:
            self.turns = 0
            if self._drawn:
                current.sampler = self._drawn - start
                self._timer.take_over(current.batches, self._drawn, self._samples, self._collate_start, self._gc_before)
            return False
        current.channel, channel.depth, channel.muted = None, 0, False
        self._words[_CALL_SINCE] = self._words[_WORK] = 0
        current.batches += 1
        current.samples += self._samples
        current.wait += end - start
        current.loader.last_call, channel.latest_pass = end, current.number
        channel.ring.write(
            QUICK.pack(
                QUICK_MESSAGE, QUICK.size, end, start, current.number, self._samples, self._drawn, current.batches,
                current.samples, current.wait, gc_total[0],
            )
        )  # fmt: skip
        if switching.shortened_from is not None:
            switching.restore()
        if not self.turns:
            self._timer.be_thorough()
        if current.batches == current.length:
            current.release_loader()
        return True

    def _published(self, indices: Any, are_ints: bool) -> Iterator[Any]:
        words, at = self._words, _SAMPLE
        for index in indices:
            try:
                words[at] = index if are_ints else self._timer.number(index)
            except (TypeError, ValueError) as fault:
                reraise_if_from_handler(fault)
                words[at] = UNKNOWN
            yield index
        self._collate_start = monotonic_ns()
        words[_SAMPLE], words[_WORK] = UNKNOWN, self._drawn << PHASE_BITS | COLLATING
