"""How a job fails to start, or ends. Standard library only, since the keeper imports it."""

from __future__ import annotations

import signal


class StartError(Exception):
    """The job could not be started. The message is one line for the user."""


def exit_code(return_code: int) -> int:
    """As a shell reports it: 128 plus the number of the signal that ended the job."""
    return return_code if return_code >= 0 else 128 - return_code


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
