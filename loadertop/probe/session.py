"""What one process of the job knows about the recording, and each thread's line to it."""

from __future__ import annotations

import itertools
import os
import threading
from time import monotonic_ns
from typing import TYPE_CHECKING

from loadertop.probe import clocks, layout
from loadertop.probe.inject import SPOOL_VARIABLE
from loadertop.probe.ring import Ring, open_ring, recorder_holds
from loadertop.probe.stagelog import StageLog

if TYPE_CHECKING:
    from loadertop.probe.identity import Loader
    from loadertop.probe.profiler import Profiler, Target


class Channel:
    """A thread's ring, and how deep in loaders the thread is."""

    __slots__ = ("depth", "latest_pass", "muted", "ring", "target")

    def __init__(self, ring: Ring) -> None:
        self.ring = ring
        self.depth = 0
        # Set inside a DataLoader's call, where another loader is part of the dataset and not a loop.
        self.muted = False
        self.latest_pass = layout.UNKNOWN
        self.target: Target | None = None

    def __del__(self) -> None:
        if hasattr(self, "ring"):  # a signal handler may have cut `__init__` short
            self.ring.close()


class Session:
    def __init__(self, spool: str) -> None:
        self.spool = spool
        self.token = monotonic_ns()
        self.serial = itertools.count()
        self.loaders: dict[object, dict[object, list[Loader]]] = {}  # by site, then by name and settings
        self._threads = threading.local()
        self._notes: set[str] = set()
        self._profiler: Profiler | None = None

    def channel(self) -> Channel | None:
        try:
            channel: Channel | None = self._threads.channel
        except AttributeError:
            ring = open_ring(self.spool, self.token, layout.LOOP_RING_BYTES)
            clocks.time_collections()
            channel = self._threads.channel = Channel(ring) if ring else None
        return channel

    def used_channel(self) -> Channel | None:
        """This thread's, if it has been inside a loader."""
        return getattr(self._threads, "channel", None)

    def profile(self, channel: Channel) -> Target:
        """Sample this thread's stack from now on, whenever it fetches or draws from a sampler."""
        from loadertop.probe.profiler import Profiler, Target

        if channel.target is None:
            channel.target = Target(channel.ring)
            ring = None if self._profiler else open_ring(self.spool, self.token, layout.WORKER_RING_BYTES)
            if ring:
                self._profiler = Profiler(ring, is_wanted=lambda: current is self)
            if self._profiler:
                self._profiler.follow(channel.target)
                if ring:
                    self._profiler.start()
        return channel.target

    def ignore_this_thread(self) -> None:
        self._threads.channel = None

    def note(self, text: str) -> None:
        """Tell the user something, once."""
        channel = self.channel()
        if channel and text not in self._notes:
            self._notes.add(text)
            channel.ring.announce("note", text=text)


def start(spool: str) -> None:
    global current, stage_log
    current, stage_log = Session(spool), StageLog()


def stop() -> None:
    global current, stage_log
    current = stage_log = None
    clocks.stop_timing_collections()


def become_worker(ring: Ring) -> None:
    global _worker_ring, stage_log
    _worker_ring, stage_log = ring, StageLog()
    clocks.time_collections()


def is_worker() -> bool:
    return _worker_ring is not None


def end_stage(path: tuple[str, ...], start: int, end: int) -> None:
    """Inside a fetch, stages are sent when it ends. Elsewhere nothing may follow, so they go at once."""
    log = stage_log
    if log is None or start < log.since:
        return
    is_due = log.add(path, start, end)
    if _worker_ring:
        if is_due:
            log.send(_worker_ring, _worker_ring.words[layout.FIRST_SLOT + layout.PASS])
        return
    channel = current.used_channel() if current else None
    if channel and channel.latest_pass != layout.UNKNOWN and (is_due or (not channel.depth and end - start > 1e6)):
        log.send(channel.ring, channel.latest_pass)


def note(text: str) -> None:
    if current:
        current.note(text)
    elif _worker_ring and text not in _worker_notes:
        _worker_notes.add(text)
        _worker_ring.announce("note", text=text)


def is_recording() -> bool:
    try:
        return current is not None and recorder_holds(current.spool)
    except OSError:
        return False


def _restart_in_child() -> None:
    global _worker_ring, stage_log
    _worker_ring = stage_log = None
    if current:
        start(current.spool)


current: Session | None = None
stage_log: StageLog | None = None
_worker_ring: Ring | None = None
_worker_notes: set[str] = set()
if os.environ.get(SPOOL_VARIABLE):
    start(os.environ[SPOOL_VARIABLE])
os.register_at_fork(after_in_child=_restart_in_child)
