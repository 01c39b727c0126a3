"""The rows of a benchmark: each target under each combination of the settings that apply to it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from loadertop.analysis.units import plural
from loadertop.bench.targets import Target
from loadertop.bench.trial import Outcome


@dataclass(frozen=True)
class Grid:
    """An empty axis leaves that setting to the target."""

    workers: Sequence[int] = ()
    prefetch_factors: Sequence[int] = ()
    batch_sizes: Sequence[int] = ()

    def combinations(self) -> list[dict[str, int]]:
        axes = {"num_workers": self.workers, "prefetch_factor": self.prefetch_factors, "batch_size": self.batch_sizes}
        found: list[dict[str, int]] = []
        for pairs in itertools.product(*([(name, value) for value in axis] for name, axis in axes.items() if axis)):
            settings = dict(pairs)
            if settings.get("num_workers") == 0:
                settings.pop("prefetch_factor", None)
            if settings not in found:
                found.append(settings)
        return found


@dataclass(eq=False)
class Cell:
    target: Target
    wanted: dict[str, int]
    outcomes: list[Outcome] = field(default_factory=list)

    @property
    def settings(self) -> dict[str, Any]:
        """Those that held. Of a trial that failed before it had a loader, those that were asked for."""
        told = self._told()
        return dict(told["values"] if told else self.wanted)

    @property
    def ignored(self) -> list[str]:
        told = self._told()
        return [name for name in self.wanted if name not in told["applies"]] if told else []

    @property
    def error(self) -> str | None:
        return next((each.error for each in self.outcomes if each.error), None)

    @property
    def title(self) -> str:
        wanted, settings = self.wanted, self.settings
        held = [settings.get(name) if name in wanted else None for name in ("prefetch_factor", "batch_size")]
        return title(self.target.name, settings.get("num_workers"), *held)

    def is_same_as(self, tried: Cell) -> bool:
        """Whether it differs from a cell that has run only in settings that have no effect there."""
        if self.target is not tried.target or not tried._told():
            return False
        idle = set(tried.ignored)
        if not tried.settings["num_workers"]:
            idle.add("prefetch_factor")
        return all(self.wanted.get(name) == tried.wanted.get(name) for name in {*self.wanted, *tried.wanted} - idle)

    def _told(self) -> Any:
        return self.outcomes[0].facts.get("settings") if self.outcomes else None


def cells_of(targets: Sequence[Target], grid: Grid) -> list[Cell]:
    return [Cell(target, settings) for target in targets for settings in grid.combinations()]


def drop_twins(cells: list[Cell], tried: Cell) -> None:
    cells[:] = [cell for cell in cells if cell.outcomes or not cell.is_same_as(tried)]


def title(name: str, workers: int | None, prefetch_factor: int | None, batch_size: int | None) -> str:
    parts = [
        workers is not None and plural(workers, "worker"),
        prefetch_factor and f"prefetch {prefetch_factor}",
        batch_size and f"batch {batch_size}",
    ]
    said = ", ".join(part for part in parts if part)
    return f"{name} ({said})" if said else name
