"""`--watch`: times every instance of a class and of its subclasses, as `watch` would."""

from __future__ import annotations

import functools
import sys
import weakref
from typing import Any, Callable

from loadertop.probe import crews, overrides, session, watchlist
from loadertop.probe.guard import hooked
from loadertop.probe.identity import origin_here
from loadertop.probe.passes import Pass, free_channel
from loadertop.probe.patching import as_function, hook_subclasses, is_changeable, put_hook, resolved
from loadertop.probe.sources import Opening, open_pass
from loadertop.probe.wrappers import WatchedIterator

# Instances that take no weak reference cannot be forgotten when they go.
_MOST_INSTANCES = 1024

_hooks: weakref.WeakSet[Callable[..., Any]] = weakref.WeakSet()
_names: dict[tuple[str, str], set[str]] = {}  # not by class, which a decorator may make anew
_instances: dict[int, _Instance] = {}  # by address, so that an instance pickles and copies as it did


class _Instance:
    def __init__(self, source: object) -> None:
        self.origin = origin_here(source)
        self.is_built = True
        self.latest: Callable[[], Pass | None] = lambda: None
        self.own_pass: WatchedIterator | None = None  # if it is its own iterator

    def is_busy(self) -> bool:
        """What it asks of itself, in its constructor or in a call, is no request of the loop's."""
        latest = self.latest()
        return not self.is_built or (latest is not None and latest.channel is not None)

    def open_own_pass(self) -> WatchedIterator | None:
        current = self.own_pass._watch_pass if self.own_pass is not None else None
        return self.own_pass if current and current.is_open and current.session is session.current else None


def watch_class(kind: type, name: str) -> None:
    if not is_changeable(kind):
        watchlist.mark(name, watchlist.SEALED)
        return
    _hook_class(name, kind)
    hook_subclasses(kind, functools.partial(_hook_class, name))


def _hook_class(name: str, kind: type) -> None:
    _names.setdefault((kind.__module__, kind.__name__), set()).add(name)
    torch_class = getattr(sys.modules.get("torch.utils.data.dataloader"), "DataLoader", None)
    if torch_class and resolved(kind, "__iter__") is resolved(torch_class, "__iter__"):
        watchlist.mark(name, watchlist.ITERATED)  # a DataLoader is timed anyway
    elif resolved(kind, "__iter__") is None and resolved(kind, "__next__") is None:
        watchlist.mark(name, watchlist.NOT_ITERABLE)
    else:
        if "__init__" in vars(kind):  # one put there would keep `dataclass` from adding its own
            _hook(kind, "__init__", _before_construction, _after_construction)
        _hook(kind, "__iter__", _before_iter, _after_iter)
        _hook(kind, "__next__", _before_next, _after_next)
        watchlist.mark(name, watchlist.HOOKED)


def _hook(kind: type, name: str, before: Callable[[Any], Any], after: Callable[[Any, Any, Any], Any]) -> None:
    method = resolved(kind, name)
    if method is None or method in _hooks:
        return

    def if_outermost(source: object, /, *args: object, **kwargs: object) -> Any:
        """A subclass's method that calls this one, at once or from a thread, has the hook that counts."""
        outermost = getattr(type(source), name)
        return before(source) if session.current and (outermost is hook or outermost not in _hooks) else None

    hook = hooked(as_function(kind, name), if_outermost, after)
    if name == "__next__":
        hook = overrides.stoppable(hook)
    _hooks.add(hook)
    put_hook(kind, name, hook)


def _instance(source: object) -> _Instance:
    address = id(source)
    if address not in _instances:
        if len(_instances) >= _MOST_INSTANCES:
            _instances.pop(next(iter(_instances)), None)
        _instances[address] = _Instance(source)
        if type(source).__weakrefoffset__:
            weakref.finalize(source, _instances.pop, address, None).atexit = False
    return _instances[address]


def _before_construction(source: object) -> tuple[_Instance, crews.Crew | None]:
    _instances.pop(id(source), None)
    instance, crew = _instance(source), crews.crew_of(source)
    instance.is_built = False
    if crew:
        crew.hire()
    return instance, crew


def _after_construction(token: tuple[_Instance, crews.Crew | None], result: object, error: object) -> object:
    instance, crew = token
    instance.is_built = True
    if crew:
        crew.stop_hiring()
    return result


def _open(source: object, instance: _Instance) -> Opening | None:
    instance.own_pass = None  # which ends it
    opening = open_pass(source, source, instance.origin)
    if opening:
        instance.latest = weakref.ref(opening.current)
        _mark_iterated(source)
    return opening


def _is_wrapped_already(source: object) -> bool:
    """Whether the call in progress is that of `watch(source)`."""
    owner = session.current
    channel = owner.used_channel() if owner else None
    if owner is None or channel is None or not channel.depth:
        return False
    loaders = [each for variants in owner.loaders.values() for known in variants.values() for each in known]
    return any(each.dataset() is source and each.source() is not source and each.open_passes for each in loaders)


def _may_open(source: object, instance: _Instance) -> bool:
    if _is_wrapped_already(source):
        _mark_iterated(source)
        return False
    return not instance.is_busy() and free_channel() is not None


def _mark_iterated(source: object) -> None:
    for kind in type(source).__mro__:
        for name in _names.get((kind.__module__, kind.__name__), ()):
            watchlist.mark(name, watchlist.ITERATED)


def _only_returns_itself(source: object) -> bool:
    """Such an `__iter__` rewinds nothing, and `islice` or a second `for` goes on with the same pass."""
    method = type(source).__iter__  # type: ignore[attr-defined]
    while hasattr(method, "__wrapped__"):
        method = method.__wrapped__
    return not hasattr(method, "__code__") or not method.__code__.co_names


def _before_iter(source: object) -> tuple[object, _Instance, Opening] | None:
    instance = _instance(source)
    if not _may_open(source, instance) or (instance.open_own_pass() is not None and _only_returns_itself(source)):
        return None
    opening = _open(source, instance)
    return (source, instance, opening) if opening else None


def _after_iter(token: tuple[object, _Instance, Opening], iterator: Any, error: BaseException | None) -> Any:
    source, instance, opening = token
    if iterator is not source:
        return opening.finish(iterator)
    instance.own_pass = opening.finish(None)
    return source


def _before_next(source: object) -> WatchedIterator | None:
    instance = _instance(source)
    timed = instance.open_own_pass()
    if timed is None:
        latest = instance.latest()
        feeds_another = latest is not None and latest.is_open and latest.session is session.current
        opening = _open(source, instance) if not feeds_another and _may_open(source, instance) else None
        if opening is None:
            return None
        timed = instance.own_pass = opening.finish(None)
    return timed._watch_request()


def _after_next(timed: WatchedIterator, batch: object, error: BaseException | None) -> object:
    return timed._watch_delivery(batch, error)
