"""Finds the job's rings, and keeps what they say moving into the outbox."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from pathlib import Path

from loadertop.probe import layout, watchlist
from loadertop.recorder.loaders import Loaders
from loadertop.recorder.loops import LoopProcess
from loadertop.recorder.outbox import Outbox
from loadertop.recorder.rings import claim_new_rings
from loadertop.recorder.stalllog import StallLog
from loadertop.recorder.workers import Told, WorkerTrack
from loadertop.recording.procfs import is_running, stat_fields
from loadertop.recording.tables import Activity, State


class Collector:
    def __init__(self, spool: Path, outbox: Outbox, stall_after: int | None) -> None:
        self._spool = spool
        self._outbox = outbox
        self._stalls = StallLog(outbox)
        self._loaders = Loaders(outbox, stall_after)
        self._loops: dict[tuple[int, int], LoopProcess] = {}
        self._workers: dict[int, WorkerTrack] = {}
        self._parting_rows: list[Activity] = []

    def pids(self) -> list[int]:
        workers = [pid for pid, worker in self._workers.items() if not worker.is_gone]
        return [loop.pid for loop in self._loops.values()] + workers

    def drain(self) -> int:
        """Empty the rings, and return the moment up to which all is now known."""
        cutoff = time.monotonic_ns()
        for ring in claim_new_rings(self._spool):
            if ring.is_worker:
                if self._find_worker(ring.pid).has_reported:  # a pid come round again
                    self._workers[ring.pid] = WorkerTrack(ring.pid)
                worker = self._workers[ring.pid]
                worker.ring, worker.has_reported = ring, True
            else:
                if ring.process not in self._loops:
                    loop = LoopProcess(ring.pid, self._outbox, self._loaders, self._stalls, self._find_worker)
                    self._loops[ring.process] = loop
                self._loops[ring.process].rings.append(ring)
        for loop in self._loops.values():
            loop.drain()
        for worker in self._workers.values():
            self._drain_worker(worker)
        for loop in self._loops.values():
            loop.process(cutoff)
        for worker in self._workers.values():
            worker.place_until(cutoff)
        return cutoff

    def observe(self) -> tuple[int, list[Activity]]:
        """Drain, and return the time and what is in progress at it."""
        ended_loops = [key for key, loop in self._loops.items() if not is_running(loop.pid)]
        ended_workers = [worker for worker in self._workers.values() if worker.is_gone or not is_running(worker.pid)]
        now = self.drain()
        self._note_missing_rings()
        for key in ended_loops:
            self._retire(self._loops.pop(key), now)
        for worker in ended_workers:
            self._bury(worker)
        rows = [row for loop in self._loops.values() for row in loop.observe(now)]
        self._stalls.sweep(self._outbox.time(now))
        rows, self._parting_rows = self._parting_rows + rows, []
        return now, rows

    def finish(self) -> tuple[int, list[Activity]]:
        now = self.drain()
        self._note_missing_rings()
        while self._loops:
            self._retire(self._loops.popitem()[1], now)
        self._stalls.sweep(self._outbox.time(now), final=True)
        for complaint in watchlist.complaints(str(self._spool)):
            self._outbox.note(complaint)
        return now, self._parting_rows

    def _note_missing_rings(self) -> None:
        with contextlib.suppress(OSError):
            (self._spool / layout.NO_ROOM_FILE).unlink()
            self._outbox.note(f"Some workers or loops are not recorded: {self._spool.parent} had no room for them.")

    def _retire(self, loop: LoopProcess, now: int) -> None:
        loop.finish(now)
        self._parting_rows += [
            Activity(row.loader, row.epoch, row.worker, State.DIED if row.state == State.DIED else State.FINISHED)
            ._replace(pid=row.pid)
            for row in loop.observe(now)
        ]  # fmt: skip

    def _find_worker(self, pid: int) -> WorkerTrack:
        return self._workers.get(pid) or self._workers.setdefault(pid, WorkerTrack(pid))

    def _drain_worker(self, worker: WorkerTrack) -> None:
        if worker.ring is not None:
            for message in worker.ring.drain():
                if isinstance(message, dict):
                    if "pass_id" in message:
                        worker.unplaced.append(Told(message["pass_id"], message))
                    else:
                        self._outbox.note(message["text"])
                elif isinstance(message, (layout.Work, layout.Pickled)):
                    worker.unplaced.append(message)
            self._outbox.tick.dropped += worker.ring.take_drops()
        worker.place()

    def _bury(self, worker: WorkerTrack) -> None:
        if worker.ring is not None:
            in_use = any(not track.is_over for track in worker.passes.values())
            if in_use and not worker.ring.is_closed and not worker.has_died:
                # torch ends a lingering worker with SIGTERM. Only the loop can say whether this was one.
                worker.has_died = worker.knows_its_pass and not worker.is_dismissed
                code = _zombies_return_code(worker.pid)
                if code not in (None, -signal.SIGTERM):
                    worker.report_death(self._outbox, code)
            worker.last_sample = worker.ring.slot().sample
            worker.ring.release()
            worker.ring = None
        # Under spawn, the first workers can be done before the loop has started the last and named them all.
        if worker.passes or not any(loop.is_starting_workers() for loop in self._loops.values()):
            del self._workers[worker.pid]
        worker.is_gone = True


def _zombies_return_code(pid: int) -> int | None:
    """A process keeps its status until its parent asks for it, which torch may never do."""
    with contextlib.suppress(OSError, ValueError, IndexError):
        fields = stat_fields(f"/proc/{pid}")
        if fields[0] == b"Z" and int(fields[49]):  # 0 is also what one sees who may not look
            return os.waitstatus_to_exitcode(int(fields[49]))
    return None
