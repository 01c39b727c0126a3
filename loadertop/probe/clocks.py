"""What a thread's time went on: a CPU, the queue for one, or the garbage collector."""

from __future__ import annotations

import gc
import os
import threading
from collections import deque
from functools import partial
from itertools import accumulate, repeat
from operator import sub
from time import monotonic_ns, process_time_ns, thread_time_ns
from typing import Callable

from loadertop.probe.layout import UNKNOWN
from loadertop.probe.signals import reraise_if_from_handler

# Its one item is the time that this process has spent collecting garbage.
gc_total = deque([0], maxlen=1)


def _gc_timer() -> Callable[..., object]:
    """A callback that runs no Python code.

    A signal that comes during a collection is handled in the first Python code after it. In a callback, the
    handler's exception, such as KeyboardInterrupt, would be swallowed.
    """
    began = deque([monotonic_ns()], maxlen=1)
    pauses = map(sub, iter(monotonic_ns, None), map(began.__getitem__, repeat(0)))

    class Phases:
        start = property(partial(next, map(began.append, iter(monotonic_ns, None))))
        stop = property(partial(next, map(gc_total.append, accumulate(pauses))))

    return partial(getattr, Phases())  # called with the phase's name, and a dict that serves as the default


_GC_TIMER = _gc_timer()


def time_collections() -> None:
    if _GC_TIMER not in gc.callbacks:
        gc.callbacks.append(_GC_TIMER)


def stop_timing_collections() -> None:
    if _GC_TIMER in gc.callbacks:
        gc.callbacks.remove(_GC_TIMER)


class _RunQueue:
    """The kernel's count of how long one thread has waited for a CPU."""

    descriptor = UNKNOWN

    def __init__(self) -> None:
        self.pid = os.getpid()
        try:
            self.descriptor = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        except OSError as fault:
            reraise_if_from_handler(fault)

    def waited(self) -> int:
        try:
            _, waited, turns = os.pread(self.descriptor, 96, 0).split()
            return int(waited) if int(turns) else UNKNOWN  # all are zero where the kernel does not count
        except (OSError, ValueError) as fault:
            reraise_if_from_handler(fault)
            self.descriptor = UNKNOWN  # if the job closed it, the number may be the job's by now
            return UNKNOWN

    def __del__(self, close: Callable[[int], None] = os.close, getpid: Callable[[], int] = os.getpid) -> None:
        try:
            # A forked child may have closed what it inherited, and given the number to a file of its own.
            if self.descriptor >= 0 and self.pid == getpid():
                close(self.descriptor)
        except OSError:
            pass


_threads = threading.local()


def cpu_times() -> tuple[int, int, int]:
    """So far: this thread on a CPU, this thread queued for one, and all of the process's threads on one."""
    queue: _RunQueue | None = getattr(_threads, "queue", None)
    if queue is None or queue.pid != os.getpid():
        queue = _threads.queue = _RunQueue()
    return thread_time_ns(), UNKNOWN if queue.descriptor == UNKNOWN else queue.waited(), process_time_ns()


def spent_since(before: tuple[int, int, int]) -> tuple[int, int, int]:
    """This thread on a CPU and queued for one, and the other threads on one."""
    cpu, queued, process = cpu_times()
    cpu -= before[0]
    return cpu, UNKNOWN if UNKNOWN in (queued, before[1]) else queued - before[1], max(process - before[2] - cpu, 0)
