"""A thread that looks at the stacks of fetches now and then. It needs no ptrace rights and sends no signal."""

from __future__ import annotations

import _thread
import contextlib
import random
import signal
import sys
import weakref
from time import monotonic_ns, sleep
from typing import Callable

from loadertop.probe import garbage, layout, switching
from loadertop.probe.layout import FIRST_SLOT, PHASE_BITS, PHASE_MASK, SLOT_WORDS, UNKNOWN
from loadertop.probe.paths import PathFinder
from loadertop.probe.ring import Ring
from loadertop.probe.signals import reraise_if_from_handler
from loadertop.probe.stacks import Place, Stack, StackReader, places_after

# Often while fetching, until there is enough for a profile. A look stands for its gap, so the mix is unbiased.
_EAGER_GAP_NS = 25_000_000
_EAGER_LOOKS = 200
_GAP_NS = 100_000_000
_IDLE_AFTER_NS = 500_000_000
_SEND_GAP_NS = 250_000_000
# In two steps: a thread that waits for the GIL wakes once an interval, so the shortest must be brief.
_SWITCH_INTERVALS_S = (500e-6, 10e-6)
_WAKING_S = 400e-6
_MOST_SENT_FRAMES = 48
_STACKS_A_MESSAGE = 8
_AT_WORK = (layout.INITIALIZING, layout.OPENING, layout.FETCHING, layout.COLLATING)


class Target:
    """A thread that fetches. Make it on that thread."""

    def __init__(self, ring: Ring) -> None:
        self.words = ring.words
        self.ident = _thread.get_ident()
        self.paths: weakref.WeakValueDictionary[int, PathFinder] = weakref.WeakValueDictionary()  # by pass
        self.work_since = self.same_since = self.told_at = 0
        self.seen: object = None
        self.words[layout.THREAD_IDENT] = self.ident % (1 << 63)
        self.words[layout.THREAD_ID] = getattr(_thread, "get_native_id", int)()


