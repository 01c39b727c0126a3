"""What happens inside fetches: profiles, stages, files, duplicates and collections."""

import gc
import mmap
import sys
import threading
import time
import warnings
from pathlib import Path

import numpy
import torch
from kit import SCENARIOS, Numbers, named, play, scenario, worker_id
from torch.utils.data import ConcatDataset, Dataset, IterableDataset, Subset

import loadertop


class Transform:
    def __call__(self, sample):
        self.apply()
        return sample


class Resize(Transform):
    def apply(self):
        time.sleep(0.1)


class Blur(Transform):
    def apply(self):
        time.sleep(0.3)


class Compose:
    def __init__(self, *transforms):
        self.transforms = transforms

    def __call__(self, sample):
        for transform in self.transforms:
            sample = transform(sample)
        return sample


@scenario
def profiled():
    for workers in (0, 1):
        list(named(f"profiled {workers}", Numbers(4, Compose(Resize(), Blur())), batch_size=2, num_workers=workers))
    return sys.getswitchinterval()


class Weighed:
    def weigh(self):
        time.sleep(0.1)

    def __iter__(self):
        for index in range(10):
            self.weigh()
            yield index


@scenario
def sampler():
    list(named("sampler", Numbers(10), sampler=Weighed(), num_workers=1))


def spin(index):
    end = time.thread_time() + 0.03
    while time.thread_time() < end:
        pass


@scenario
def split():
    list(named("spinning", Numbers(4, spin), num_workers=1))
    list(named("sleeping", Numbers(4, lambda index: time.sleep(0.03)), num_workers=1))


@loadertop.stage("decode")
def decode(index):
    with loadertop.stage("read"):
        time.sleep(0.01)


@scenario
def staged():
    with loadertop.stage("epoch"):
        for _ in named("staged", Numbers(6, decode), batch_size=3, num_workers=2):
            with loadertop.stage("backward"):
                time.sleep(0.02)


class Folder(Dataset):
    def __init__(self, name, slow=None):
        self.shards = ["data/only.tar"]
        self.captions = ["A dog on a beach. It is wet.png"] * 6
        self.samples = [(f"{name}/{index}.jpg", 0) for index in range(6)]
        self.slow = slow

    def __len__(self):
        return 6

    def __getitem__(self, index):
        time.sleep(0.2 * (index == self.slow))
        return index


@scenario
def paths():
    arrayed = Folder("", 4)
    arrayed.samples = numpy.array([f"array/{index}.png" for index in range(6)])
    unnamed = Folder("", 4)
    del unnamed.samples
    datasets = {
        "folder": Folder("cats", 4),
        "subset": Subset(ConcatDataset([Folder("cats"), Folder("dogs", 2)]), [0, 1, 2, 3, 8, 5]),
        "array": arrayed,
        "unnamed": unnamed,
    }
    for name, dataset in datasets.items():
        list(named(f"paths {name}", dataset, batch_size=2, num_workers=int(name != "folder")))


@scenario
def outliers():
    def stumble(index):
        if index == 1190:
            time.sleep(1)

    # Few enough for the worker's ring to hold them all, however late the recorder is.
    list(named("among quick ones", Numbers(1200, stumble), batch_size=4, num_workers=1, collate_fn=len))


class Made(IterableDataset):
    def __init__(self, make):
        self.make = make

    def __iter__(self):
        return (self.make(index, worker_id()) for index in range(12))


def padded(value):
    row = torch.zeros(50_000)
    row[25_000 + value] = 1
    return row


STREAMS = {
    "unsplit": lambda index, worker: {"ids": torch.tensor([index]), "mask": torch.ones(4), "text": f"line {index}"},
    "unsplit and signed": lambda index, worker: (numpy.full(3, index), worker),
    "split": lambda index, worker: (torch.tensor([2 * index + worker]), index, torch.ones(4)),
    "constant": lambda index, worker: torch.ones(4),
    "padded": lambda index, worker: (padded(2 * index + worker), index),
}


@scenario
def streams():
    for name, make in STREAMS.items():
        list(named(f"stream {name}", Made(make), batch_size=2, num_workers=2))


@scenario
def collections():
    def collect(index):
        start = time.perf_counter()
        gc.collect()
        Path(f"collected-{index}").write_text(str(time.perf_counter() - start))

    for _ in named("collecting", Numbers(2, collect), num_workers=1):
        collect("loop")


def parse(memory):
    view = numpy.frombuffer(memory, numpy.uint8)
    return sum(view[:300].tolist())


def open_and_close(index):
    """Closing fails while anything keeps `parse`'s variables alive. The cycle's lock is the interpreter's own."""
    end = time.monotonic() + 0.25
    while time.monotonic() < end:
        client = [threading.local()]
        client.append(client)
        with mmap.mmap(-1, 4096) as memory:
            parse(memory)


class Garbage:
    def __init__(self, threads):
        self.threads, self.cycle = threads, self

    def __del__(self):
        self.threads.add(threading.get_ident())


@scenario
def finalized():
    threads = set()

    def litter(index):
        Garbage(threads)
        time.sleep(0.005)

    gc.set_threshold(30)
    list(named("finalized", Numbers(200, litter)))
    return [thread == threading.get_ident() for thread in threads]


@scenario
def fragile():
    gc.set_threshold(3)
    for workers in (0, 1):
        list(named(f"fragile {workers}", Numbers(6, open_and_close), num_workers=workers))
    return gc.isenabled()


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "This DataLoader will create")
    for each in SCENARIOS:
        play(each)
