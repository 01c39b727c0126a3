"""Follows one DataLoader iterator from the outside, and joins each batch to the worker that made it."""

from __future__ import annotations

import queue
import signal
import weakref
from multiprocessing import util
from time import monotonic_ns
from typing import Any

from loadertop.probe import guard, layout
from loadertop.probe.batches import SampleCounter
from loadertop.probe.fetching import FetchTimer, count_indices
from loadertop.probe.layout import BATCH, ERROR, UNKNOWN
from loadertop.probe.passes import MADE, Pass, outcome_of
from loadertop.probe.pinning import PinTimer
from loadertop.probe.shortcut import Shortcut

_NOT_RECEIVED = (UNKNOWN, UNKNOWN)
# How long torch waits for a worker to leave before it terminates it.
_TORCH_PATIENCE_NS = 5_000_000_000


class Follower:
    """Times the loop's side alone, which assumes nothing of torch's internals.

    It hangs on the iterator and never refers back to it, so that the workers stop when they always did.
    """

    def __init__(self, current: Pass) -> None:
        self.current = current
        self.shortcut: Shortcut | None = None
        self._count_samples = SampleCounter()

    def restart(self, current: Pass) -> None:
        """Persistent workers begin another pass."""
        self.current, self.shortcut = current, None

    def started(self, iterator: Any) -> None:
        """`iter()` has returned."""

    def drew(self, iterator: Any, index: Any, now: int) -> Any:
        """The sampler gave an index. Returns what torch is to use for it."""
        return index

    def finish(self, iterator: Any, batch: object, error: BaseException | None) -> None:
        """`next()` has returned or raised."""
        outcome = outcome_of(error)
        try:
            if guard.fallback_reason is None:
                self._finish(iterator, batch, outcome)
        except Exception as fault:
            guard.contain(fault)
        finally:
            if self.current.channel:
                self._finish_plainly(batch, outcome)

    def _finish(self, iterator: Any, batch: object, outcome: int) -> None:
        """Leave the call with what the internals tell."""

    def _finish_plainly(self, batch: object, outcome: int) -> None:
        samples = UNKNOWN
        try:
            samples = self._count_samples(batch) if outcome == BATCH else 0
        finally:
            self.current.leave(outcome, samples)


class InlineFollower(Follower):
    """`num_workers=0`: the fetch happens inside `next()`."""

    _timer: FetchTimer | None = None

    def started(self, iterator: Any) -> None:
        fetcher = iterator._dataset_fetcher
        timer = FetchTimer(hasattr(fetcher, "dataset_iter"), fetcher.auto_collation)
        timer.inspect(fetcher.dataset, iterator)
        fetcher.collate_fn = timer.timed_collate(fetcher.collate_fn)
        self._timer, channel = timer, self.current.channel
        if channel and fetcher.auto_collation and type(fetcher).__name__ == "_MapDatasetFetcher":
            self.shortcut = Shortcut(self.current, timer, channel)

    def drew(self, iterator: Any, index: Any, now: int) -> Any:
        current = self.current
        if self._timer is None or current.channel is None:
            return index
        if current.batches == 0 or current.channel.target is None:
            target = current.session.profile(current.channel)
            if self._timer.paths:
                target.paths[current.number] = self._timer.paths
        return self._timer.begin(current.channel.ring.words, current.slot, current.batches, index, now)

    def _finish(self, iterator: Any, batch: object, outcome: int) -> None:
        timer, current = self._timer, self.current
        if timer and timer.start and current.channel:
            timer.finish(current.channel.ring, MADE[outcome], current.number, batch)
            current.leave(outcome, timer.samples if outcome == BATCH else 0, current.batches)
            if self.shortcut:
                self.shortcut.consider(current.loader.last_call - current.start)


