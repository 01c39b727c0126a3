"""Where each way of moving in time leads."""

from __future__ import annotations

from loadertop.analysis.loader_view import StallView
from loadertop.ui.playback import Playback
from loadertop.ui.view import View

_STEP_S = 0.5
_LEAST_SKIP_S = 2
_SKIPS_IN_A_RUN = 50


def _position(view: View) -> float:
    """From the playback and not the snapshot, which lags behind a key that is held down."""
    position = view.playback.now()
    return view.moment if position is None else min(position, view.snapshot.run.duration)


def _within_run(view: View, playback: Playback, is_forward: bool) -> Playback:
    is_past_end = (playback.position or 0) >= view.snapshot.run.duration
    return playback.following() if is_forward and (is_past_end or view.playback.is_following) else playback


def play_or_pause(view: View) -> Playback:
    playback = view.playback
    if playback.is_following:
        return playback.playing_from(0) if view.snapshot.is_over else playback.paused_at(view.snapshot.time)
    return playback.paused_at(_position(view)) if playback.is_playing else playback.playing_from(_position(view))


def step(view: View, direction: int) -> Playback:
    return _within_run(view, view.playback.paused_at(_position(view) + direction * _STEP_S), direction > 0)


def skip(view: View, direction: int, timeline_span: float) -> Playback:
    if view.tab == "timeline":
        playback = view.playback.paused_at(_position(view) + direction * timeline_span / 4)
    else:
        distance = max(view.snapshot.run.duration / _SKIPS_IN_A_RUN, _LEAST_SKIP_S)
        playback = view.playback.moved_to(_position(view) + direction * distance)
    return _within_run(view, playback, direction > 0)


def height_of(stall: StallView) -> float:
    """The last moment at which a tick is sure to show the stall still going on, where there is one."""
    return stall.start + max(stall.duration - 1.2 * _STEP_S, min(stall.threshold, stall.duration))


def neighbouring_stall(view: View, direction: int) -> StallView | None:
    """The next or the previous one, going round at the ends."""
    stalls = sorted(view.snapshot.run.stalls, key=height_of)[::direction]
    position = view.snapshot.run.duration + 1 if view.playback.is_following else _position(view)
    return next(
        (stall for stall in stalls if (height_of(stall) - position) * direction > 1e-6), stalls[0] if stalls else None
    )
