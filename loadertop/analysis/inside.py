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


def has_quota(usable_millicores: int, evidence: Evidence) -> bool:
    """Whether a cgroup allows less than the workers' cores. The time for which it holds them back is no queueing."""
    return 0 < usable_millicores < evidence.worker_millicores


def costs(evidence: Evidence, is_inline: bool, usable_millicores: int) -> dict[str, FetchCosts]:
    tallies = {"all": joined((evidence.first, evidence.later)), "first": evidence.first, "later": evidence.later}
    is_throttled = has_quota(usable_millicores, evidence)
    return {
        name: FetchCosts(tally.fetch / tally.fetches / SECOND, _split(tally, is_inline, is_throttled))
        for name, tally in tallies.items()
        if tally.fetches > 0
    }


def _split(tally: Tally, is_inline: bool, is_throttled: bool) -> TimeSplit | None:
    """Only what was counted, since it is shown as measured. The rules also infer queueing: see `Case.queued_share`."""
    cpu = tally.cpu_share(is_inline)
    if cpu is None:
        return None
    queued = None if is_throttled or tally.queued_share is None else min(tally.queued_share, 1 - cpu)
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
