"""Puts the hooks on torch's DataLoader and its iterators. The job keeps its own objects."""

from __future__ import annotations

import inspect
import threading
from time import monotonic_ns
from types import ModuleType
from typing import Any

from loadertop.probe import guard, layout, overrides, session, settings, worker
from loadertop.probe.identity import default_name, find_loader
from loadertop.probe.iterators import Follower, InlineFollower, StatefulFollower, WorkerFollower
from loadertop.probe.origins import give_name, given_name, note_constructions, origin_of, unwrapped
from loadertop.probe.passes import Pass, free_channel
from loadertop.probe.patching import hook_method, hook_subclasses
from loadertop.probe.shortcut import Shortcut
from loadertop.probe.signals import reraise_if_from_handler
from loadertop.probe.wrappers import wrap_iterator

_FOLLOWER = "_loadertop"
# With workers, the training process gets a profiler only once its sampler has been this slow.
_SLOW_DRAW_NS = 2_000_000

_loader_class: type | None = None


def instrument(module: ModuleType) -> None:
    global _loader_class
    if _loader_class is module.DataLoader:
        return
    _loader_class = module.DataLoader
    note_constructions(module.DataLoader)
    hook_subclasses(module.DataLoader, _hook_endless_loader)
    overrides.prepare_trial()
    if overrides.has_settings():
        _hook_loader_class(module.DataLoader)
        hook_subclasses(module.DataLoader, _hook_loader_class)
    try:
        base = module._BaseDataLoaderIter
        for name in ("__next__", "_reset"):
            getattr(base, name)
    except AttributeError as fault:
        guard.fallback_reason = str(fault)
        _wrap_iteration(module.DataLoader)
        return
    hook_method(base, "__next__", _before_next, _after_next)
    base.__next__ = overrides.stoppable(base.__next__)
    hook_method(base, "_next_index", _before_draw, _after_draw)
    # Not the base's own `__init__`: its warnings name their caller, which must stay torch.
    hook_subclasses(base, _hook_subclass)
    try:
        worker.instrument(module._utils.worker)
    except (AttributeError, ValueError) as fault:
        guard.fallback_reason = str(fault)


def adopt(module: ModuleType, source: object, name: str | None) -> bool:
    """Whether the hooks already time `source`. If so, a DataLoader takes the name."""
    source = unwrapped(source)
    if issubclass(type(source), module.DataLoader):
        origin_of(source)
        if name is not None:
            give_name(source, name)
        return True
    return _FOLLOWER in getattr(source, "__dict__", ())


def _hook_endless_loader(subclass: type) -> None:
    """Only a class that makes an iterator outside `__iter__`. Any other is left exactly as the job wrote it."""
    codes = [each.__code__ for name, each in vars(subclass).items() if name != "__iter__" and inspect.isfunction(each)]
    keeps_one = any(name in code.co_names for code in codes for name in ("__iter__", "_get_iterator"))
    if keeps_one and inspect.isgeneratorfunction(vars(subclass).get("__iter__")):
        hook_method(subclass, "__iter__", _before_lap)


def _before_lap(loader: object) -> None:
    """timm and ultralytics keep one iterator for ever, and take an epoch's batches from it in each `__iter__`."""
    for name, value in vars(loader).items():
        if name != "_iterator" and type(value).__name__.endswith("DataLoaderIter"):
            follower, channel = vars(value).get(_FOLLOWER), free_channel()
            if follower and channel and follower.current.session is session.current:
                channel.ring.announce("lap", number=follower.current.number)


def _hook_subclass(subclass: type) -> None:
    hook_method(subclass, "__init__", _before_iter, _after_iter)
    hook_method(subclass, "_reset", _before_reset, _after_iter)
    hook_method(subclass, "_get_data", _before_receive, _after_receive)
    hook_method(subclass, "_shutdown_workers", _before_shutdown, _after_shutdown)


def _hook_loader_class(loader_class: type) -> None:
    for name in ("__iter__", "_get_iterator"):  # endless loaders call the second themselves
        hook_method(loader_class, name, _override)


def _override(loader: Any, *args: object, **kwargs: object) -> None:
    overrides.apply(loader, given_name(loader) or default_name(loader.dataset, origin_of(loader)))


def _wrap_iteration(loader_class: type) -> None:
    """With no iterator class to hook, wrap each iterator as `watch` does."""

    def after(current: Pass, iterator: Any, error: BaseException | None) -> Any:
        current.leave(layout.ITER)
        return wrap_iterator(iterator, current, times_fetches=False)

    hook_method(loader_class, "__iter__", _begin_pass, after)


