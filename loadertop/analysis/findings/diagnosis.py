"""Runs every rule on every loader, and ranks what they find."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from loadertop.analysis import units
from loadertop.analysis.findings import (
    epochs,
    failures,
    imbalance,
    pipeline,
    processor,
    ranks,
    resources,
    samples,
    supply,
)
from loadertop.analysis.findings.case import GENERAL, WARNING_SHARE, Case
from loadertop.analysis.snapshot import Finding
from loadertop.recording.tables import SECOND
from loadertop.recording.tally import joined

Rule = Callable[[Case], Finding | None]

# These hold whatever the wait. Of findings that tie, the earlier one here comes first.
_STANDING: tuple[Rule, ...] = (
    resources.shm_pressure,
    failures.dead_worker,
    failures.stuck_worker,
    failures.duplicate_data,
    resources.descriptor_leak,
    resources.worker_memory_growth,
    processor.gc_pauses,
)
_ACROSS_EPOCHS: tuple[Rule, ...] = (samples.cold_cache, epochs.epoch_startup, epochs.slow_shutdown)
_STEADY: tuple[Rule, ...] = (
    imbalance.idle_workers,
    imbalance.straggler_worker,
    processor.thread_oversubscription,
    samples.per_row_overhead,
    samples.slow_samples,
    pipeline.slow_collate,
    pipeline.slow_sampler,
    pipeline.slow_handover,
    processor.cpu_starved,
)
_GENERAL: tuple[Rule, ...] = (supply.no_workers, supply.cpu_bound, supply.io_bound)
# These skew the means that a general finding would quote, so it goes and is not only demoted.
_SKEWING = ("slow-samples", "gc-pauses")
_SEVERITIES = {"critical": 0, "warning": 1, "info": 2}
# A cause explains another when it accounts for this much of the wait for supply.
_EXPLAINING_SHARE = 1 / 3
_FULLY_EXPOSED = 0.9


def combined(cases: Sequence[Case], own: Mapping[int, list[Finding]]) -> list[Finding]:
    """What was found of each loader, and what shows across ranks. By severity, then cost."""
    by_name: defaultdict[str, list[Case]] = defaultdict(list)
    for case in cases:
        by_name[case.loader.name].append(case)
    findings = []
    for group in by_name.values():
        found = _ranked([finding for case in group for finding in own[case.loader.id]])
        if len({case.loader.rank for case in group}) > 1:
            across = (ranks.straggler_rank(group, found), ranks.uneven_ranks(group))
            found = [*filter(None, across), *ranks.once_for_all(group, found)]
        findings += found
    return _ranked(findings)


def _ranked(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: (_SEVERITIES[each.severity], -(each.lost or 0)))


def diagnose(case: Case) -> list[Finding]:
    if not case.holds_up_the_loop:
        return _judge(case, _STANDING, ())
    found = _judge(case, (*_STANDING, *_ACROSS_EPOCHS, *_STEADY), _GENERAL)
    found = _with_recent(case, found, case.now) if case.is_main else found
    return [_as_the_gpu_has_it(case, each) for each in found]


def _as_the_gpu_has_it(case: Case, finding: Finding) -> Finding:
    """A wait costs nothing while queued kernels still run."""
    exposure = case.exposure
    if exposure >= _FULLY_EXPOSED or not finding.is_about_speed:
        return finding
    lost = (finding.lost or 0) * exposure
    # One that holds of the last minutes was graded against those.
    severity = finding.severity if finding.period or case.grade(lost) == "warning" else "info"
    evidence = {**finding.evidence, "gpu_idle_share": case.loader.gpu_idle_share}
    return replace(finding, severity=severity, lost=lost, share=(finding.share or 0) * exposure, evidence=evidence)


def _judge(case: Case, specific: Iterable[Rule], general: Iterable[Rule]) -> list[Finding]:
    found = [finding for rule in specific if (finding := rule(case))]
    explained = sum(each.lost or 0 for each in found if GENERAL[0] in each.explains)
    rest = replace(case, explained=explained)
    if any(each.id == "cold-cache" for each in found):  # what stays slow shows in the later epochs
        rest = replace(rest, tally=case.evidence.later, epochs="later")
    found += [finding for rule in general if (finding := rule(rest))]
    slowdowns = [each for each in found if each.is_about_speed and not _explanation(each, found, case)]
    # Several causes can starve a loop that none would alone.
    if case.grade(sum(each.lost or 0 for each in slowdowns)) == "warning":
        costliest = max(slowdowns, key=lambda each: each.lost or 0)
        found[found.index(costliest)] = replace(costliest, severity="warning")
    found = [_demoted(each, _explanation(each, found, case)) for each in found]
    return [each for each in found if not (each.id in GENERAL and each.evidence.get("explained_by") in _SKEWING)]


def _explanation(finding: Finding, found: Sequence[Finding], case: Case) -> Finding | None:
    causes = [each for each in found if finding.id in each.explains and each.severity != "info"]
    least = _EXPLAINING_SHARE * case.supply
    return next((each for each in causes if each.severity == "critical" or (each.lost or 0) >= least), None)


def _demoted(finding: Finding, cause: Finding | None) -> Finding:
    if cause is None:
        return finding
    return replace(finding, severity="info", evidence={**finding.evidence, "explained_by": cause.id})


def _with_recent(case: Case, found: list[Finding], now: int) -> list[Finding]:
    """A long healthy past must not hide a loader that has become slow."""
    evidence = case.evidence
    recent = joined(evidence.recent)
    if any(each.is_about_speed and each.severity != "info" for each in found) or not 0 < recent.time < case.tally.time:
        return found
    lately = _judge(replace(case, tally=recent, job_time=recent.time / SECOND, advisor=None), _STEADY, _GENERAL)
    known = {name for each in found if each.severity != "info" and each.id != "stuck-worker" for name in each.explains}
    known |= {each.id for each in found if "explained_by" in each.evidence}
    span = units.duration(round((now - min(evidence.recent_since, default=0)) / SECOND))
    warnings = [
        replace(each, period=f"the last {span}")
        for each in lately
        if each.severity == "warning"
        and each.id not in known
        and (each.share or 0) * case.exposure >= WARNING_SHARE / 2
    ]
    return [*warnings, *(each for each in found if each.id not in {warning.id for warning in warnings})]
