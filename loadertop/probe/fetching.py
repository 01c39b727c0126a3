"""Times the making of one batch, in a worker or in the loop's own thread."""

from __future__ import annotations

import heapq
import sys
from time import monotonic_ns
from typing import Any, Callable, Iterable, Iterator

from loadertop.probe import layout, switching
from loadertop.probe.batches import UNWEIGHED, SampleCounter, is_batched_pipeline, weigh
from loadertop.probe.clocks import cpu_times, gc_total, spent_since
from loadertop.probe.guard import hooked
from loadertop.probe.layout import COLLATING, FETCHING, PHASE_BITS, SAMPLE, TASK, UNKNOWN, WORK, WORK_SPAN
from loadertop.probe.ownership import HOOK_FILE
from loadertop.probe.paths import PathFinder
from loadertop.probe.ring import Ring

# In a long row of fetches quicker than this, only one in _THINNING has its samples timed and its bytes counted.
_QUICK_FETCH_NS = 100_000
_THINNING = 64
# Reading the CPU clocks takes system calls, so after a fetch quicker than this they are thinned too.
_BRIEF_FETCH_NS = 500_000
_NAMED_SAMPLES = 20
_KNOWN_FILES = ("torch/utils/data/", "torchdata/stateful_dataloader/", HOOK_FILE)


def count_indices(index: object, auto_collation: bool) -> int:
    """How many samples a map-style dataset is asked for."""
    if type(index) is list or type(index) is range:
        return len(index)
    shape: Any = getattr(index, "shape", ())
    if len(shape) > 0:
        return int(shape[0])
    if not auto_collation:
        return 1
    return len(index) if isinstance(index, (list, tuple)) else UNKNOWN


def _reads_by_batch(dataset: Any) -> bool:
    """Whether the dataset itself gets the index list, which must then be the sampler's own."""
    subset = getattr(sys.modules.get("torch.utils.data.dataset"), "Subset", None)
    # `random_split` makes Subsets, whose `__getitems__` only loops over the list when the whole has none.
    if subset is not None and type(dataset) is subset and hasattr(subset, "__getitems__"):
        dataset = dataset.dataset
    return bool(getattr(dataset, "__getitems__", None))


def _only_torch_reads_indices(iterator: object) -> bool:
    """A stand-in for the index list serves torch's one loop over it. A job's own fetcher may do anything."""
    module: Any = sys.modules["torch.utils.data.dataloader"]
    fetchers = module._utils.fetch
    readers = [fetchers._MapDatasetFetcher.fetch, fetchers._IterableDatasetFetcher.fetch]
    readers.append(module._DatasetKind.create_fetcher)
    if iterator is not None:
        readers += [iterator._next_data, iterator._next_index, iterator._dataset_fetcher.fetch]  # type: ignore[attr-defined]
    files = [getattr(getattr(each, "__code__", None), "co_filename", "") for each in readers]
    return all(any(mark in file for mark in _KNOWN_FILES) for file in files)


def _integer_types() -> frozenset[type]:
    numpy = sys.modules.get("numpy")
    return frozenset((int, numpy.int64, numpy.int32, numpy.uint32) if numpy else (int,))


class _Indices:
    """Stands in for the index list that torch's fetcher loops over."""

    __slots__ = ("_indices", "_walk")

    def __init__(self, indices: Any, walk: Iterator[Any]) -> None:
        self._indices = indices
        self._walk = walk

    def __iter__(self) -> Iterator[Any]:
        return self._walk

    def __len__(self) -> int:
        return len(self._indices)


