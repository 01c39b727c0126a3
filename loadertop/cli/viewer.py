"""Runs the app in this terminal, and leaves the job alone when the terminal goes away."""

from __future__ import annotations

import contextlib
import gc
import os
import signal
from collections.abc import Callable, Iterable

from loadertop.cli.errors import UserError
from loadertop.cli.sentinel import guarding_the_terminal
from loadertop.cli.terminal import exit_with_the_terminal, has_terminal
from loadertop.ui.app import LoadertopApp
from loadertop.ui.driver import Driver


def require_terminal(command: str) -> None:
    if not has_terminal():
        raise UserError(f"{command} needs a terminal. Without one, use: loadertop report")


def run_app(
    app: LoadertopApp,
    relayed: Iterable[int] = (),
    relay: Callable[[int], None] | None = None,
    early: Iterable[int] = (),
) -> None:
    """The signals in `relayed` are the job's, and `early` has those that came before. Others close the viewer."""

    def on_signal(number: int, frame: object) -> None:
        if relay and number in relayed:
            relay(number)
            app.leaves_with_job = app.leaves_with_job or number in (signal.SIGTERM, signal.SIGINT)
        else:
            app.is_asked_to_close = True

    if not os.environ.get("NO_COLOR"):
        os.environ.pop("NO_COLOR", None)  # by convention an empty one is unset, but Textual obeys it
    for number in {signal.SIGTERM, signal.SIGINT, *relayed}:
        signal.signal(number, on_signal)
    exit_with_the_terminal()
    for early_number in early:
        on_signal(early_number, None)
    app.driver_class = Driver
    gc.freeze()  # the libraries' objects, which every full collection would go through again
    with contextlib.suppress(KeyboardInterrupt), guarding_the_terminal():
        app.run()
    for number in (signal.SIGCONT, signal.SIGTSTP):  # Textual's handlers would start the closed app again
        signal.signal(number, signal.SIG_DFL)
