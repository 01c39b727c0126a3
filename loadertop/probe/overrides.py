"""`--set` and `tune`: the only parts of the probe that change the job, and only on the user's orders."""

from __future__ import annotations

import functools
import json
import os
import sys
import threading
import weakref
from typing import Any, Callable

from loadertop.probe import leftovers, session, settings
from loadertop.probe.inject import ORDERS_VARIABLE
from loadertop.probe.signals import reraise_if_from_handler

_orders: dict[str, Any] = json.loads(os.environ.get(ORDERS_VARIABLE) or "{}")
_originals: dict[int, str] = {}  # by the loader's address: what the script had asked for


def has_settings() -> bool:
    return bool(_orders.get("settings"))


def original_settings(loader: object) -> str | None:
    return _originals.get(id(loader))


def apply(loader: Any, name: str) -> None:
    """Call just before an iterator is made. By then the loader has its name, and frameworks have rebuilt it."""
    meant = _orders["loader"]
    is_meant = meant == name if _orders["is_whole_name"] else meant.casefold() in name.casefold()
    if id(loader) in _originals or _is_inside_a_dataset() or not is_meant:
        return
    wanted = {key: value for key, value in _orders["settings"].items() if _is_allowed(loader, name, key, value)}
    before = {key: getattr(loader, key) for key in wanted}
    settings.change(loader, wanted)
    _originals[id(loader)] = _spelled(before)
    weakref.finalize(loader, _originals.pop, id(loader), None).atexit = False
    if wanted != before:
        session.note(f"--set gave {name} {_spelled(wanted)}, in place of {_spelled(before)}.")


def _is_inside_a_dataset() -> bool:
    channel = session.current.used_channel() if session.current else None
    torch_data = sys.modules.get("torch.utils.data")
    in_worker = session.is_worker() or bool(torch_data and torch_data.get_worker_info())
    return in_worker or bool(channel and channel.muted)


def _breaks_resuming(loader: Any) -> bool:
    return settings.resumed_workers(loader) not in (None, _orders["settings"].get("num_workers"))


def _may_change_workers(loader: Any) -> bool:
    if _breaks_resuming(loader):
        return False
    return bool(_orders["force"]) or not settings.is_stream(loader)


def _is_allowed(loader: Any, name: str, key: str, value: object) -> bool:
    workers = loader.num_workers
    if _may_change_workers(loader):
        workers = _orders["settings"].get("num_workers", workers)
    if not hasattr(loader, key):
        reason = "this version of torch has no such setting"
    elif key == "num_workers" and value != workers and _breaks_resuming(loader):
        reason = "it resumes from a state that was saved with another number of workers"
    elif key == "num_workers" and value != workers:
        reason = "other workers can duplicate or drop an IterableDataset's data. Add --force if it splits itself"
    elif key in ("prefetch_factor", "persistent_workers") and value and not workers:
        reason = "it has no workers"
    else:
        return True
    session.note(f"--set left {key} of {name} as it was: {reason}.")
    return False


def _spelled(values: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items())


def prepare_trial() -> None:
    if _orders.get("scratch"):
        leftovers.keep_sockets_in(_orders["scratch"])


def _is_trial_over() -> bool:
    try:
        os.kill(_orders["owner"], 0)
    except OSError as fault:
        reraise_if_from_handler(fault)
        return True
    return os.access(_orders["stop_file"], os.F_OK)


def stoppable(next_batch: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A trial ends as the job asks for a batch. A signal could come in the middle of writing a checkpoint."""
    if not _orders.get("stop_file"):
        return next_batch

    @functools.wraps(next_batch)
    def stop_or_next(iterator: Any) -> Any:
        # On a prefetch thread it would end that thread alone, and leave the loop waiting for ever.
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and _is_trial_over() and not _is_inside_a_dataset():
            raise SystemExit(0)
        return next_batch(iterator)

    return stop_or_next