class FetchTimer:
    def __init__(self, is_stream: bool, auto_collation: bool) -> None:
        self._is_stream = is_stream
        self._auto_collation = auto_collation
        self._reads_by_batch = self.keeps_indices = False
        self._count_item: SampleCounter | None = None
        self._integers = _integer_types()
        self._quick_fetches = 0
        self._thorough = True
        self._words = memoryview(bytearray(layout.WORDS_BYTES)).cast("q")
        self._slot = layout.FIRST_SLOT
        self._task = self._collate_start = self._collate_time = self._slowest_sample = self._slowest_time = UNKNOWN
        self.start = 0
        self.samples = UNKNOWN
        self.stream_position = 0
        self.paths: PathFinder | None = None
        self._brief_fetches = self._gc_before = 0
        self._cpu_before: tuple[int, int, int] | None = None
        self._slowest_times = [0] * _NAMED_SAMPLES

    def inspect(self, dataset: object, iterator: object = None) -> None:
        """`iterator` is the one that fetches, where there are no workers."""
        self.keeps_indices = True
        self._reads_by_batch = not self._is_stream and _reads_by_batch(dataset)
        self.keeps_indices = self._reads_by_batch or not _only_torch_reads_indices(iterator)
        self._count_item = SampleCounter() if self._is_stream and is_batched_pipeline(dataset) else None
        if self.paths is None and not self._is_stream:
            self.paths = PathFinder(dataset)

    def timed_collate(self, collate: Callable[..., Any]) -> Callable[..., Any]:
        return hooked(collate, self._begin_collate, self._end_collate)

    def begin(self, words: memoryview, slot: int, task: int, index: Any, now: int) -> Any:
        """Start a fetch, and return what to hand to torch's fetcher in place of `index`."""
        self._words, self._slot, self._task, self.start = words, slot, task, now
        self._collate_start = self._collate_time = self._slowest_sample = self._slowest_time = sample = UNKNOWN
        self._thorough = self._quick_fetches < _THINNING or self._quick_fetches % _THINNING == 0
        self.samples = UNKNOWN if self._is_stream else count_indices(index, self._auto_collation)
        if not self._auto_collation:
            sample = self._slowest_sample = self.stream_position if self._is_stream else self.number(index)
        elif not self.keeps_indices:
            index = _Indices(index, self._timed(index) if self._thorough else self._published(index))
        self._gc_before = gc_total[0]
        is_clocked = self._brief_fetches < 4 or self._brief_fetches % _THINNING == 0
        self._cpu_before = cpu_times() if is_clocked else None
        words[slot + TASK] = task
        words[slot + SAMPLE] = sample
        words[slot + WORK] = now << PHASE_BITS | FETCHING
        return index

    def be_thorough(self) -> None:
        self._quick_fetches = self._brief_fetches = 0

    def take_over(self, task: int, start: int, samples: int, collate_start: int, gc_before: int) -> None:
        """To finish a fetch that began on the shortcut, where no sample was timed."""
        self._task, self.start, self.samples, self._gc_before = task, start, samples, gc_before
        self._slot, self._thorough, self._cpu_before = layout.FIRST_SLOT, False, None
        self._collate_start, self._slowest_sample, self._slowest_time = collate_start, UNKNOWN, UNKNOWN
        self._collate_time = UNKNOWN if collate_start == UNKNOWN else monotonic_ns() - collate_start

    def finish(self, ring: Ring, outcome: int, pass_id: int, batch: object) -> None:
        cpu, queued, other_cpu = spent_since(self._cpu_before) if self._cpu_before else (UNKNOWN, UNKNOWN, UNKNOWN)
        end = monotonic_ns()
        start, self.start = self.start, 0
        self._quick_fetches = self._quick_fetches + 1 if end - start < _QUICK_FETCH_NS else 0
        self._brief_fetches = self._brief_fetches + 1 if end - start < _BRIEF_FETCH_NS else 0
        if self._collate_start != UNKNOWN and not self._auto_collation:
            self._slowest_time = self._collate_start - start
        elif not self._thorough and not self._quick_fetches and self._words[layout.CAUGHT_SINCE] == start:
            # No sample was timed, as they are all quick but for the one at which the profiler found the fetch.
            self._slowest_sample = self._words[layout.CAUGHT_SAMPLE]
            if self._slowest_sample != UNKNOWN:
                self._slowest_time = max(self._collate_start, start) - start or end - start
        if self._is_stream and self.samples > 0:
            self.stream_position += self.samples
        size, tensors, tensor_bytes = weigh(batch) if outcome == layout.MADE_BATCH and self._thorough else UNWEIGHED
        self._words[self._slot + WORK] = end << PHASE_BITS | (layout.DRY if outcome == layout.MADE_NOTHING else 0)
        if switching.shortened_from is not None and not ring.is_workers:
            switching.restore()
        ring.write(
            WORK_SPAN.pack(
                layout.WORK_MESSAGE, WORK_SPAN.size, end, start, outcome, pass_id, self._task,
                self._collate_time, self.samples, size, self._slowest_sample, self._slowest_time,
                cpu, queued, other_cpu, gc_total[0] - self._gc_before, tensors, tensor_bytes,
            )
        )  # fmt: skip
        if self.paths and self._slowest_time > self._slowest_times[0]:
            heapq.heapreplace(self._slowest_times, self._slowest_time)
            path = self.paths.find(self._slowest_sample)
            if path:
                ring.tell("path", pass_id=pass_id, sample=self._slowest_sample, time=self._slowest_time, path=path)

    def _begin_collate(self, samples: Any) -> bool | None:
        if not self.start:
            return None
        self._collate_start = monotonic_ns()
        if self.samples == UNKNOWN and not self._reads_by_batch:
            self.samples = (
                len(samples) if self._auto_collation else self._count_item(samples) if self._count_item else 1
            )
        self._words[self._slot + SAMPLE] = UNKNOWN
        self._words[self._slot + WORK] = self.start << PHASE_BITS | COLLATING
        return True

    def _end_collate(self, token: bool, batch: object, error: object) -> object:
        self._collate_time = monotonic_ns() - self._collate_start
        return batch

    def number(self, index: Any) -> int:
        return int(index) if type(index) in self._integers and 0 <= index < 1 << 63 else UNKNOWN

    def _timed(self, indices: Iterable[Any]) -> Iterator[Any]:
        words, at = self._words, self._slot + SAMPLE
        mark = monotonic_ns()
        for position, index in enumerate(indices, self.stream_position):
            words[at] = sample = position if self._is_stream else self.number(index)
            yield index
            now = monotonic_ns()
            if now - mark > self._slowest_time:
                self._slowest_sample, self._slowest_time = sample, now - mark
            mark = now

    def _published(self, indices: Iterable[Any]) -> Iterator[Any]:
        """Reads no clock, but a fetch that hangs still names its sample."""
        words, at = self._words, self._slot + SAMPLE
        if self._is_stream:
            for words[at], index in enumerate(indices, self.stream_position):
                yield index
            return
        for index in indices:
            words[at] = index if type(index) is int and 0 <= index < 1 << 63 else self.number(index)
            yield index
