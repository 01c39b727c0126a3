"""Keeps the garbage collector off the profiler's thread.

A collection runs on whichever thread allocates past the threshold, and so do the finalizers of the job's objects.
Some of those fail on any thread but their own, such as Tk's and SQLite's. The threshold is raised rather than the
collector turned off, since the job may run meanwhile, and read or change either.
"""

from __future__ import annotations

import gc
import os

# More objects than a look at the deepest stack makes.
_HEADROOM = 2000
_HIGHEST = 1 << 30

_raised_to: int | None = None


def hold_off() -> None:
    global _raised_to
    usual = gc.get_threshold()[0]
    if _raised_to is None and 0 < usual < _HIGHEST:  # 0 means never
        _raised_to = usual + _HEADROOM
        gc.set_threshold(usual + _HEADROOM)


def allow() -> None:
    """A threshold that the job has set meanwhile stays."""
    global _raised_to
    raised_to = _raised_to
    if raised_to is not None and gc.get_threshold()[0] == raised_to:
        gc.set_threshold(raised_to - _HEADROOM)
    _raised_to = None


os.register_at_fork(after_in_child=allow)
