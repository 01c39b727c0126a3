"""The one way that the probe wraps a function: its own faults never reach the job."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any, Callable

from loadertop.probe import session
from loadertop.probe.ownership import HOOK_FILE
from loadertop.probe.signals import is_from_handler

Before = Callable[..., Any]
After = Callable[[Any, Any, Any], Any]

# Once set, only the loop's side is timed: nothing more is assumed of torch's internals.
fallback_reason: str | None = None


def _hand_on(token: object, result: object, error: object) -> object:
    return result


def hooked(original: Callable[..., Any], before: Before, after: After = _hand_on) -> Callable[..., Any]:
    """`original`, run between `before(*args, **kwargs)` and `after(token, result, error)`.

    `before` returns the token, or None to skip `after`. `after` returns the result to hand on. If a signal
    handler's exception cuts `after` short, it is called once more, with that error.
    """

    # A default, since iterators are finalized after the interpreter has emptied this module.
    def hook(*args: Any, _contain: Callable[[Exception], None] = contain, **kwargs: Any) -> Any:
        try:
            token = before(*args, **kwargs)
        except Exception as fault:
            token = None
            _contain(fault)
        try:
            result = original(*args, **kwargs)
            if token is not None:
                try:
                    return after(token, result, None)
                except Exception as fault:
                    _contain(fault)
            return result
        except BaseException as error:
            if token is not None:
                try:
                    after(token, None, error)
                except Exception as fault:
                    _contain(fault)
            # The job's tracebacks read as they would without the probe (from Python 3.11 on).
            BaseException.with_traceback(error, error.__traceback__ and error.__traceback__.tb_next)
            raise

    hook.__code__ = hook.__code__.replace(co_filename=HOOK_FILE)
    # Only a plain function lends its name: a collate object's attributes are the user's code.
    return functools.wraps(original)(hook) if isinstance(original, FunctionType) else hook


def contain(fault: Exception) -> None:
    """Swallow a fault of the probe's, and fall back. What a signal handler raised belongs to the job."""
    try:
        if not is_from_handler(fault):
            fall_back(f"{type(fault).__name__}: {fault}")
            return
    except Exception:
        return
    raise fault


def fall_back(reason: str) -> None:
    global fallback_reason
    fallback_reason = fallback_reason or reason[:200]
    report_fallback()


def report_fallback() -> None:
    if fallback_reason:
        session.note(f"Only the loop's side is timed: torch's internals are not as expected ({fallback_reason}).")
