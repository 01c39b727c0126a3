"""Reads a thread's Python stack."""

from __future__ import annotations

import gc
import os
import sys
from itertools import accumulate, chain, compress, islice, repeat, takewhile
from operator import attrgetter, methodcaller, truth
from time import sleep
from types import CodeType, FunctionType
from typing import Any, Callable, Dict, Iterator, NamedTuple, Optional, Tuple

from loadertop.probe.ownership import HOOK_FILE, OWN_FILES, TORCH_DATA, is_users

_UNSHOWN = (*OWN_FILES, "<frozen importlib")
_PLUMBING = tuple(TORCH_DATA + name for name in ("dataloader.py", os.path.join("_utils", "fetch.py")))
_MOST_FRAMES = 256
_MOST_CODES = 20_000

Frame = Tuple[str, str, int, bool]  # function, file, line, whether it is the user's
Stack = Tuple[Frame, ...]
Place = Tuple[CodeType, Optional[int], Dict[str, Any]]  # code, line, globals


def _once(function: Callable[[], Any]) -> Iterator[Any]:
    return islice(iter(function, _once), 1)


def places_after(seconds: float | None, thread: int) -> list[Place]:
    """Sleep, and then list where each of a thread's frames is, innermost first.

    It is one chain of C iterators, so the thread cannot run in the middle of it. No frame outlives the chain: one
    that was held would keep its variables alive after its return. The collector is off meanwhile, because a
    collection inside `sys._current_frames()` can deadlock the interpreter.
    """
    was_collecting: list[bool] = []
    before: Any = chain(
        map(sleep, () if seconds is None else (seconds,)),
        map(was_collecting.append, _once(gc.isenabled)),
        _once(gc.disable),
    )
    steps: Any = chain(map(methodcaller("get", thread), _once(sys._current_frames)), repeat("f_back", _MOST_FRAMES - 1))
    places = map(attrgetter("f_code", "f_lineno", "f_globals"), takewhile(truth, accumulate(steps, getattr)))
    after: Any = map(next, compress(repeat(_once(gc.enable)), was_collecting))
    try:
        return list(filter(None, chain(before, places, after)))
    except BaseException:
        if any(was_collecting):
            gc.enable()
        raise


class _Code(NamedTuple):
    function: str
    file: str
    is_users: bool
    owner: type | None


class StackReader:
    def __init__(self) -> None:
        self._codes: dict[tuple[CodeType, str], _Code] = {}

    def read(self, places: list[Place]) -> tuple[Stack, bool]:
        """The frames inside the loader, outermost first, and whether they are in its sampler."""
        # A forked worker has the loop's frames beneath its own. The loop has its own beneath the outermost hook.
        ends = [at for at, place in enumerate(places) if place[0].co_name == "_worker_loop"][:1]
        ends = ends or _outermost_hook(places)
        places = places[: ends[0] if ends else len(places) * (len(places) == _MOST_FRAMES)]
        places = [place for place in reversed(places) if not place[0].co_filename.startswith(_UNSHOWN)]
        is_drawing = any(place[0].co_name == "_next_index" for place in places)
        while len(places) > 1 and places[0][0].co_filename.endswith(_PLUMBING):
            del places[0]
        codes = [self._describe(code, module) for code, _, module in places]
        stack = tuple(
            (_named_by_subclass(codes, at), codes[at].file, line or code.co_firstlineno, codes[at].is_users)
            for at, (code, line, _) in enumerate(places)
        )
        return stack, is_drawing

    def _describe(self, code: CodeType, module: dict[str, Any]) -> _Code:
        key = (code, code.co_filename)  # equal code in two files compares as equal
        if key not in self._codes:
            if len(self._codes) > _MOST_CODES:
                self._codes.clear()
            owner = _defining_class(code, module) if code.co_argcount else None
            function = f"{owner.__name__}.{code.co_name}" if owner else getattr(code, "co_qualname", code.co_name)
            file = code.co_filename if code.co_filename.startswith("<") else os.path.abspath(code.co_filename)
            self._codes[key] = _Code(function.replace(".<locals>", "")[:120], file, is_users(code, module), owner)
        return self._codes[key]


def _outermost_hook(places: list[Place]) -> list[int]:
    """Of this process's own frames: a forked one has its parent's beneath them."""
    hooks: list[int] = []
    for at, (code, _, module) in enumerate(places):
        if code.co_name == "_bootstrap" and module.get("__name__") == "multiprocessing.process":
            return hooks[-1:] or [at]
        if code.co_filename == HOOK_FILE:
            hooks.append(at)
    return hooks[-1:]


def _defining_class(code: CodeType, module: dict[str, Any]) -> type | None:
    for value in list(module.values()):
        if issubclass(type(value), type):
            method = vars(value).get(code.co_name)
            if type(method) is FunctionType and method.__code__ is code:
                return value  # type: ignore[no-any-return]
    return None


def _named_by_subclass(codes: list[_Code], at: int) -> str:
    """Transforms often share their base's `__call__`, which then calls a method of their own.

    Reading `self` would be surer, but looking at a running frame's variables changes how long they live.
    """
    code = codes[at]
    method = code.function.rpartition(".")[2]
    for inner in codes[at + 1 : at + 6] if code.owner and method in ("__call__", "forward") else ():
        if inner.function.endswith(f".{method}"):
            break
        if inner.owner and any(base is code.owner for base in inner.owner.__mro__[1:]):
            return f"{inner.owner.__name__}.{method}"
    return code.function
