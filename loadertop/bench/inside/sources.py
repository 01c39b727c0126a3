"""Turns what a factory made into batches under the wanted settings, and says which of them really hold."""

from __future__ import annotations

import collections
import importlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from loadertop.bench.inside.channel import Unfit, tell
from loadertop.probe.batches import SampleCounter
from loadertop.probe.layout import UNKNOWN
from loadertop.probe.settings import TORCH_PREFETCH_FACTOR, change
from loadertop.probe.watching import watch

DEFAULT_BATCH_SIZE = 32
SETTINGS = ("num_workers", "prefetch_factor", "batch_size")
_inherited_iterators: list[object] = []


class Made(NamedTuple):
    product: Any
    taken: dict[str, Any]  # the settings that the factory has parameters for


class Source:
    def __init__(self, batches: Any, settings: dict[str, Any]) -> None:
        self.batches = batches
        self.settings = {name: settings.get(name) for name in SETTINGS}
        self.workers: int = settings.get("num_workers") or 0
        if not self.workers:
            self.settings["prefetch_factor"] = None
        self.in_flight: int = self.workers * (self.settings["prefetch_factor"] or TORCH_PREFETCH_FACTOR)
        self.is_stream = False
        self._by_shape = SampleCounter()
        self.unpack: Callable[[Any], tuple[Any, int | None]] = lambda batch: (batch, self.count_by_shape(batch))

    def count_by_shape(self, batch: Any) -> int | None:
        count = 1 if isinstance(batch, (int, float)) else self._by_shape(batch)
        return None if count == UNKNOWN else count


def is_torch(product: object, class_name: str) -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and isinstance(product, getattr(data, class_name))


def is_indexed(product: object) -> bool:
    kind = type(product)
    return hasattr(kind, "__getitem__") and hasattr(kind, "__len__") and not is_torch(product, "IterableDataset")


def bare_dataset(product: Any) -> Any:
    return product.dataset if is_torch(product, "DataLoader") else product


def open_source(made: Made, wanted: dict[str, int], name: str) -> Source:
    product = made.product
    if _is_dataset(product):
        tell("importing", "importing torch")
        data = importlib.import_module("torch.utils.data")
        # A dataset that is given the batch size makes the batches itself.
        size = None if "batch_size" in made.taken else DEFAULT_BATCH_SIZE
        product = watch(data.DataLoader(product, batch_size=size), name)  # which only names it, for a recording
    if not hasattr(type(product), "__iter__"):
        raise Unfit(f"the factory returned a {type(product).__name__}, not a loader, a dataset or an iterable")
    if not is_torch(product, "DataLoader"):
        source, applies = Source(watch(product, name), made.taken), set(made.taken)
    elif type(product).__iter__ is not sys.modules["torch.utils.data"].DataLoader.__iter__:
        # It may iterate another loader, or have started its workers, so only its factory can set it up.
        source = Source(product, {setting: getattr(product, setting, None) for setting in SETTINGS})
        applies = set(made.taken)
    else:
        applies = {*made.taken, *_configure(product, wanted)}
        source = _counted(product, made.taken)
    tell("settings", {"values": source.settings, "applies": sorted(applies)})
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if source.workers > cores:
        tell("note", f"more workers than the {cores} usable cores" if cores > 1 else "the workers share one core")
    return source


def _is_dataset(product: object) -> bool:
    """A list or a generator is a series of batches."""
    kind = type(product)
    return is_torch(product, "Dataset") or (
        is_indexed(product) and (hasattr(kind, "__getitems__") or not hasattr(kind, "__iter__"))
    )


def _configure(loader: Any, wanted: dict[str, int]) -> list[str]:
    """Returns the settings that can be changed."""
    applies = ["num_workers", "prefetch_factor"]
    fields = vars(loader)
    # Dropping it would stop the persistent workers of the process that this one was forked from.
    _inherited_iterators.append(fields.get("_iterator"))
    fields["_iterator"] = None
    change(loader, {name: wanted[name] for name in applies if name in wanted})
    if loader.batch_size is not None:
        applies.append("batch_size")
        if wanted.get("batch_size", loader.batch_size) != loader.batch_size:
            size = fields["batch_size"] = wanted["batch_size"]
            fields["batch_sampler"] = type(loader.batch_sampler)(loader.sampler, size, loader.drop_last)
    return applies


def _counted(loader: Any, taken: dict[str, Any]) -> Source:
    """Counts what goes into each batch, since a `collate_fn` can give it any shape."""
    size = taken.get("batch_size") if loader.batch_size is None else loader.batch_size
    source = Source(loader, {**{name: getattr(loader, name) for name in SETTINGS}, "batch_size": size})
    source.is_stream = is_torch(loader.dataset, "IterableDataset")
    if not source.is_stream:
        field = "sampler" if loader.batch_sampler is None else "batch_sampler"
        sampler = vars(loader)[field] = _CountingSampler(getattr(loader, field))
        source.unpack = lambda batch: (batch, sampler.sizes.popleft() or source.count_by_shape(batch))
    elif loader.batch_size is not None:
        loader.collate_fn = _CountingCollate(loader.collate_fn)
        source.unpack = tuple
    return source


class _CountingSampler:
    def __init__(self, sampler: Any) -> None:
        self._sampler = sampler
        self.sizes: collections.deque[int | None] = collections.deque()

    def __len__(self) -> int:
        return len(self._sampler)

    def __iter__(self) -> Iterator[Any]:
        for indices in self._sampler:
            is_many = isinstance(indices, (list, range)) or getattr(indices, "ndim", 0) == 1
            self.sizes.append(len(indices) if is_many else None)
            yield indices


class _CountingCollate:
    def __init__(self, collate: Callable[[Any], Any]) -> None:
        self._collate = collate

    def __call__(self, samples: list[Any]) -> tuple[Any, int]:
        count = len(samples)
        return self._collate(samples), count
