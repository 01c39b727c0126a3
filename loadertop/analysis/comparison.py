"""Two runs side by side: what was set differently, and which figures changed by more than noise."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from loadertop.analysis import blocks, bootstrap, wording
from loadertop.analysis.blocks import Blocks
from loadertop.analysis.figures import FIGURES, Figure
from loadertop.analysis.loader_view import LoaderView, Setting
from loadertop.analysis.matching import Pair
from loadertop.analysis.recording import Recording
from loadertop.analysis.snapshot import Snapshot

Result = Literal["better", "worse", "no_clear_change", "too_short", "unknown"]

# A long run has a narrow interval, and would call the least difference between two launches a change.
_THROUGHPUT_FLOOR = 0.03
_WAIT_FLOOR = 0.02
_TIME_FLOOR = 0.05
_LEAST_TIME_S = 0.0002
_LEAST_START_S = 0.05


@dataclass(frozen=True)
class Change:
    """`amount` is a difference for a share or a count, and for the rest a fraction of `before`."""

    figure: Figure
    before: float | None
    after: float | None
    result: Result
    amount: float | None = None
    interval: tuple[float, float] | None = None

    @property
    def is_clear(self) -> bool:
        return self.result in ("better", "worse")


@dataclass(frozen=True)
class Difference:
    name: str
    before: Setting
    after: Setting


@dataclass(frozen=True)
class LoaderComparison:
    before: LoaderView
    after: LoaderView
    counted: str  # what throughput counts: "samples", "items" or "batches"
    settings: tuple[Difference, ...]
    changes: dict[str, Change]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Comparison:
    before: Snapshot
    after: Snapshot
    differences: tuple[Difference, ...]
    loaders: tuple[LoaderComparison, ...]
    only_before: tuple[LoaderView, ...]
    only_after: tuple[LoaderView, ...]

    @property
    def main(self) -> LoaderComparison | None:
        """The pair with the earlier run's main loader. No other stands in for it."""
        return next((each for each in self.loaders if each.before is self.before.main_loader), None)


def compare(before: tuple[Recording, Snapshot], after: tuple[Recording, Snapshot], pairs: Sequence[Pair]) -> Comparison:
    counts = [blocks.block_count(*pair) for pair in pairs]
    old_blocks, new_blocks = (
        {pair[side].id: Blocks(pair[side], count) for pair, count in zip(pairs, counts, strict=True) if count}
        for side in (0, 1)
    )
    blocks.fill(*before, old_blocks)
    blocks.fill(*after, new_blocks)
    old_ids, new_ids = ({pair[side].id for pair in pairs} for side in (0, 1))
    return Comparison(
        before[1],
        after[1],
        _differences(_circumstances(before[1]), _circumstances(after[1])),
        tuple(_compare_loaders(old, new, old_blocks.get(old.id), new_blocks.get(new.id)) for old, new in pairs),
        tuple(loader for loader in before[1].loaders if loader.id not in old_ids),
        tuple(loader for loader in after[1].loaders if loader.id not in new_ids),
    )


def _circumstances(snapshot: Snapshot) -> dict[str, Setting]:
    return {
        "command": wording.command_line(snapshot.run),
        "host": snapshot.run.host,
        "usable_cores": snapshot.machine.usable_cores,
        "gpus": ", ".join(gpu.name for gpu in snapshot.machine.gpus) or None,
    }


def _settings(loader: LoaderView) -> dict[str, Setting]:
    own = {name: value for name, value in loader.settings.items() if name != "before_set"}
    return {"dataset": loader.dataset, "dataset_length": loader.length, **own}


def _differences(before: dict[str, Setting], after: dict[str, Setting]) -> tuple[Difference, ...]:
    pairs = (Difference(name, before.get(name), after.get(name)) for name in before | after)
    return tuple(each for each in pairs if each.before != each.after)


def _compare_loaders(
    old: LoaderView, new: LoaderView, old_blocks: Blocks | None, new_blocks: Blocks | None
) -> LoaderComparison:
    by_batches = old.spent.samples is None and new.spent.samples is None
    margins = bootstrap.margins(old_blocks, new_blocks, by_batches) if old_blocks and new_blocks else {}
    changes, notes = {}, []
    for name, figure in FIGURES.items():
        values = figure.of(old), figure.of(new)
        if name == "throughput" and by_batches:
            values = old.spent.batches_per_s, new.spent.batches_per_s
        changes[name] = _change(figure, *values, margins.get(name), _floor(figure, values[0] or 0, old))
    if old.unit != new.unit and not by_batches:
        throughput = changes["throughput"]
        changes["throughput"] = Change(throughput.figure, throughput.before, throughput.after, "unknown")
        notes.append("With batch_size=None an item may be a sample or a whole batch, so throughput is not compared.")
    if old.settings.get("batch_size") != new.settings.get("batch_size"):
        notes.append("The batch sizes differ, so the times of a batch are not like for like.")
    if old.epoch_count != new.epoch_count or old.spent.samples != new.spent.samples:
        notes.append("The runs differ in length, so start-up may weigh more in one's throughput and wait.")
    counted = "batches" if by_batches else f"{old.unit}s"
    return LoaderComparison(old, new, counted, _differences(_settings(old), _settings(new)), changes, tuple(notes))


def _change(
    figure: Figure, before: float | None, after: float | None, margins: bootstrap.Margins | None, floor: float
) -> Change:
    if before is None or after is None:
        return Change(figure, before, after, "unknown")
    direction: Result = "better" if (after > before) == (figure.kind == "rate") else "worse"
    if figure.kind == "count":
        return Change(figure, before, after, "no_clear_change" if before == after else direction, after - before)
    if figure.kind == "share":
        amount = after - before
    elif before > 0:
        amount = after / before - 1
    elif after == before:
        return Change(figure, before, after, "no_clear_change", 0)
    else:
        return Change(figure, before, after, "unknown")
    if margins is None:
        return Change(figure, before, after, "too_short", amount)
    if figure.kind == "share":
        low, high = (min(max(amount + margin, -1), 1) for margin in margins)
    else:
        low, high = ((1 + amount) * math.exp(margin) - 1 for margin in margins)
    is_clear = not low <= 0 <= high and abs(after - before) >= floor
    return Change(figure, before, after, direction if is_clear else "no_clear_change", amount, (low, high))


def _floor(figure: Figure, before: float, loader: LoaderView) -> float:
    """The least difference that is called a change. A small part is held against the whole that it belongs to."""
    if figure.kind != "time":
        return _WAIT_FLOOR if figure.kind == "share" else before * _THROUGHPUT_FLOOR
    if figure.name in ("startup", "worker_start", "worker_init"):
        return max(before * _TIME_FLOOR, _LEAST_START_S)
    whole = 0.0
    if figure.name in ("collate", "handover"):
        whole = loader.stages.fetch or 0
    elif figure.name == "sampler" or figure.name.startswith("wait_"):
        whole = loader.spent.time / max(loader.spent.batches, 1)
    return max(before * _TIME_FLOOR, whole * _TIME_FLOOR, _LEAST_TIME_S)
