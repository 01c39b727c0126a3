"""The bytes that the probe and the recorder share. Times are monotonic nanoseconds.

A ring file is a page of 64-bit words, then a circular buffer of messages. The two ends always come
from the same installation, so this layout has no version and may change freely.
"""

from __future__ import annotations

import struct
from typing import NamedTuple

LOCK_FILE = "recorder.lock"
RECORDING_LINK = "recording"  # a symbolic link to the file that the recorder writes
NO_ROOM_FILE = "no-room"  # empty, so that it can be made when a ring cannot
RING_SUFFIX = ".ring"
UNKNOWN = -1

# A second of 20,000 quick batches: the recorder does not drain while it writes a tick, which then takes a third of one.
LOOP_RING_BYTES = 1 << 21
WORKER_RING_BYTES = 1 << 17
WORDS_BYTES = 512

# Words. HEAD and TAIL count bytes ever written and read. PROCESS tells apart programs that share a pid.
HEAD, TAIL, DROPPED, CLOSED, PID, PROCESS, IS_WORKER = range(7)

# Slots hold the work in progress. A worker uses the first, and a loop one for each level of nested calls.
FIRST_SLOT = 8
SLOT_WORDS = 8
SLOTS = 4
CALL_SINCE, PASS, AWAITED_TASK, AWAITED_WORKER, AWAITED_SINCE, WORK, TASK, SAMPLE = range(SLOT_WORDS)

# Words after the slots. BEAT is when the profiler last ran, which it cannot while C code holds the GIL.
# CAUGHT_SAMPLE is the one sample at which it saw the work that began at CAUGHT_SINCE, every time it looked.
_AFTER_SLOTS = FIRST_SLOT + SLOTS * SLOT_WORDS
BEAT, THREAD_ID, THREAD_IDENT, CAUGHT_SINCE, CAUGHT_SAMPLE, FETCHES_IN_PASS = range(_AFTER_SLOTS, _AFTER_SLOTS + 6)

# The WORK word is `since << PHASE_BITS | phase`, so that no reader pairs one phase with another's time.
PHASE_BITS = 4
PHASE_MASK = (1 << PHASE_BITS) - 1
IDLE, INITIALIZING, OPENING, FETCHING, COLLATING, DRY = range(6)
# Only profiles tell these apart: the sampler, and a worker's first fetch of a pass.
DRAWING, FIRST_FETCHING = range(6, 8)

# Message kinds.
CALL_MESSAGE, WORK_MESSAGE, PICKLED_MESSAGE, JSON_MESSAGE, QUICK_MESSAGE = range(5)
ENVELOPE = struct.Struct("=ii")  # kind, size with the envelope

# What a loop's call came to. A CLOSE takes no time: the pass is over.
ITER, BATCH, END, ERROR, SHUTDOWN, WORKER_DRY, CLOSE = range(7)

# What a span of work came to.
MADE_BATCH, MADE_ERROR, MADE_NOTHING, STARTED, INITIALIZED, OPENED = range(6)


class Call(NamedTuple):
    """A stay of the loop's thread inside a loader. The running totals survive dropped messages."""

    end: int
    start: int
    outcome: int
    pass_id: int
    depth: int
    task: int
    worker: int
    samples: int
    sampler: int
    receive_start: int
    receive_end: int
    shutdown: int
    total_batches: int
    total_samples: int
    total_wait: int
    total_gc: int  # of the whole process


class Work(NamedTuple):
    """A fetch or a step of a worker's start. `pass_id` is, in a worker, how often it has been resumed."""

    end: int
    start: int
    outcome: int
    pass_id: int
    task: int
    collate: int
    samples: int
    bytes: int
    slowest_sample: int
    slowest_time: int
    cpu: int
    queued: int
    other_cpu: int
    gc: int
    tensors: int
    tensor_bytes: int


class Pickled(NamedTuple):
    """A worker's feeder thread has a batch ready for the pipe."""

    end: int
    start: int
    pass_id: int
    task: int


class Quick(NamedTuple):
    """A call and the fetch inside it, where both were too quick to be worth more."""

    end: int
    start: int
    pass_id: int
    samples: int
    drawn: int  # when the sampler had given the indices
    total_batches: int
    total_samples: int
    total_wait: int
    total_gc: int


QUICK = struct.Struct(f"=ii{len(Quick._fields)}q")
CALL = struct.Struct(f"=ii{len(Call._fields)}q")
WORK_SPAN = struct.Struct(f"=ii{len(Work._fields)}q")
PICKLED = struct.Struct(f"=ii{len(Pickled._fields)}q")