class Profiler:
    def __init__(self, ring: Ring, is_wanted: Callable[[], bool]) -> None:
        self._ring = ring
        self._is_worker = ring.is_workers
        self._is_wanted = is_wanted
        self._reader = StackReader()
        self._targets: list[weakref.ref[Target]] = []
        self._tally: dict[tuple[int, int], dict[Stack, list[int]]] = {}
        self._busy_at = self._sent_at = monotonic_ns()
        self._looks = 0

    def follow(self, target: Target) -> None:
        target.words[layout.BEAT] = monotonic_ns()
        self._targets = [*(each for each in self._targets if each()), weakref.ref(target)]

    def start(self) -> None:
        """Not a `threading.Thread`, which the job could list, or wait for at its exit."""
        try:
            _thread.start_new_thread(self._run, ())
        except RuntimeError as fault:  # at the limit of threads
            reraise_if_from_handler(fault)
            self._ring.announce("note", text=f"Stacks are not sampled ({fault}).")
            self._fall_silent()

    def send(self) -> None:
        tally, self._tally, self._sent_at = self._tally, {}, monotonic_ns()
        for (pass_id, phase), by_stack in list(tally.items()):
            stacks = [[_shortened(stack), *sums] for stack, sums in list(by_stack.items())]
            for at in range(0, len(stacks), _STACKS_A_MESSAGE):
                self._ring.tell("profile", pass_id=pass_id, phase=phase, stacks=stacks[at : at + _STACKS_A_MESSAGE])

    def _run(self) -> None:
        garbage.hold_off()
        chance = random.Random()  # its own, so that the job's stream is left alone
        try:
            # Signals are for the job's own threads: one that came to this thread would interrupt none of theirs.
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            _want_exact_timers()
            while self._is_wanted():
                now = monotonic_ns()
                is_eager = now - self._busy_at < _IDLE_AFTER_NS and self._looks < _EAGER_LOOKS
                gap = _EAGER_GAP_NS if is_eager else _GAP_NS
                # At uneven times, so as not to fall in with a loader's rhythm.
                self._look_at(now + int(gap * chance.uniform(0.5, 1.5)), gap)
                if self._tally and now - self._sent_at >= _SEND_GAP_NS:
                    self.send()
        except Exception as fault:
            self._ring.announce("note", text=f"Stacks are no longer sampled ({type(fault).__name__}: {fault}).")
        finally:
            self._fall_silent()
            garbage.allow()

    def _fall_silent(self) -> None:
        for target in [each() for each in self._targets]:
            if target:
                target.words[layout.BEAT] = 0  # or it would read as a GIL that is held
        if not self._is_worker:
            self._ring.close()

    def _look_at(self, due: int, gap: int) -> None:
        """Wakes early enough to have the GIL before `due`, and closes in on it with ever shorter switch intervals."""
        busy, interval = None, sys.getswitchinterval()
        targets = [target for target in (each() for each in self._targets) if target]
        for shorter in _SWITCH_INTERVALS_S:
            _sleep_until(due - int((interval + _WAKING_S) * 1e9))
            busy, interval = next((each for each in targets if self._is_busy(each)), None), shorter
            if busy and monotonic_ns() < due:
                switching.shorten(shorter)
                if not self._is_busy(busy):
                    switching.restore()
        # When it is late, sleeping would give the GIL back to the C code that made it so.
        left = due - monotonic_ns()
        places = places_after(left / 1e9 if left > 0 else None, busy.ident if busy else 0)
        switching.restore()
        for target in targets:
            self._look(target, places if target is busy else None, gap, due)

    def _is_busy(self, target: Target) -> bool:
        """In the training process the interval is short only inside a fetch, whose end restores it."""
        return self._is_worker or _is_fetching(target.words)

    def _look(self, target: Target, places: list[Place] | None, gap: int, due: int) -> None:
        words = target.words
        now = words[layout.BEAT] = monotonic_ns()
        slot = FIRST_SLOT if self._is_worker else _innermost_call(words)
        work = words[slot + layout.WORK] if slot else 0
        phase, since = work & PHASE_MASK, work >> PHASE_BITS
        if not slot or (self._is_worker and phase not in _AT_WORK):
            return
        pass_id, sample = words[slot + layout.PASS], words[slot + layout.SAMPLE]
        is_first = self._is_worker and words[layout.FETCHES_IN_PASS] == 0
        stack, is_drawing = self._reader.read(places or places_after(None, target.ident))
        if not stack or not (is_drawing or phase in _AT_WORK):
            return
        self._busy_at, self._looks = now, self._looks + 1
        if phase in _AT_WORK:
            self._follow_work(target, pass_id, since, sample, stack, now)
        else:
            phase, since = layout.DRAWING, words[slot + layout.CALL_SINCE]
        phase = layout.FIRST_FETCHING if is_first and phase == layout.FETCHING else phase
        if phase == layout.OPENING and not any(frame[3] for frame in stack):
            stack = stack[:1]  # torch's own setting up, whose many stacks would fill the recording
        sums = self._tally.setdefault((pass_id, phase), {}).setdefault(stack, [0, 0])
        # C code that holds the GIL makes this look late, and all of that time was spent there.
        sums[0] += gap + max(now - max(due, since), 0)
        sums[1] += 1

    def _follow_work(self, target: Target, pass_id: int, since: int, sample: int, stack: Stack, now: int) -> None:
        """Tells where a long span of work is, in case it turns out to be a stall."""
        words = target.words
        if since != target.work_since:
            target.work_since, target.told_at, target.seen = since, since, None
            words[layout.CAUGHT_SAMPLE], words[layout.CAUGHT_SINCE] = sample, since
        elif sample != words[layout.CAUGHT_SAMPLE]:
            words[layout.CAUGHT_SAMPLE] = UNKNOWN
        if (sample, stack) != target.seen:
            target.seen, target.same_since = (sample, stack), now
        if now - target.told_at >= _SEND_GAP_NS:
            target.told_at = now
            finder = target.paths.get(UNKNOWN if self._is_worker else pass_id)
            self._ring.tell(
                "stack", pass_id=pass_id, since=since, stack=_shortened(stack), unchanged=now - target.same_since,
                sample=sample, path=finder.find(sample) if finder else None,
            )  # fmt: skip


def _innermost_call(words: memoryview) -> int:
    """The slot of the innermost fetch, or else of the innermost call, or 0."""
    slots = [
        slot
        for slot in range(FIRST_SLOT, FIRST_SLOT + layout.SLOTS * SLOT_WORDS, SLOT_WORDS)
        if words[slot + layout.CALL_SINCE]
    ]
    fetching = [slot for slot in slots if words[slot + layout.WORK] & PHASE_MASK in _AT_WORK]
    return (fetching or slots or [0])[-1]


def _is_fetching(words: memoryview) -> bool:
    slot = _innermost_call(words)
    return bool(slot) and words[slot + layout.WORK] & PHASE_MASK in _AT_WORK


def _shortened(stack: Stack) -> Stack:
    half = _MOST_SENT_FRAMES // 2
    return stack if len(stack) <= _MOST_SENT_FRAMES else stack[:half] + stack[-half:]


def _sleep_until(time: int) -> None:
    left = time - monotonic_ns()
    if left > 0:
        garbage.allow()
        sleep(left / 1e9)
        garbage.hold_off()


def _want_exact_timers() -> None:
    """The kernel may add 50 µs to each of a thread's waits, and so to its wait for the GIL."""
    with contextlib.suppress(OSError, AttributeError), open(
        f"/proc/{_thread.get_native_id()}/timerslack_ns", "wb"
    ) as slack:
        slack.write(b"1")
