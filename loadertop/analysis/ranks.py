"""Each rank's wait over the whole run, for a heat map."""

from __future__ import annotations

import numpy as np

from loadertop.analysis.bins import edges, ratios, spread
from loadertop.analysis.loader_view import LoaderView, State
from loadertop.analysis.series import smoothed_by_rounds
from loadertop.analysis.snapshot import Snapshot
from loadertop.analysis.steps import IN_A_CALL
from loadertop.recording.tables import SECOND


def wait_shares(snapshot: Snapshot, loader: LoaderView, start: float, columns: int) -> tuple[float, ...]:
    """From `start` to the snapshot's time. NaN where the loader was not in use."""
    course, bounds = loader.course, edges(start, max(snapshot.time, start + 1e-3), columns)
    starts, widths = course.origin + np.arange(len(course.wait)) * course.width, np.full(len(course.wait), course.width)
    waited, computed = (spread(starts, widths, bounds, np.array(each)) for each in (course.wait, course.compute))
    if elapsed := round((loader.loop.elapsed or 0) * SECOND):
        since = snapshot.hosts[loader.host].window.time - elapsed
        in_progress = spread(np.array([since]), np.array([elapsed]), bounds)
        waited += in_progress * (loader.loop.state in IN_A_CALL)
        computed += in_progress * (loader.loop.state is State.COMPUTING)
    spent = waited + computed
    waited, smoothed = (smoothed_by_rounds(loader, each, bounds[1] - bounds[0]) for each in (waited, spent))
    return ratios(waited, smoothed * (spent > 1))


def present_wait(loader: LoaderView) -> float | None:
    return (loader.recent or loader.spent).wait_share


def is_lost(snapshot: Snapshot, loader: LoaderView) -> bool:
    host = snapshot.hosts[loader.host]
    return host.run.state == "interrupted" and host.time >= host.run.duration
