"""The words and styles for what a worker or a loop is doing."""

from __future__ import annotations

from rich.style import Style

from loadertop.analysis import code, stalls, units
from loadertop.analysis.loader_view import Doing, LoaderView, StallView, State
from loadertop.ui.line import Line
from loadertop.ui.look import Look

# The word, its colour's role, and whether a clock is shown once the state has lasted.
_STATES = {
    State.STARTING: ("starting", "starting", True),
    State.INITIALIZING: ("init_fn", "starting", True),
    State.OPENING: ("opening", "starting", True),
    State.FETCHING: ("fetching", "fetch", True),
    State.COLLATING: ("collating", "fetch", True),
    State.HANDING_OVER: ("hand-over", "fetch", True),
    State.AHEAD: ("ahead", "muted", False),
    State.FINISHED: ("finished", "muted", False),
    State.DIED: ("DIED", "critical", False),
    State.UNSEEN: ("unknown", "muted", False),
    State.WAITING: ("waiting", "wait", True),
    State.COMPUTING: ("computing", "compute", True),
}
_CLOCK_FROM_S = 1


def state_label(look: Look, doing: Doing) -> tuple[str, Style]:
    if doing.stall:
        return f"STALLED {units.stopwatch(doing.stall.duration)}", look.alarm
    word, role, has_clock = _STATES[doing.state]
    if has_clock and (doing.elapsed or 0) >= _CLOCK_FROM_S:
        word += f" {units.stopwatch(doing.elapsed or 0)}"
    return word, look.alarm if role == "critical" else look.role(role)


def stall_line(look: Look, stall: StallView, loader: LoaderView | None, with_worker: bool = True) -> Line:
    """A click goes to it."""
    action = f"app.go_to_stall({stall.id})"
    line = Line(units.clock(stall.start), look.muted, action)
    line.right(units.stopwatch(stall.duration), 7, look.alarm if stall.is_ongoing else look.critical, action)
    who = f"{stalls.who(stall.worker)} " if with_worker else ""
    line.add(f"  {who}{stalls.where(stall, loader)}{', ongoing' if stall.is_ongoing else ''}", look.text, action)
    frame = code.users_frame(stall.stack)
    return line.add(f"  {code.spell(frame)}" if frame and with_worker else "", look.muted, action)
