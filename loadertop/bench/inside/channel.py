"""How a trial speaks to the process that started it: a line of JSON a message."""

from __future__ import annotations

import json
import os
import signal
import traceback
from types import FrameType
from typing import Any

from loadertop.probe.ownership import is_users

_OWN_FILES = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))) + os.sep
_MOST_CHARACTERS = 400

descriptor: int | None = None  # set in a trial, and nowhere else


class Unfit(Exception):
    """The target cannot be measured. The message is for its row."""


def tell(kind: str, value: Any) -> None:
    assert descriptor is not None
    data = json.dumps([kind, value]).encode() + b"\n"
    while data:
        data = data[os.write(descriptor, data) :]


def is_users_frame(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith(_OWN_FILES) and is_users(frame.f_code, frame.f_globals)


def place(frame: FrameType, line: int) -> str:
    return f"{frame.f_code.co_name} ({os.path.basename(frame.f_code.co_filename)}:{line})"


def describe(error: BaseException) -> str:
    """One line: what was raised, and where in the user's code."""
    if isinstance(error, Unfit):
        return str(error)
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    name = type(error).__name__
    if lines and lines[0].startswith("Caught ") and "DataLoader worker" in lines[0]:
        # torch raises a worker's exception again, with its whole traceback for a message.
        said = next((line for line in reversed(lines) if line.partition(":")[0].endswith(name)), lines[-1])
        return f"{said[:_MOST_CHARACTERS]}, in worker {lines[0].rpartition(' ')[2].rstrip('.')}"
    places = [place(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if is_users_frame(frame)]
    said = f"{name}: {' '.join(lines)[:_MOST_CHARACTERS]}" if lines else name
    return f"{said}, in {places[-1]}" if places else said


def describe_exit(status: int) -> str:
    """Of a process that ended with no result. `status` is from `waitpid`."""
    if not os.WIFSIGNALED(status):
        return f"exited with code {os.WEXITSTATUS(status)}"
    try:
        return f"killed by {signal.Signals(os.WTERMSIG(status)).name}"
    except ValueError:
        return f"killed by signal {os.WTERMSIG(status)}"
