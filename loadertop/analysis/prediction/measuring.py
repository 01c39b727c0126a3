"""Takes a loader's costs from its recent rows, and scales them to its whole run."""

from __future__ import annotations

import numpy as np

from loadertop.analysis.bins import Floats
from loadertop.analysis.findings.case import Case, ratio
from loadertop.analysis.findings.imbalance import ran_dry, stragglers
from loadertop.analysis.loader_view import LoaderView
from loadertop.analysis.prediction.costs import Batch, Cost, Costs, Epochs
from loadertop.analysis.prediction.overheads import overheads
from loadertop.analysis.prediction.scheduler import PLAYED_BATCHES
from loadertop.analysis.snapshot import Snapshot
from loadertop.analysis.window import Rows
from loadertop.recording.tables import SECOND, Result
from loadertop.recording.tally import Tally

LEAST_BATCHES = 10
_RUN_OF_BATCHES = 50
_LEAST_CORES = 0.25
_UNEVENNESS = 1.05


class Unpredictable(Exception):
    """The message is one sentence for the user."""


def measure(case: Case, snapshot: Snapshot) -> Costs:
    loader, host = case.loader, snapshot.hosts[case.loader.host]
    window, has_gpu = host.window, bool(host.machine.gpus)
    local_ranks = sum(each.host == loader.host for each in snapshot.counterparts(loader))
    if partner := _zipped_with(loader, snapshot):
        raise Unpredictable(f"{loader.name} shares its steps with {partner.name}, to which the wait may only move.")
    if loader.num_workers is None or not loader.is_dataloader:
        raise Unpredictable(f"{loader.name} is no DataLoader, so it has no such settings.")
    if loader.thread is not None:
        raise Unpredictable(f"{loader.name} is read by a prefetch thread, so the loop's own pace is not known.")
    calls, work = (rows[rows["loader"] == loader.id] for rows in (window.calls, window.work))
    work = work[work["result"] == Result.BATCH]
    work = work[np.lexsort((work["task"], work["epoch"]))]
    steps = calls[calls["compute"] >= 0]
    needed = max(LEAST_BATCHES, 3 * loader.num_workers)
    if loader.spent.batches < needed:
        count = int(loader.spent.batches)
        raise Unpredictable(f"{loader.name} is too short a run to predict from: it has {count} batches of {needed}.")
    if len(work) >= LEAST_BATCHES > len(steps) + 1:
        raise Unpredictable(f"The steps of {loader.name} are not known: hardly a pass asks for a second batch.")
    if min(len(work), len(steps) + 1) < LEAST_BATCHES:
        raise Unpredictable(f"Too few fetches of {loader.name} were recorded in the last five minutes to predict from.")

    slowdowns = stragglers(case)
    cores = _free_cores(case, window.machine, calls, local_ranks)
    extra = overheads(case, calls, work, cores, slowdowns)
    first = next((int(each.spent.batches) for each in loader.epochs if each.number == 0), 0)
    first = first or int(loader.spent.batches) // max(loader.epoch_count, 1)
    later = max(loader.epoch_count - 1, 1)
    groups = []
    for number, batches, tally in (
        (1, first, case.evidence.first),
        (later, loader.spent.batches - first, case.evidence.later),
    ):
        is_first = tally is case.evidence.first
        if batches > 0:
            own_work, own_steps = (_of_epochs(rows, is_first) for rows in (work, steps))
            fetches = _fetches(case, _thinned(own_work), tally, slowdowns, extra.first_fetch)
            sample = _paired(fetches, _steps(case, _thinned(own_steps), tally))
            groups.append(Epochs(number, max(round(batches / number), 1), sample, is_first))
    settings = loader.settings
    return Costs(
        tuple(groups),
        extra,
        slowdowns,
        cores,
        _shards(case),
        is_pinned=bool(settings.get("pin_memory")) and has_gpu,
        is_cut_short=any(each.status == "left early" and each.spent.batches > 1 for each in loader.epochs[:-1]),
        is_rebuilt=bool(settings.get("persistent_workers")) and case.evidence.later.worker_starts > 0,
    )


def _zipped_with(loader: LoaderView, snapshot: Snapshot) -> LoaderView | None:
    calls = snapshot.hosts[loader.host].window.calls
    turns = calls["loader"][calls["batches"] > 0]
    for other in snapshot.loaders:
        is_beside = other.id != loader.id and loader.inside != other.id and other.inside != loader.id
        if is_beside and other.thread is None and (other.host, other.rank) == (loader.host, loader.rank):
            is_own = turns[(turns == loader.id) | (turns == other.id)] == loader.id
            if (is_own[1:] & ~is_own[:-1]).sum() > max(is_own.sum() / 2, LEAST_BATCHES / 2):
                return other
    return None


