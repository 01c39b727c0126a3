"""Sums a loader's rows into a few long stretches of the run, which vary about independently where batches do not."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from loadertop.analysis import scan
from loadertop.analysis.bins import Floats
from loadertop.analysis.loader_view import LoaderView
from loadertop.analysis.recording import Recording
from loadertop.analysis.snapshot import Snapshot
from loadertop.analysis.window import Rows
from loadertop.recording.histogram import bucket_middle
from loadertop.recording.tables import Outcome, Result

LEAST_BLOCKS = 5
# Few, so that each is long beside the run's drift.
MOST_BLOCKS = 12
_EPOCH_GROUPS = 32
_BUCKETS = 2600  # up to two days


def block_count(*loaders: LoaderView) -> int:
    """How many blocks of whole rounds all of these can be cut into, or 0 for too few."""
    count = min(MOST_BLOCKS, *(int(loader.spent.batches) // loader.round_length for loader in loaders))
    return count if count >= LEAST_BLOCKS else 0


class Blocks:
    """`sums` and `histograms` are by block. What happens once an epoch is kept apart, in `by_epoch`."""

    def __init__(self, loader: LoaderView, count: int) -> None:
        self.count = count
        self.sums: dict[str, Floats] = defaultdict(lambda: np.zeros(count))
        self.histograms: dict[str, Floats] = defaultdict(lambda: np.zeros((count, _BUCKETS)))
        self.by_epoch: dict[str, Floats] = defaultdict(lambda: np.zeros(_EPOCH_GROUPS))
        self._round = loader.round_length
        self._all_batches = int(loader.spent.batches)
        self._all_fetches = loader.fetch.count if loader.fetch else 0
        self._batches = self._fetches = 0
        self._reached: tuple[Rows, Rows] = np.zeros(1, np.int64), np.zeros(1, np.int64)  # times, and their blocks

    def add_calls(self, calls: Rows) -> None:
        batches = np.maximum(calls["batches"], 0)
        block = self._block(self._batches + np.cumsum(batches) - batches, self._all_batches)
        self._batches += int(batches.sum())
        self._reached = np.append(0, calls["time"]), np.append(self._reached[1][-1], block)
        startup = np.where(calls["is_startup"] != 0, calls["wait"] - calls["shutdown"], 0)
        self._add("batches", block, batches)
        self._add("samples", block, calls["samples"])
        self._add("steady_wait", block, calls["wait"] - startup - calls["shutdown"])
        self._add("compute", block, calls["compute"])
        self._add("steps", block, (calls["compute"] >= 0) * np.maximum(batches, 1))
        self._add("sampler", block, calls["sampler"])
        self._add("handover", block, calls["handover"])
        self._add("handovers", block, calls["handover"] >= 0)
        is_batch = calls["outcome"] == Outcome.BATCH
        self._add_times("wait", block[is_batch], calls["wait"][is_batch])
        self._add_by_epoch("startup", calls, startup)
        self._add_by_epoch("shutdown", calls, calls["shutdown"])
        self._add_by_epoch("epochs", calls, calls["outcome"] == Outcome.ITER)

    def add_work(self, work: Rows) -> None:
        fetches = work[work["result"] == Result.BATCH]
        block = self._block(self._fetches + np.arange(len(fetches)), self._all_fetches)
        self._fetches += len(fetches)
        self._add("fetch", block, fetches["duration"])
        self._add("fetches", block, np.ones(len(fetches)))
        self._add("collate", block, fetches["collate"])
        self._add("collates", block, fetches["collate"] >= 0)
        self._add_times("fetch", block, fetches["duration"])
        for name, result in (("worker_start", Result.STARTED), ("worker_init", Result.INITIALIZED)):
            steps = work[work["result"] == result]
            self._add_by_epoch(name, steps, steps["duration"])
            self._add_by_epoch(f"{name}s", steps, np.ones(len(steps)))

    def add_loop_costs(self, costs: Rows) -> None:
        """After the calls of the same ticks. A row sums a few seconds, and counts in the block in which they end."""
        times, blocks = self._reached
        block = blocks[np.maximum(np.searchsorted(times, costs["time"], "right") - 1, 0)]
        self._add("gpu_wait", block, costs["gpu_wait"])
        self._add("gpu_idle", block, costs["gpu_idle"])

    def _block(self, positions: Rows, total: int) -> Rows:
        rounds = max(total // self._round, 1)
        block: Rows = np.clip(positions // self._round * self.count // rounds, 0, self.count - 1)
        return block

    def _add(self, name: str, block: Rows, amounts: Rows) -> None:
        self.sums[name] += np.bincount(block, np.maximum(amounts, 0), self.count)

    def _add_times(self, name: str, block: Rows, times: Rows) -> None:
        buckets = np.rint(np.log(np.maximum(times, 1)) / math.log(bucket_middle(1))).astype(np.int64)
        np.add.at(self.histograms[name], (block, np.minimum(buckets, _BUCKETS - 1)), 1)

    def _add_by_epoch(self, name: str, rows: Rows, amounts: Rows) -> None:
        """The first epoch is a group of its own, since only it starts persistent workers and fills caches."""
        group = np.where(rows["epoch"] > 0, 1 + (rows["epoch"] - 1) % (_EPOCH_GROUPS - 1), 0)
        self.by_epoch[name] += np.bincount(group, np.maximum(amounts, 0), _EPOCH_GROUPS)


def fill(recording: Recording, snapshot: Snapshot, by_loader: Mapping[int, Blocks]) -> None:
    if not by_loader:
        return
    for piece in scan.pieces(recording, snapshot):
        for loader, calls in scan.grouped(piece.calls(), "loader"):
            if loader in by_loader:
                by_loader[loader].add_calls(calls)
        for loader, work in scan.grouped(piece.work(), "loader"):
            if loader in by_loader:
                by_loader[loader].add_work(work)
        for loader, costs in scan.grouped(piece.loop_costs(), "loader"):
            if loader in by_loader:
                by_loader[loader].add_loop_costs(costs)
