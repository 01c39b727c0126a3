"""One process of the job that iterates loaders: routes its messages to their passes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from loadertop.probe import layout
from loadertop.recorder import activity
from loadertop.recorder.compute import ThreadClock
from loadertop.recorder.loaders import Loaders, LoaderTrack
from loadertop.recorder.outbox import Outbox
from loadertop.recorder.passes import PassTrack
from loadertop.recorder.rings import Message, RingReader
from loadertop.recorder.stalllog import StallLog
from loadertop.recorder.workers import WorkerTrack
from loadertop.recording.records import EpochInfo, as_text
from loadertop.recording.tables import LOOP, UNKNOWN, Activity

# A loader that has been out of use this long no longer has its state repeated in every tick.
_IDLE_NS = 2_000_000_000
_MOST_CLOSED = 64
_UNSEEN_WORKERS = "Some workers did not load the probe, so their fetches are unknown: see docs/running.md."


class LoopProcess:
    def __init__(
        self, pid: int, outbox: Outbox, loaders: Loaders, stalls: StallLog, find_worker: Callable[[int], WorkerTrack]
    ) -> None:
        self.pid = pid
        self.rings: list[RingReader] = []
        self._outbox = outbox
        self._registry = loaders
        self._stalls = stalls
        self._find_worker = find_worker
        self._loaders: dict[int, LoaderTrack] = {}
        self._passes: dict[int, PassTrack] = {}
        self._closed: dict[int, PassTrack] = {}  # profiles and stages come after the end
        self._recent: dict[PassTrack, int] = {}
        self._clocks: defaultdict[RingReader, list[ThreadClock]] = defaultdict(
            lambda: [ThreadClock() for _ in range(layout.SLOTS)]
        )
        # By thread and depth: the loaders that were called inside the call that has not returned yet.
        self._inner: dict[tuple[RingReader, int], set[LoaderTrack]] = {}
        self._held: list[tuple[int, RingReader, Message]] = []
        self._last_seen = 0

    def drain(self) -> None:
        for ring in list(self.rings):
            was_closed = ring.is_closed
            self._held += [(m["end"] if isinstance(m, dict) else m.end, ring, m) for m in ring.drain()]
            self._outbox.tick.dropped += ring.take_drops()
            if was_closed and not any(held[1] is ring for held in self._held):
                self._forget(ring)

    def process(self, cutoff: int) -> None:
        """Handle the messages up to `cutoff`. All that caused them, in any ring, has been drained by now."""
        if len(self.rings) > 1:
            self._held.sort(key=lambda held: held[0])
        held, self._held = self._held, []
        for entry in held:
            end, ring, message = entry
            if end > cutoff:
                self._held.append(entry)
            elif isinstance(message, dict):
                if "pass_id" not in message:
                    getattr(self, f"_on_{message['topic']}")(message)
                elif track := self._passes.get(message["pass_id"]) or self._closed.get(message["pass_id"]):
                    track.insights.add(message, LOOP)
            elif track := self._passes.get(message.pass_id):
                if isinstance(message, layout.Quick):
                    track.add_quick(message, self._clocks[ring][0])
                elif isinstance(message, layout.Call):
                    self._on_call(ring, track, message)
                elif isinstance(message, layout.Work):
                    track.add_work(message, LOOP, is_stall_elsewhere=(ring, track.depth) in self._inner)

    def observe(self, now: int) -> list[Activity]:
        self._last_seen = now
        calls = self._calls_in_progress(now)
        self._recent = {track: end for track, end in self._recent.items() if now - end < _IDLE_NS}
        rows = []
        for track in {**self._recent, **dict.fromkeys(self._passes.values())}:
            if not track.is_over or track is track.loader.latest or track in calls:
                rows += activity.observe(track, calls.get(track), now)
        return rows

    def is_starting_workers(self) -> bool:
        return any(not track.start and not track.is_over for track in self._passes.values())

    def finish(self, now: int) -> None:
        """The process has ended, or the recording has."""
        self.drain()
        self.process(1 << 62)
        for track, (slot, *_) in self._calls_in_progress(now).items():
            awaited = slot.awaited_worker if slot.awaited_since else UNKNOWN
            track.cut(slot.call_since, max(self._last_seen, slot.call_since), awaited)
        for track in self._passes.values():
            track.end()
        for ring in list(self.rings):
            self._forget(ring)

    def _calls_in_progress(self, now: int) -> dict[PassTrack, activity.Inside]:
        calls = {}
        for ring in self.rings:
            slots = [slot for slot in map(ring.slot, range(layout.SLOTS)) if slot.call_since]
            for slot in slots:
                track = self._passes.get(slot.pass_id)
                # A call that began after the cutoff follows messages that are not handled yet.
                if track and track.last_end <= slot.call_since <= now:
                    calls[track] = activity.Inside(slot, ring, slot is not slots[-1])
        return calls

    def _forget(self, ring: RingReader) -> None:
        self.rings.remove(ring)
        self._clocks.pop(ring, None)
        for depth in range(layout.SLOTS):
            self._inner.pop((ring, depth), None)
        ring.release()

    def _nest(self, ring: RingReader, track: PassTrack, call: layout.Call) -> None:
        """An inner call returns first, and the next call to return one level out is the one that held it."""
        for inner in self._inner.pop((ring, call.depth), ()):
            if inner.info.inside is None and inner is not track.loader:
                inner.info.inside = track.loader.info.id
                self._registry.republish(inner.info)
        if call.depth and call.outcome != layout.SHUTDOWN:  # the garbage collector ends workers anywhere
            self._inner.setdefault((ring, call.depth - 1), set()).add(track.loader)

    def _on_call(self, ring: RingReader, track: PassTrack, call: layout.Call) -> None:
        track.add_call(call, self._clocks[ring][call.depth])
        if call.outcome == layout.CLOSE:
            self._closed[call.pass_id] = self._passes.pop(call.pass_id)
            self._recent[track] = call.end
            if len(self._closed) > _MOST_CLOSED:
                del self._closed[next(iter(self._closed))]
        elif call.depth or self._inner:
            self._nest(ring, track, call)
        if call.worker != UNKNOWN and track.workers and not track.workers[call.worker].has_reported:
            self._outbox.note(_UNSEEN_WORKERS)

    def _on_loader(self, facts: dict[str, Any]) -> None:
        self._loaders[facts["loader"]] = self._registry.add(self.pid, facts)

    def _on_pass(self, facts: dict[str, Any]) -> None:
        loader = self._loaders.get(facts["loader"])
        if loader is None:
            return
        track = loader.latest = PassTrack(loader, loader.next_epoch(), facts["length"], self._outbox, self._stalls)
        self._passes[facts["number"]] = track
        self._outbox.tick.epochs.append(EpochInfo(loader.info.id, track.epoch, track.length))

    def _on_workers(self, facts: dict[str, Any]) -> None:
        if track := self._passes.get(facts["number"]):
            track.workers = [self._find_worker(pid) for pid in facts["pids"]]
            track.forget_tasks_before(facts["replayed"])
            for number, worker in enumerate(track.workers):
                worker.serve(number, facts["resumed"], track)

    def _on_crew(self, facts: dict[str, Any]) -> None:
        """Workers that are seen through their dataset, and know of neither tasks nor passes."""
        if track := self._passes.get(facts["number"]):
            track.workers = [self._find_worker(pid) for pid in facts["pids"]]
            track.is_joined, track.has_crew = False, True
            if "num_workers" not in track.loader.info.settings:
                track.loader.info.settings = facts["settings"]
                self._registry.republish(track.loader.info)
            for number, worker in enumerate(track.workers):
                worker.serve_from(facts["since"], number, track)

    def _on_lap(self, facts: dict[str, Any]) -> None:
        if track := self._passes.get(facts["number"]):
            track.is_lap_due = True

    def _on_dismissal(self, facts: dict[str, Any]) -> None:
        if track := self._passes.get(facts["number"]):
            for worker in track.workers:
                worker.is_dismissed = True

    def _on_exits(self, facts: dict[str, Any]) -> None:
        if track := self._passes.get(facts["number"]):
            if not facts["in_call"]:  # else the `next()` that ends the pass is still to come, with the last compute
                track.end()
            for worker, return_code in zip(track.workers, facts["fatal"], strict=False):
                worker.has_died = worker.death is not None
                if return_code is not None:
                    worker.report_death(self._outbox, return_code)

    def _on_thread(self, facts: dict[str, Any]) -> None:
        if (track := self._passes.get(facts["number"])) and track.loader.info.thread is None:
            track.loader.info.thread = as_text(facts["name"])
            self._registry.republish(track.loader.info)

    def _on_gpu(self, facts: dict[str, Any]) -> None:
        if (track := self._passes.get(facts["number"])) and track.loader.info.gpu != facts["uuid"]:
            track.loader.info.gpu = as_text(facts["uuid"])
            self._registry.republish(track.loader.info)

    def _on_note(self, facts: dict[str, Any]) -> None:
        self._outbox.note(facts["text"])