class WorkerFollower(Follower):
    """`num_workers>0`: batches arrive as `(task, data)` on a queue."""

    def __init__(self, current: Pass) -> None:
        super().__init__(current)
        self._workers: list[Any] = []
        self._resumed = 0
        self._samples: dict[int, int] = {}
        self._arrivals: dict[int, tuple[int, tuple[int, int]]] = {}
        self._pinning: PinTimer | None = None
        self._last_arrival = UNKNOWN

    def restart(self, current: Pass) -> None:
        super().restart(current)
        self._resumed += 1
        self._samples.clear()
        self._arrivals.clear()
        self._announce_workers()

    def started(self, iterator: Any) -> None:
        if self._workers:
            return
        self._workers = list(iterator._workers)
        self._announce_workers(replayed=iterator._rcvd_idx)
        if type(iterator._data_queue) is queue.Queue:
            self._pinning = PinTimer(iterator._worker_result_queue, iterator._data_queue)
        # multiprocessing ends daemons after its finalizers, and that must not read as workers dying.
        reference = weakref.ref(self)
        finalizer = util.Finalize(None, guard.hooked(_nothing, lambda: _dismiss(reference())), exitpriority=0)
        weakref.finalize(self, finalizer.cancel).atexit = False

    def drew(self, iterator: Any, index: Any, now: int) -> Any:
        if index is not None and iterator._dataset_kind == 0:
            self._samples[iterator._send_idx] = count_indices(index, iterator._auto_collation)
        return index

    def awaiting(self, iterator: Any, now: int) -> None:
        current = self.current
        if current.channel:
            task = iterator._rcvd_idx if getattr(iterator, "_in_order", True) else UNKNOWN
            words = current.channel.ring.words
            words[current.slot + layout.AWAITED_TASK] = task
            words[current.slot + layout.AWAITED_WORKER] = iterator._task_info.get(task, _NOT_RECEIVED)[0]
            words[current.slot + layout.AWAITED_SINCE] = now

    def received(self, iterator: Any, message: Any, start: int) -> None:
        task, data = message[0], message[-1]
        if type(task) is not int:
            return
        span = (start, monotonic_ns())
        if self._pinning and self.current.channel:
            self._pinning.send(self.current.channel.ring, self.current.number, span[1])
            span = self._pinning.turns.pop(task, _NOT_RECEIVED)
        if task not in iterator._task_info:  # left over from the pass before
            return
        worker = iterator._task_info[task][0]
        if type(data).__name__ != "_IterableDatasetStopIteration":
            self._arrivals[task] = (worker, span)
            self._last_arrival = task
        elif task == iterator._rcvd_idx:
            self.current.split(worker)

    def dismissing_workers(self) -> None:
        """torch terminates those that linger, and some may be gone well before the shutdown is over."""
        if self.current.channel:
            self.current.channel.ring.announce("dismissal", number=self.current.number)

    def workers_ended(self) -> None:
        channel = self.current.session.channel()
        if channel and self._workers:
            codes = [getattr(worker, "exitcode", None) for worker in self._workers]
            harmless = (None, 0, -signal.SIGTERM) if self.current.shutdown >= _TORCH_PATIENCE_NS else (None, 0)
            fatal, in_call = [None if code in harmless else code for code in codes], self.current.channel is not None
            channel.ring.announce("exits", number=self.current.number, fatal=fatal, in_call=in_call)

    def _finish(self, iterator: Any, batch: object, outcome: int) -> None:
        task = iterator._rcvd_idx - 1 if getattr(iterator, "_in_order", True) else self._last_arrival
        if outcome == BATCH or (outcome == ERROR and task in self._arrivals):
            worker, span = self._arrivals.pop(task)
            samples = self._samples.pop(task, UNKNOWN)
            self.current.leave(outcome, samples if outcome == BATCH else 0, task, worker, span)
        elif outcome == ERROR:
            # A timeout or an interrupt: the wait was still for somebody.
            awaited = iterator._task_info.get(iterator._rcvd_idx) if getattr(iterator, "_in_order", True) else None
            self.current.leave(outcome, worker=awaited[0] if awaited else UNKNOWN)

    def _announce_workers(self, replayed: int = 0) -> None:
        channel = self.current.session.channel()
        if channel:
            pids = [worker.pid for worker in self._workers]
            channel.ring.announce(
                "workers", number=self.current.number, resumed=self._resumed, pids=pids, replayed=replayed
            )


class StatefulFollower(WorkerFollower):
    """torchdata's batches arrive as `(task, (data, worker, state))`. To resume, `iter()` may take some itself."""

    def received(self, iterator: Any, message: Any, start: int) -> None:
        task, payload = message
        if type(task) is not int:
            return
        if self._workers or type(payload[0]).__name__ != "_IterableDatasetStopIteration":
            super().received(iterator, (task, payload[0]), start)

    def started(self, iterator: Any) -> None:
        super().started(iterator)
        for task in [task for task in self._arrivals if task not in iterator._task_info]:
            del self._arrivals[task]
            self._samples.pop(task, None)


def _nothing() -> None:
    pass


def _dismiss(follower: WorkerFollower | None) -> None:
    if follower:
        follower.workers_ended()
