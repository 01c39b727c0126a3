"""What the jobs share. A sample says which worker made it, so that a test can check the probe's join."""

import fcntl
import json
import os
import signal
import threading
import time
import traceback
from pathlib import Path

from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

import loadertop

SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)
    return function


def play(function):
    """Run a scenario, and save what it returns for the tests."""
    Path(f"{function.__name__}.json").write_text(json.dumps(function()))


def forked(function):
    """Run a function in a copy of this process, which has torch imported already. Returns its pid."""
    if pid := os.fork():
        return pid
    try:
        function()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def join(pid):
    assert os.waitpid(pid, 0)[1] == 0


def named(name, dataset, **settings):
    if settings.get("num_workers"):
        settings.setdefault("multiprocessing_context", "fork")
    return loadertop.watch(DataLoader(dataset, **settings), name)


def worker_id():
    info = get_worker_info()
    return info.id if info else -1


def makers(batches):
    return [int(batch["worker"].reshape(-1)[0]) for batch in batches]


def hold(name):
    """Say so, and stay stuck for as long as the test holds the gate."""
    Path(f"{name}.stuck").touch()
    with open("gate") as gate:
        fcntl.flock(gate, fcntl.LOCK_SH)


def wait_for(condition):
    while not condition():
        time.sleep(0.01)


def with_a_stubborn_worker(name):
    """An iterator whose one worker is stuck for good, so that torch has to terminate it."""

    def stay(index):
        if index == 1:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            Path(f"{name}.stuck").touch()
            threading.Event().wait()

    iterator = iter(named(name, Numbers(4, stay), num_workers=1))
    next(iterator)
    wait_for(Path(f"{name}.stuck").exists)
    return iterator


class Numbers(Dataset):
    """`before(index)` runs in each fetch of a sample."""

    def __init__(self, length, before=None):
        self.length, self.before = length, before

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        if self.before:
            self.before(index)
        return {"index": index, "worker": worker_id()}


class Shards(IterableDataset):
    """Worker `n` yields `lengths[n]` samples."""

    def __init__(self, *lengths, before=None):
        self.lengths, self.before = lengths, before

    def __iter__(self):
        for index in range(self.lengths[max(worker_id(), 0)]):
            if self.before:
                self.before(index)
            yield {"index": index, "worker": worker_id()}