def _of_epochs(rows: Rows, is_first: bool) -> Rows:
    """Where the window has lost the first epoch, later ones stand in for it."""
    own: Rows = rows[(rows["epoch"] == 0) == is_first]
    return own if len(own) >= LEAST_BATCHES // 2 else rows


def _thinned(rows: Rows) -> Rows:
    """Unbroken runs from all over, so that slow batches that come together still do."""
    if len(rows) <= PLAYED_BATCHES:
        return rows
    starts = np.linspace(0, len(rows) - _RUN_OF_BATCHES, PLAYED_BATCHES // _RUN_OF_BATCHES).astype(np.int64)
    thinned: Rows = rows[(starts[:, None] + np.arange(_RUN_OF_BATCHES)).ravel()]
    return thinned


def _scale(sampled: Floats, total: int, count: int) -> float:
    """What brings a sample's mean to that of all."""
    is_partial = 0 < len(sampled) < 0.9 * count and sampled.sum() > 0
    return total / count / float(sampled.mean()) if is_partial else 1


def _fetches(case: Case, work: Rows, tally: Tally, slowdowns: dict[int, float], first_fetch: float) -> list[Cost]:
    duration, is_clocked = work["duration"].astype(np.float64), work["cpu"] >= 0
    # Quick fetches are clocked only now and then, and a hypervisor or a quota hides queueing from the kernel.
    cpu = np.where(is_clocked, work["cpu"], duration * ratio(case.tally.cpu, case.tally.clocked))
    others = np.where(is_clocked, work["other_cpu"], 0) * (not case.is_inline)
    is_counted = is_clocked & (work["queued"] >= 0) & (not case.has_quota)
    own = np.maximum(duration - np.where(is_counted, work["queued"], duration * case.queued_share), 0)
    busy = np.minimum(cpu + others, own)
    threads = np.maximum((cpu + others) / np.maximum(busy, 1), 1)
    is_cold = (work["is_first"] != 0) & ((work["epoch"] == 0) | (case.evidence.later.worker_starts > 0))
    scale = np.maximum(1 - is_cold * first_fetch * SECOND / np.maximum(own, 1), 0) / SECOND
    scale /= [slowdowns.get(worker, 1) for worker in work["worker"].tolist()]
    scale *= _scale((duration - work["excess"])[work["is_first"] == 0], tally.fetch - tally.excess, tally.fetches)
    return list(map(Cost, ((own - busy) * scale).tolist(), (busy * scale).tolist(), threads.tolist()))


def _steps(case: Case, calls: Rows, tally: Tally) -> list[Cost]:
    clocked, times = case.evidence.loop_costs, calls["compute"].astype(np.float64)
    own = max(1 - ratio(clocked.queued, clocked.step), 0)
    busy = min(ratio(clocked.cpu + clocked.other_cpu, clocked.step), own)
    threads = max(ratio(clocked.cpu + clocked.other_cpu, busy * clocked.step), 1)
    times *= _scale(times, tally.compute, tally.steps) / SECOND
    return [Cost(time * (own - busy), time * busy, threads) for time in times.tolist()]


def _paired(fetches: list[Cost], steps: list[Cost]) -> list[Batch]:
    # Real fetches block and compute by turns. Were each to block first, workers would march in step.
    leads = np.random.default_rng(0).random(len(fetches)).tolist()
    return [Batch(fetch, steps[at % len(steps)], leads[at]) for at, fetch in enumerate(fetches)]


def _free_cores(case: Case, machine: Rows, calls: Rows, local_ranks: int) -> float:
    """What this loop and its workers used, and their share of what was idle."""
    limit = case.cores or float(max(case.loader.num_workers or 0, 1) + 1)
    rows = machine[(machine["time"] >= calls["time"].min()) & (machine["time"] <= calls["time"].max())]
    rows = rows[(rows["job_cpu_permille"] >= 0) & (rows["host_cpu_permille"] >= 0) & (rows["usable_millicores"] > 0)]
    if not len(rows):
        return limit / local_ranks
    tally, steps = case.tally, case.evidence.loop_costs
    worked = tally.fetch * ratio(tally.cpu + tally.other_cpu, tally.clocked) + tally.handover
    worked += tally.compute * ratio(steps.cpu + steps.other_cpu, steps.step)
    # The job may have other work going on, which will go on whatever the settings.
    most_own = _UNEVENNESS * ratio(worked, tally.time - tally.startup) + _LEAST_CORES
    used = np.minimum(rows["job_cpu_permille"] / 1000 / local_ranks, most_own)
    idle = rows["usable_millicores"] / 1000 * (1 - rows["host_cpu_permille"] / 1000) / local_ranks
    return min(max(float(np.median(used + idle)), _LEAST_CORES), limit)


def _shards(case: Case) -> int | None:
    paces = list(case.tally.workers.values())
    idle = len(ran_dry(paces))
    return max(len(paces) - idle, 1) if idle and case.is_stream else None
