"""Reads and changes a DataLoader's settings without running the user's sampler code, which may draw random numbers."""

from __future__ import annotations

import functools
import multiprocessing
import sys
from typing import Any

from loadertop.probe.signals import reraise_if_from_handler

# Their samplers draw nothing in `__len__`.
_KNOWN_SAMPLERS = ("torch.utils.data", "torchdata.stateful_dataloader", "accelerate.data_loader")
_PLAIN = ("batch_size", "num_workers", "prefetch_factor", "persistent_workers", "in_order", "pin_memory", "drop_last")
TORCH_PREFETCH_FACTOR = 2


def describe(loader: Any) -> dict[str, object]:
    settings: dict[str, object] = {}
    for name in _PLAIN:
        if hasattr(loader, name):
            value = getattr(loader, name)
            settings[name] = value if value is None or type(value) is bool else int(value)
    settings["timeout"] = float(loader.timeout)
    settings["dataset_kind"] = "iterable" if is_stream(loader) else "map"
    if not is_stream(loader):
        settings.update(_sampling(loader))
    settings["collate_fn"] = _name(loader.collate_fn)
    settings["worker_init_fn"] = _name(loader.worker_init_fn)
    if loader.num_workers:
        context = loader.multiprocessing_context or multiprocessing
        # Asking for the default without `allow_none` would fix it, and break a later `set_start_method`.
        method = context.get_start_method(allow_none=True)
        settings["start_method"] = method or multiprocessing.get_all_start_methods()[0]
    return settings


def _sampling(loader: Any) -> dict[str, object]:
    if loader.batch_sampler is None or loader.batch_size is not None:
        return {"sampler": _name(loader.sampler)}
    batches = loader.batch_sampler
    while type(batches).__module__ == "accelerate.data_loader" and hasattr(batches, "batch_sampler"):
        batches = batches.batch_sampler
    is_plain = type(batches).__name__ == "BatchSampler" and type(batches).__module__.startswith(_KNOWN_SAMPLERS)
    if not is_plain:
        return {"batch_sampler": _name(batches)}
    # Accelerate rebuilds a loader around its batch sampler, which is then the one to know the settings.
    return {"sampler": _name(batches.sampler), "batch_size": batches.batch_size, "drop_last": batches.drop_last}


def change(loader: Any, wanted: dict[str, Any]) -> None:
    """Also sets what torch's constructor would have, with that number of workers."""
    fields = vars(loader)  # past `__setattr__`, which refuses most changes once a loader is built
    fields.update(wanted)
    if not loader.num_workers:
        fields.update(prefetch_factor=None, persistent_workers=False, timeout=0)
    elif loader.prefetch_factor is None:
        fields["prefetch_factor"] = TORCH_PREFETCH_FACTOR


def resumed_workers(loader: Any) -> int | None:
    """How many workers made the state that a StatefulDataLoader is about to resume from."""
    state = vars(loader).get("next_iter_state")
    return len(state.get("_snapshot", {}).get("_worker_snapshots", ())) if isinstance(state, dict) else None


def is_stream(loader: Any) -> bool:
    return isinstance(loader.dataset, sys.modules["torch.utils.data.dataset"].IterableDataset)


def dataset_length(loader: Any) -> int | None:
    """A stream's `__len__` may read all of it, so it is left alone."""
    return None if is_stream(loader) else _length(loader.dataset)


def epoch_length(loader: Any) -> int | None:
    sampler = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    if resumed_workers(loader) is not None:
        return None  # only the rest of an epoch is to come
    inner = sampler
    while type(inner).__module__.startswith(_KNOWN_SAMPLERS):
        wrapped = getattr(inner, "batch_sampler", getattr(inner, "sampler", None))
        if wrapped is None:
            break
        inner = wrapped
    is_plain = type(inner).__module__.startswith(_KNOWN_SAMPLERS) or type(inner) in (list, tuple, range)
    return _length(sampler) if is_plain else None


def _length(sized: Any) -> int | None:
    try:
        return len(sized)
    except Exception as fault:  # a user's `__len__` may raise anything
        reraise_if_from_handler(fault)
        return None


def _name(value: object) -> str | None:
    if isinstance(value, functools.partial):
        return _name(value.func)
    if value is None:
        return None
    return str(getattr(value, "__name__", type(value).__name__))[:80]
