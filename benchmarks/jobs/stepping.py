"""A tiny training loop under one monitor or none: `stepping.py MONITOR SECONDS`. It writes timings.json.

With `turns` for SECONDS, it answers each byte on the socket MONITOR.socket with the CPU time of a step.
"""

import contextlib
import itertools
import json
import os
import socket
import struct
import sys
import time

import torch
from torch.utils.data import DataLoader, TensorDataset

STEPS_A_READING = 500
monitor, seconds = sys.argv[1:]


def time_every_next():
    """The least that any monitor of batches must do: two readings of the clock, and a record."""
    iterators, records = torch.utils.data.dataloader._BaseDataLoaderIter, memoryview(bytearray(1 << 20))
    original, pack, places = iterators.__next__, struct.Struct("qq").pack_into, itertools.count(0, 16)

    def timed(iterator):
        start = time.monotonic_ns()
        batch = original(iterator)
        pack(records, next(places) % len(records), start, time.monotonic_ns())
        return batch

    iterators.__next__ = timed


torch.set_num_threads(1)
model = torch.nn.Linear(16, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
rows = 32 * STEPS_A_READING
loader = DataLoader(TensorDataset(torch.randn(rows, 16), torch.randint(2, (rows,))), batch_size=32)
around_a_step = around_all = contextlib.nullcontext
if monitor == "traceml":
    import traceml_ai as traceml

    traceml.init(mode="auto")
    around_a_step = lambda: traceml.trace_step(model)  # noqa: E731
elif monitor == "torch.profiler":
    around_all = lambda: torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU])  # noqa: E731
elif monitor == "least":
    time_every_next()


def cpu_of_a_step():
    mark = time.process_time()
    for inputs, labels in loader:
        with around_a_step():
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(inputs), labels).backward()
            optimizer.step()
    return (time.process_time() - mark) / STEPS_A_READING


with around_all():
    if seconds == "turns":
        with socket.socket(socket.AF_UNIX) as turns:
            turns.connect(f"{monitor}.socket")
            while turns.recv(1):
                turns.sendall(str(cpu_of_a_step()).encode())
    else:
        began = time.time()
        cpu_of_a_step()
        while time.time() < began + float(seconds):
            cpu_of_a_step()
        with open("timings.json", "w") as file:
            json.dump({"pid": os.getpid(), "began": began, "ended": time.time()}, file)
