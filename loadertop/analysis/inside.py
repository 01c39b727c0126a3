"""Builds the views of what happens inside a loader's fetches."""

from __future__ import annotations

from loadertop.analysis.code import CodeView
from loadertop.analysis.loader_view import FetchCosts, StageView, TimeSplit
from loadertop.analysis.profile import Profile
from loadertop.recording.evidence import Evidence
from loadertop.recording.tables import SECOND
from loadertop.recording.tally import Tally, joined


def profile(evidence: Evidence, code: CodeView, is_inline: bool) -> Profile:
    return Profile({key: dict(times) for key, times in evidence.profile.items()}, evidence.looks, is_inline, code)


def costs(evidence: Evidence) -> dict[str, FetchCosts]:
    tallies = {"all": joined((evidence.first, evidence.later)), "first": evidence.first, "later": evidence.later}
    return {
        name: FetchCosts(tally.fetch / tally.fetches / SECOND, _split(tally))
        for name, tally in tallies.items()
        if tally.fetches > 0
    }


def _split(tally: Tally) -> TimeSplit | None:
    if tally.clocked <= 0:
        return None
    cpu = min(tally.cpu / tally.clocked, 1)
    queued = tally.queued_share
    return TimeSplit(cpu, queued, 1 - cpu - (queued or 0))


def own_stages(evidence: Evidence, code: CodeView) -> tuple[StageView, ...]:
    """The workers' and then the loop's, each below the one that it is nested in."""
    views = [
        StageView(number, code.stage(number), in_workers, totals.count, totals.time / SECOND)
        for in_workers, stages in ((True, evidence.worker_stages), (False, evidence.loop_stages))
        for number, totals in stages.items()
    ]
    order = {view.path: view.id for view in views}

    def place(view: StageView) -> tuple[bool, list[int]]:
        return not view.in_workers, [order.get(view.path[: depth + 1], -1) for depth in range(len(view.path))]

    return tuple(sorted(views, key=place))
