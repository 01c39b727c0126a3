"""Workers that hang or die, and streams that repeat themselves."""

from __future__ import annotations

from loadertop.analysis import code, stalls, units
from loadertop.analysis.findings.case import Case
from loadertop.analysis.loader_view import StallView, State
from loadertop.analysis.phrases import worker_names
from loadertop.analysis.snapshot import Finding
from loadertop.recording.records import Death
from loadertop.recording.tables import SECOND

# A stall that ended by itself is a slow sample, unless it stood on one line for this long.
_HUNG_S = 5
_AFTERMATH = ("slow-shutdown", "slow-samples")
_DEATH_FIXES = {
    "SIGKILL": "That is usually the kernel, out of memory: check dmesg. Use fewer workers, or ask for more memory.",
    "SIGBUS": "That is usually a full /dev/shm: enlarge it (docker --shm-size), or lower prefetch_factor.",
    "SIGSEGV": "A C library crashed. Load that sample with num_workers=0 and python -X faulthandler.",
}


def _stuck_fix(stall: StallView) -> str:
    if stall.state is State.HANDING_OVER:
        return "A batch that cannot be pickled is lost for good: look for a traceback in the job's output."
    if stall.thread_state in ("T", "t"):
        return "Something stopped the process. Resume it with kill -CONT, or leave the debugger."
    if stall.holds_gil:
        return "Try that sample alone." + ("" if stall.stack else " Install py-spy to see the line next time.")
    if "futex" in (stall.wchan or "") and (stall.is_ongoing or stall.is_unfinished):
        return (
            "If that lock was held when the worker forked, nobody will release it: start threads after the workers, "
            'or set multiprocessing_context="spawn".'
        )
    if stall.thread_state == "R":
        return "Look there for a loop that does not end, or for a sample that is far too large."
    return "Give that call a timeout and a retry, and check the storage or the server that it waits on."


def stuck_worker(case: Case) -> Finding | None:
    never_done = [stall for stall in case.stalls if stall.is_ongoing] or [
        stall for stall in case.stalls if stall.is_unfinished
    ]
    hung = [stall for stall in case.stalls if stall.is_unchanging and stall.duration >= _HUNG_S]
    if not never_done and not hung:
        return None
    stall = never_done[0] if never_done else max(hung, key=lambda each: each.duration)
    verb = ("was last seen" if case.is_over else "has been") if stall.is_ongoing else "was"
    frame = code.users_frame(stall.stack)
    parts = [
        f"{stalls.who(stall.worker).capitalize()} {verb} stalled {stalls.where(stall, case.loader)}"
        f"{f' ({stall.path})' if stall.path else ''} for {units.stopwatch(stall.duration)}",
        f"in {code.spell(frame)}" if frame else "",
        stalls.condition(stall),
        "and never finished" * stall.is_unfinished,
    ]
    summary = ", ".join(filter(None, parts)) + "."
    if (count := len(never_done or hung)) > 1:
        summary += f" It is one of {count} such stalls."
    stalled = stall.duration if never_done else sum(each.duration for each in hung)
    return case.finding(
        "stuck-worker", "critical" if never_done else "warning", summary, _stuck_fix(stall),
        min(stalled, case.loader.spent.wait), None, _AFTERMATH,
        worker=None if case.is_inline else stall.worker, sample=stall.sample, path=stall.path, stall=stall.id,
        holds_gil=stall.holds_gil, wchan=stall.wchan, **code.place_of(frame),
    )  # fmt: skip


def dead_worker(case: Case) -> Finding | None:
    deaths = sorted(case.evidence.deaths.values(), key=lambda death: (death.signal == "SIGTERM", death.time))
    deaths = deaths or [Death(0, each.id, 0, 0) for each in case.loader.workers if each.doing.state is State.DIED]
    if not deaths:
        return None
    death = deaths[0]
    how = "has died" if death.exit_code is None else f"exited with code {death.exit_code}"
    rss = None if death.rss_kib is None else death.rss_kib << 10
    summary = (
        f"Worker {death.worker} {f'was killed by {death.signal}' if death.signal else how}"
        f"{'' if death.sample is None else f' on {case.loader.sample_name(death.sample)}'}."
        f"{'' if rss is None else f' Its last memory reading was {units.size(rss)}.'}"
        f"{f' {len(deaths) - 1} more died too.' if deaths[1:] else ''}"
    )
    fix = _DEATH_FIXES.get(
        death.signal or "", "Look in the job's output for its last words, and load that sample alone."
    )
    return case.finding(
        "dead-worker", "critical", summary, fix, None, None, ("stuck-worker", *_AFTERMATH), worker=death.worker,
        signal=death.signal, exit_code=death.exit_code, sample=death.sample, rss_bytes=rss,
    )  # fmt: skip


def duplicate_data(case: Case) -> Finding | None:
    found = case.evidence.duplicates
    if found is None or len(found.workers) < 2:
        return None
    summary = (
        f"{worker_names(found.workers)} yield the same batches: their first {found.batches} are equal. The stream is "
        f"not split, so an epoch holds each sample {len(found.workers)} times."
    )
    fix = "In the dataset's __iter__, take only this worker's part, by get_worker_info().id and .num_workers."
    lost = case.tally.time / SECOND * (len(found.workers) - 1) / max(case.loader.num_workers or 0, len(found.workers))
    return case.finding(
        "duplicate-data", "warning", summary, fix, lost, workers=found.workers, equal_batches=found.batches
    )
