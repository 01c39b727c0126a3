"""A Hugging Face dataset that the job iterates itself, with no DataLoader, is a loader."""

from __future__ import annotations

import dis
import functools
import sys
import weakref
from itertools import takewhile
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from loadertop.probe import overrides, session
from loadertop.probe.batches import fields_of
from loadertop.probe.guard import hooked
from loadertop.probe.identity import Origin, origin_here
from loadertop.probe.ownership import OWN_FILES, is_users
from loadertop.probe.passes import free_channel
from loadertop.probe.patching import hook_method
from loadertop.probe.roles import role_here
from loadertop.probe.signals import reraise_if_from_handler
from loadertop.probe.sources import open_pass
from loadertop.probe.wrappers import WatchedIterator

_PROGRESS_BARS = ("tqdm", "rich", "fastprogress")
_walks: dict[tuple[int, CodeType, int], _Walk] = {}  # by the dataset's address and the place that indexes it


class _Reading(NamedTuple):
    dataset: Any
    origin: Origin
    batch_size: int | None
    drops_last: bool


def instrument(module: ModuleType) -> None:
    kind = module.Dataset if module.__name__.endswith("arrow_dataset") else module.IterableDataset
    hook_method(kind, "__iter__", _before_iter, _after_iter)
    hook_method(kind, "iter", _before_iter, _after_iter)
    if hasattr(kind, "num_rows"):
        hook_method(kind, "__getitem__", _before_indexing, WatchedIterator._watch_delivery)


def _is_a_loop() -> bool:
    """Not inside another loader, nor `map`, `filter` and their like, nor a library that only looks the rows over."""
    is_users_call = None
    frame: Any = sys._getframe(1)
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package == "datasets":
            return False
        is_passing_on = package in _PROGRESS_BARS or frame.f_code.co_filename.startswith(OWN_FILES)
        if is_users_call is None and not is_passing_on:
            is_users_call = is_users(frame.f_code, frame.f_globals)
        frame = frame.f_back
    channel = free_channel() if is_users_call or role_here() else None
    return channel is not None and not channel.depth


def _before_iter(dataset: Any, batch_size: Any = None, drop_last_batch: Any = False, *args: Any, **kwargs: Any) -> Any:
    return _Reading(dataset, origin_here(), batch_size, bool(drop_last_batch)) if _is_a_loop() else None


def _after_iter(reading: _Reading, iterator: Any, error: BaseException | None) -> Any:
    return _Rows(iterator, reading)


def _rows_in(batch: Any) -> int:
    columns = fields_of(batch)
    return len(batch if columns is None else columns[0])


class _Rows:
    """Begins its pass at the first `next()`, since the job may yet hand it to `watch` or to a dataset."""

    def __init__(self, iterator: Any, reading: _Reading) -> None:
        self.__wrapped__ = iterator
        self._reading: _Reading | None = reading
        self._timed: WatchedIterator | None = None

    def __iter__(self) -> _Rows:
        return self

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("__wrapped__"), name)

    def _request(self) -> WatchedIterator | None:
        if self._reading:
            reading, self._reading = self._reading, None
            self._timed = _begin(reading) if _is_a_loop() else None
        return None if self._timed is None else self._timed._watch_request()

    __next__ = overrides.stoppable(
        hooked(lambda self: next(self.__wrapped__), _request, WatchedIterator._watch_delivery)
    )


def _begin(reading: _Reading) -> WatchedIterator | None:
    dataset, size = reading.dataset, reading.batch_size
    rows = batches = getattr(dataset, "num_rows", None)
    if rows is not None and size is not None:
        batches = (rows + (0 if reading.drops_last else size - 1)) // size if type(size) is int and size > 0 else None
    samples = (lambda row: 1) if size is None else _rows_in
    opening = open_pass(dataset, dataset, reading.origin, samples=samples, length=rows, epoch_length=batches)
    return opening.finish(None) if opening else None


class _Walk:
    """A pass made of `dataset[...]`, which has neither a beginning nor an end of its own."""

    def __init__(self, timed: WatchedIterator) -> None:
        self.timed = timed
        self.rows = 0
        self.is_in_order = True

    def is_over(self, first: int | None, length: int) -> bool:
        is_stale = self.timed._watch_pass.session is not session.current
        return is_stale or self.rows >= length or (self.is_in_order and first == 0 and self.rows > 0)


@functools.lru_cache(maxsize=256)
def _is_in_a_loop(code: CodeType, offset: int) -> bool:
    """A look at `dataset[0]` is no loader."""
    steps = list(dis.get_instructions(code))
    if sys.version_info >= (3, 12):  # exception handlers come last, and jump back without looping
        steps = list(takewhile(lambda step: step.offset <= offset or step.opname != "PUSH_EXC_INFO", steps))
    jumps = [step for step in steps if step.opcode in dis.hasjrel or step.opcode in dis.hasjabs]
    return any(jump.argval <= offset < jump.offset for jump in jumps)


def _before_indexing(dataset: Any, key: Any = "") -> WatchedIterator | None:
    channel = session.current.used_channel() if session.current else None
    if session.current is None or (channel and channel.depth) or isinstance(key, str):
        return None
    caller = sys._getframe(2)
    place = (id(dataset), caller.f_code, caller.f_lasti)
    walk = _walks.get(place)
    if walk is None and not (is_users(caller.f_code, caller.f_globals) and _is_in_a_loop(*place[1:]) and _is_a_loop()):
        return None
    try:
        is_row = not isinstance(key, slice) and (not hasattr(key, "__len__") or getattr(key, "ndim", 1) == 0)
        asked = [key] if is_row else range(dataset.num_rows)[key] if isinstance(key, slice) else key
        count, first = len(asked), asked[0] if type(asked) in (list, range) and asked else None
    except (TypeError, ValueError) as fault:  # the dataset will say what is wrong with it
        reraise_if_from_handler(fault)
        return None
    first = first if type(first) is int else None
    if walk is None:
        weakref.finalize(dataset, _walks.pop, place, None).atexit = False
    if walk is None or walk.is_over(first, dataset.num_rows):
        walk = None  # the pass before must end first
        _walks.pop(place, None)
        samples = (lambda row: 1) if is_row else _rows_in
        opening = open_pass(dataset, dataset, origin_here(), samples=samples, length=dataset.num_rows)
        if opening is None:
            return None
        walk = _walks[place] = _Walk(opening.finish(None))
    walk.is_in_order = walk.is_in_order and first == walk.rows
    walk.rows += count
    return walk.timed._watch_request()
