"""Ways to put a hook where the job will meet it."""

from __future__ import annotations

import functools
import operator
import sys
from types import FunctionType, ModuleType
from typing import Any, Callable

from loadertop.probe import guard
from loadertop.probe.ownership import HOOK_FILE

_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9


class _Detachable:
    """A hook that pickles as the method that it replaced.

    dill and cloudpickle take a script's own classes apart, and could not pickle the probe's state.
    """

    def __init__(self, hook: Any, original: object) -> None:
        self.hook, self._original = hook, original

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self.hook.__get__(instance, owner)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ((self._original,), 0)


def put_hook(owner: type, name: str, hook: Any) -> None:
    if owner.__module__ in ("__main__", "__mp_main__") or "<locals>" in owner.__qualname__:
        original = next(vars(base)[name] for base in owner.__mro__ if name in vars(base))
        # `object`'s own does not pickle, and does as little as `dict` with the same arguments.
        hook = _Detachable(hook, dict if original is vars(object)["__init_subclass__"] else original)
    setattr(owner, name, hook)


def hook_method(owner: type, name: str, before: guard.Before, *after: guard.After) -> None:
    """Hook a method that `owner` itself defines, if it does."""
    if name in vars(owner):
        put_hook(owner, name, guard.hooked(resolved(owner, name), before, *after))


def is_changeable(kind: type) -> bool:
    return bool(kind.__flags__ & _HEAP_TYPE) and not kind.__flags__ & _IMMUTABLE_TYPE


def hook_resolved(owner: type, name: str, before: guard.Before, *after: guard.After) -> None:
    """Hook a method on `owner`, be it its own or inherited, and leave its bases alone."""
    method = resolved(owner, name)
    if method is not None:
        put_hook(owner, name, guard.hooked(as_function(owner, name), before, *after))


def resolved(owner: type, name: str) -> Any:
    found = next((vars(base)[name] for base in owner.__mro__ if name in vars(base)), None)
    return found.hook if type(found) is _Detachable else found


def as_function(owner: type, name: str) -> Callable[..., Any]:
    """What `owner` does for a method today, as a function that can go on doing it from inside a hook."""
    own = resolved(owner, name) if name in vars(owner) else None
    if type(own) is FunctionType:
        return own
    inherited = resolved(owner, name)

    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        # `dataclass(slots=True)` copies a class's methods into another class.
        if own is None and owner in type(self).__mro__:
            return getattr(super(owner, self), name)(*args, **kwargs)
        return inherited.__get__(self, type(self))(*args, **kwargs)

    method.__code__ = method.__code__.replace(co_filename=HOOK_FILE)
    return functools.wraps(inherited, updated=())(method)


def hook_subclasses(base: Any, hook: Callable[[type], None]) -> None:
    """Call `hook` on every subclass, now and to come."""
    own = vars(base).get("__init_subclass__")

    def init_subclass(subclass: type, /, **kwargs: object) -> None:
        (own.__get__(None, subclass) if own else super(base, subclass).__init_subclass__)(**kwargs)
        hook(subclass)

    put_hook(base, "__init_subclass__", classmethod(init_subclass))
    family = type.__subclasses__(base)
    for subclass in family:
        hook(subclass)
        family += [each for each in type.__subclasses__(subclass) if each not in family]


def replace_function(module: ModuleType, name: str, wrap: Callable[[Any], Any], packages: tuple[str, ...]) -> None:
    """Replace a function, also where `packages` have imported it by name already."""
    original = vars(module).get(name)
    if type(original) is not FunctionType:
        return
    replacement = wrap(original)
    for module_name, holder in list(sys.modules.items()):
        if module_name.partition(".")[0] in packages and getattr(holder, "__dict__", {}).get(name) is original:
            vars(holder)[name] = replacement
