"""Each scenario gets stuck at the test's gate, all at once, in a process of its own."""

import contextlib
import ctypes
import fcntl
import os
import signal
import threading
import warnings
from functools import partial
from pathlib import Path

from kit import (
    SCENARIOS,
    Numbers,
    Shards,
    forked,
    hold,
    join,
    named,
    play,
    scenario,
    wait_for,
    with_a_stubborn_worker,
    worker_id,
)
from torch.utils.data import default_collate

import loadertop


def held_at(name, sample):
    return lambda index: hold(name) if index == sample else None


@scenario
def in_worker():
    list(named("in_worker", Numbers(40, held_at("in_worker", 13)), batch_size=4, num_workers=2))


@scenario
def inline():
    list(named("inline", Numbers(40, held_at("inline", 13)), batch_size=4))


@scenario
def few_shards():
    list(named("few_shards", Shards(20, 0, 0, before=held_at("few_shards", 13)), batch_size=2, num_workers=3))


@scenario
def in_collate():
    def collate(samples):
        held_at("in_collate", 4)(samples[0]["index"])
        return default_collate(samples)

    list(named("in_collate", Numbers(40), batch_size=4, num_workers=2, collate_fn=collate))


@scenario
def in_init():
    list(named("in_init", Numbers(40), batch_size=4, num_workers=2, worker_init_fn=held_at("in_init", 1)))


@scenario
def in_iter():
    class Unopened(Shards):
        def __iter__(self):
            held_at("in_iter", 1)(worker_id())
            return super().__iter__()

    list(named("in_iter", Unopened(20, 20), num_workers=2))


@scenario
def watched():
    list(loadertop.watch((held_at("watched", 3)(number) for number in range(5)), "watched"))


@scenario
def wrapped():
    loader = named("wrapped", Numbers(8, held_at("wrapped", 1)), batch_size=4, num_workers=1)
    list(loadertop.watch((batch for batch in loader), "wrapper"))


@scenario
def lost_batch():
    def collate(samples):
        return threading.Lock() if samples[0]["index"] == 3 else 0

    iterator = iter(named("lost_batch", Numbers(20), num_workers=2, collate_fn=collate))
    for _ in range(3):
        next(iterator)
    signal.signal(signal.SIGUSR1, signal.default_int_handler)
    interrupt = partial(signal.pthread_kill, threading.get_ident(), signal.SIGUSR1)
    with contextlib.suppress(KeyboardInterrupt):
        threading.Thread(target=lambda: (hold("lost_batch"), interrupt())).start()
        next(iterator)


def hold_the_gil(index):
    if index == 13:
        with open("gate") as gate:
            Path("gil.stuck").touch()
            ctypes.PyDLL(None).flock(gate.fileno(), fcntl.LOCK_SH)


@scenario
def gil():
    list(named("gil", Numbers(40, hold_the_gil), batch_size=4, num_workers=2))


@scenario
def crashed():
    def crash(index):
        if index == 1:
            wait_for(Path("go on").exists)
            os.kill(os.getpid(), signal.SIGKILL)

    Path("crashed.stuck").touch()
    with contextlib.suppress(RuntimeError):
        list(named("crashed", Numbers(4, crash), batch_size=2, num_workers=1))


@scenario
def long_step():
    for batch in named("long_step", Numbers(40), batch_size=4, num_workers=2):
        held_at("long_step", 4)(batch["index"][0])


@scenario
def killed():
    # With nothing left to send, the worker does not die holding the lock of the pipe that they share.
    iterator = iter(named("killed", Numbers(2), num_workers=2))
    next(iterator), next(iterator)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # or torch would end the scenario at once
    os.kill(iterator._workers[1].pid, signal.SIGKILL)
    hold("killed")


@scenario
def terminated():
    """torch terminates a worker that is still stuck five seconds into a shutdown."""
    with_a_stubborn_worker("terminated")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "This DataLoader will create")
    for pid in [forked(partial(play, each)) for each in SCENARIOS]:
        join(pid)
