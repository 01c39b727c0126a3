"""Runs the trials of a benchmark of loaders, and sums them up into rows."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from loadertop.bench import ranking
from loadertop.bench.grid import Cell, Grid, cells_of, drop_twins
from loadertop.bench.progress import Progress
from loadertop.bench.results import Benchmark, Row, Trial, comparable_rates
from loadertop.bench.targets import Target
from loadertop.bench.trial import Outcome, run_trial
from loadertop.inprocess import record_quietly
from loadertop.recording.files import SUFFIX


@dataclass(frozen=True)
class Timing:
    batches: int | None
    warmup: int
    repeats: int
    step_s: float
    device: str | None
    timeout_s: float
    keep: Path | None


def time_loaders(targets: Sequence[Target], grid: Grid, timing: Timing, progress: Progress) -> Benchmark:
    """Every row has its first repeat before any has its second, so that a drifting machine favours none.

    Raises OSError if a recording cannot be written.
    """
    cells = cells_of(targets, grid)
    for repeat in range(timing.repeats):
        for cell in list(cells):
            if cell in cells and not cell.error:
                done = sum(len(each.outcomes) for each in cells)
                total = sum(len(each.outcomes) if each.error else timing.repeats for each in cells)
                progress.begin(cell.title, done, total)
                cell.outcomes.append(_run(cell, repeat, timing, progress))
                drop_twins(cells, cell)
    rows = tuple(map(_row, cells))
    best = ranking.winner(comparable_rates(rows))
    return Benchmark(rows, None if best is None else rows[best], timing.step_s, timing.device)


def _run(cell: Cell, repeat: int, timing: Timing, progress: Progress) -> Outcome:
    plan = {name: getattr(timing, name) for name in ("batches", "warmup", "step_s", "device", "timeout_s")}
    plan |= {"kind": "time", "settings": cell.wanted}
    if timing.keep is None:
        return run_trial(cell.target, plan, progress)
    with record_quietly(_free_path(timing.keep, cell, repeat)) as path:
        outcome = run_trial(cell.target, plan, progress)
    outcome.facts["recording"] = path and str(path)
    return outcome


def _free_path(folder: Path, cell: Cell, repeat: int) -> Path:
    settings = (f"{name.removeprefix('num_').partition('_')[0]}{value}" for name, value in cell.wanted.items())
    stem = "-".join([re.sub(r"\W+", "_", cell.target.name)[:48], *settings])
    return next(path for n in itertools.count(repeat + 1) if not (path := folder / f"{stem}-{n}{SUFFIX}").exists())


def _trial(outcome: Outcome) -> Trial:
    timed = outcome.result or {}
    samples, batches, seconds = timed.get("samples"), timed.get("batches"), timed.get("seconds")
    return Trial(
        init_s=outcome.facts.get("init_s"),
        first_batch_s=outcome.facts.get("first_batch_s"),
        warmup=timed.get("warmup"),
        batches=batches,
        samples=samples,
        samples_per_s=samples / seconds if seconds and samples is not None else None,
        batches_per_s=batches / seconds if seconds and batches else None,
        recording=outcome.facts.get("recording"),
    )


def _row(cell: Cell) -> Row:
    trials = tuple(map(_trial, cell.outcomes))
    # Repeats that went well say nothing of a target that then broke.
    has_rate = all(each.result for each in cell.outcomes)
    rated = trials if has_rate else ()
    notes = [note for each in cell.outcomes for note in each.notes]
    if cell.ignored:
        notes.append(f"cannot set {' or '.join(cell.ignored)}: the factory would have to take it")
    is_counted = all(each.samples is not None for each in rated)
    if not is_counted:
        notes.append("a batch's shape does not tell its number of samples")
    return Row(
        name=cell.target.name,
        workers=cell.settings.get("num_workers"),
        prefetch_factor=cell.settings.get("prefetch_factor"),
        batch_size=cell.settings.get("batch_size"),
        init_s=ranking.median(each.init_s for each in trials),
        first_batch_s=ranking.median(each.first_batch_s for each in trials),
        samples_per_s=ranking.median(each.samples_per_s for each in rated if is_counted),
        batches_per_s=ranking.median(each.batches_per_s for each in rated),
        spread=ranking.spread([(each.samples_per_s if is_counted else each.batches_per_s) or 0 for each in rated]),
        batch_s=ranking.times_of([each.result["waits"] for each in cell.outcomes if has_rate]),
        error=cell.error,
        notes=tuple(dict.fromkeys(notes)),
        trials=trials,
    )
