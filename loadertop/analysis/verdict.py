"""The one line that answers "is the loader holding my job up, and why?": the top finding, or else the wait."""

from __future__ import annotations

from loadertop.analysis import units, wording
from loadertop.analysis.findings.case import WARNING_S, WARNING_SHARE
from loadertop.analysis.loader_view import LoaderView
from loadertop.analysis.snapshot import Finding, Snapshot, Verdict

_LEAST_BATCHES = 5
_PATIENCE_S = 15
_TOO_MUCH_TO_CALL_GOOD = 0.35

NO_LOADER_ADVICE = (
    "Batches that do not come from a torch DataLoader need loadertop.watch(source), or --watch module:Class.",
    "python -I, -E or -S, or a launcher that overwrites PYTHONPATH, keeps the probe out.",
    "So does starting the job through ssh, srun or a container: run loadertop on the inside.",
)


def verdict(snapshot: Snapshot, loader: LoaderView | None) -> Verdict:
    """A finding leads whichever loader is on screen, since the job is held up all the same."""
    if loader is None:
        return _without_a_loader(snapshot)
    if snapshot.lead:
        return _of_finding(snapshot, snapshot.lead)
    return _too_early(snapshot, loader) or _on_waiting(snapshot, loader)


def _without_a_loader(snapshot: Snapshot) -> Verdict:
    if snapshot.is_over:
        return Verdict("warning", "The job never iterated a loader.")
    if snapshot.time < _PATIENCE_S:
        return Verdict("unknown", "Waiting for the job to iterate a loader.")
    return Verdict("unknown", f"No loader has been iterated in {units.duration(snapshot.time)}.")


def _of_finding(snapshot: Snapshot, finding: Finding) -> Verdict:
    loader = snapshot.loader(finding.loader)
    opening = ""
    if finding.period:
        opening = f"Lost {units.percent(finding.share)} of {finding.period} to waiting. "
    elif loader and finding.is_about_speed:
        waiting = wording.waiting(loader)
        opening = f"{waiting[0].upper()}{waiting[1:]}. "
    if loader and loader is not snapshot.main_loader:
        opening = f"{wording.loader_title(snapshot, loader)}: {opening}"
    return Verdict("critical" if finding.severity == "critical" else "warning", opening + finding.summary, finding.fix)


def _too_early(snapshot: Snapshot, loader: LoaderView) -> Verdict | None:
    spent = loader.spent
    if spent.batches >= _LEAST_BATCHES:
        return None
    headline = "Too few batches to judge the loader." if snapshot.is_over else "Not enough data yet."
    return Verdict(
        "unknown", headline, f"{units.plural(spent.batches, 'batch')} for {units.duration(spent.wait)} of waiting."
    )


def _on_waiting(snapshot: Snapshot, loader: LoaderView) -> Verdict:
    spent = loader.spent
    waiting = f"waiting for data {units.percent(spent.wait_share)} of the time"
    if loader.thread is not None:
        detail = "If it prefetches for the training loop, wrap what the loop reads in loadertop.watch()."
        return Verdict("unknown", f"Thread {loader.thread} is {waiting}.", detail)
    stalls = f"{units.plural(loader.stall_count, 'stall')} in all." if loader.stall_count else ""
    is_hidden = (spent.wait_share or 0) >= WARNING_SHARE
    if (spent.wait_share or 0) * (1 if loader.exposure is None else loader.exposure) < WARNING_SHARE:
        detail = f"{'Queued kernels run while the host waits. ' * is_hidden}{stalls}".strip()
        return Verdict("good", f"The loader is not the bottleneck: {wording.waiting(loader)}.", detail)
    if silenced := [each.id for each in snapshot.silenced if each.severity != "info"]:
        return Verdict("unknown", f"The loop is {waiting}.", f"Silenced: {', '.join(dict.fromkeys(silenced))}.")
    # A short run is dominated by its one start and its one stop, which a long one would not notice.
    once = loader.first_startup + (spent.shutdown if loader.epoch_count <= 1 else 0)
    wait, time = spent.wait - once, spent.time - once
    if loader.gpu_idle is not None and loader.gpu_idle - once < WARNING_SHARE * time < wait - loader.unavoidable_wait:
        return Verdict("good", "The loader is not the bottleneck: once started, it keeps the GPU fed.", stalls)
    if wait - loader.unavoidable_wait < WARNING_SHARE * time:
        steady, is_mostly_once = units.percent(wait / time), once >= 0.02 * spent.time
        facts = (
            f"That is {units.duration(wait / spent.batches)} a step, about what taking any batch costs."
            * (wait >= WARNING_SHARE * time),
            f"With the {units.duration(once)} of starting and stopping, it is {units.percent(spent.wait_share)}."
            * is_mostly_once,
            stalls,
        )
        waiting = f"once started, waiting {steady} of the time" if is_mostly_once else waiting
        if wait >= _TOO_MUCH_TO_CALL_GOOD * time:
            headline = f"No batch is late, but the steps are very short: {waiting}."
            return Verdict("unknown", headline, f"{facts[0]} Larger batches would spread it.")
        return Verdict("good", f"The loader is not the bottleneck: {waiting}.", " ".join(filter(None, facts)))
    if wait - loader.unavoidable_wait < WARNING_S:
        headline = "Too short a run to judge the loader." if snapshot.is_over else "Not enough data yet."
        return Verdict("unknown", headline, f"So far it is {waiting}, or {units.duration(spent.wait)} in all.")
    main = snapshot.main_loader
    if main and main is not loader:
        detail = f"{wording.loader_title(snapshot, main)} takes more of the job's time."
        return Verdict("unknown", f"This loader is {waiting}, which costs the job little.", detail)
    return Verdict("warning", f"The loop is {waiting}.", "No one cause stands out in what could be measured.")