def _begin_pass(loader: Any) -> Pass | None:
    start = monotonic_ns()
    owner, channel = session.current, free_channel()
    if owner is None or channel is None:
        return None
    try:
        described = settings.describe(loader)
        lengths = settings.dataset_length(loader), settings.epoch_length(loader)
    except Exception as fault:
        # A subclass's attributes may raise anything, which says nothing about torch.
        reraise_if_from_handler(fault)
        described, lengths = {"num_workers": int(loader.num_workers)}, (None, None)
    if (original := overrides.original_settings(loader)) is not None:
        described["before_set"] = original
    name = given_name(loader)
    found = find_loader(owner, channel, loader, loader.dataset, lengths[0], origin_of(loader), name, described)
    current = Pass(owner, channel, found, lengths[1], mutes=True)
    guard.report_fallback()
    return current if current.enter(start) else None


def _before_iter(iterator: Any, loader: Any = None, *args: object, **kwargs: object) -> Any:
    if _loader_class is None or not isinstance(loader, _loader_class):
        return None
    current = _begin_pass(loader)
    if current is None:
        return None
    kind: type[Follower] = InlineFollower
    if getattr(loader, "num_workers", 0):
        kind = StatefulFollower if hasattr(iterator, "_update_worker_snapshot") else WorkerFollower
    follower = vars(iterator)[_FOLLOWER] = kind(current)
    return follower, iterator


def _before_reset(iterator: Any, loader: Any = None, *args: object, **kwargs: object) -> Any:
    follower = vars(iterator).get(_FOLLOWER)
    if follower is None or follower.current.session is not session.current:
        return _before_iter(iterator, loader)
    current = _begin_pass(loader)
    if current is None:
        return None
    follower.restart(current)
    return follower, iterator


def _after_iter(token: tuple[Follower, Any], result: object, error: BaseException | None) -> object:
    follower, iterator = token
    try:
        if error is None and guard.fallback_reason is None:
            follower.started(iterator)
    finally:
        follower.current.leave(layout.ITER)
    return result


def _before_next(iterator: Any) -> Any:
    start = monotonic_ns()
    follower = iterator.__dict__.get(_FOLLOWER)
    shortcut = follower and follower.shortcut
    if shortcut and shortcut.turns and shortcut.enter(start):
        return follower, iterator
    if follower is None or not follower.current.enter(start):
        if follower is None and session.current and free_channel():
            session.current.note("A pass that began before the recording is left out.")
        return None
    return follower, iterator


def _after_next(token: tuple[Follower, Any], batch: object, error: BaseException | None) -> object:
    shortcut = token[0].shortcut
    if not (shortcut and shortcut.is_inside and shortcut.leave(error is None)):
        token[0].finish(token[1], batch, error)
    return batch


def _before_draw(iterator: Any) -> Any:
    follower = iterator.__dict__.get(_FOLLOWER)
    if follower is None or follower.current.channel is None or guard.fallback_reason:
        return None
    shortcut = follower.shortcut
    return shortcut if shortcut and shortcut.is_inside else (follower, iterator, monotonic_ns())


def _after_draw(token: tuple[Follower, Any, int] | Shortcut, index: object, error: BaseException | None) -> object:
    if isinstance(token, Shortcut):
        return index if error is not None else token.drew(index)
    follower, iterator, start = token
    now = monotonic_ns()
    current = follower.current
    current.sampler += now - start
    if now - start > _SLOW_DRAW_NS and current.channel:
        current.session.profile(current.channel)
    return index if error is not None else follower.drew(iterator, index, now)


def _before_receive(iterator: Any) -> Any:
    token = _before_draw(iterator)
    if token:
        token[0].awaiting(iterator, token[2])
    return token


def _after_receive(token: tuple[WorkerFollower, Any, int], message: object, error: BaseException | None) -> object:
    if error is None:
        token[0].received(token[1], message, token[2])
    return message


def _before_shutdown(iterator: Any) -> Any:
    start = monotonic_ns()
    follower = vars(iterator).get(_FOLLOWER)
    if not isinstance(follower, WorkerFollower) or getattr(iterator, "_shutdown", True):
        return None
    if follower.current.session is not session.current:
        return None
    is_loop = follower.current.session.used_channel() or threading.get_ident() == threading.main_thread().ident
    inside_next = follower.current.channel is not None
    if is_loop and (inside_next or follower.current.enter(start)):
        follower.dismissing_workers()
        return follower, start, inside_next
    # The garbage collector's doing: inside another loader's call, or on a thread that the job need not wait for.
    follower.workers_ended()
    return None


def _after_shutdown(token: tuple[WorkerFollower, int, bool], result: object, error: BaseException | None) -> object:
    follower, start, inside_next = token
    follower.current.shutdown += monotonic_ns() - start
    if not inside_next:
        # An old iterator often goes only once its successor is built, and that is no further use of it.
        last_call = follower.current.loader.last_call
        follower.current.leave(layout.SHUTDOWN)
        follower.current.loader.last_call = last_call
    follower.workers_ended()
    return result
