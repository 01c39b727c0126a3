"""The named figures of a loader. `--fail-if` and `compare --json` use these names, so they are permanent."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from loadertop.analysis import units
from loadertop.analysis.loader_view import LoaderView

Kind = Literal["rate", "share", "time", "count"]


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    kind: Kind
    of: Callable[[LoaderView], float | None]

    def spell(self, value: float | None) -> str:
        if self.kind == "share":
            return units.UNKNOWN if value is None else f"{value:.1%}"
        return {"rate": units.rate, "time": units.duration, "count": units.count}[self.kind](value)


def _startup(loader: LoaderView) -> float | None:
    return loader.spent.startup / loader.epoch_count if loader.epoch_count else None


def _percentiles(name: str, latency: str) -> list[Figure]:
    def figure(rank: str) -> Figure:
        return Figure(
            f"{name}_{rank}", f"{name} {rank}", "time", lambda loader: getattr(getattr(loader, latency), rank, None)
        )

    return [figure(rank) for rank in ("p50", "p95", "p99")]


FIGURES = {
    figure.name: figure
    for figure in (
        Figure("throughput", "throughput", "rate", lambda loader: loader.spent.samples_per_s),
        Figure("wait", "wait", "share", lambda loader: loader.spent.wait_share),
        Figure("gpu_idle", "GPU idle", "share", lambda loader: loader.gpu_idle_share),
        *_percentiles("wait", "waits"),
        Figure("compute", "compute a step", "time", lambda loader: loader.steps.mean if loader.steps else None),
        Figure("fetch", "fetch", "time", lambda loader: loader.stages.fetch),
        *_percentiles("fetch", "fetch"),
        Figure("sampler", "sampler", "time", lambda loader: loader.stages.sampler),
        Figure("collate", "collate", "time", lambda loader: loader.stages.collate),
        Figure("handover", "hand-over", "time", lambda loader: loader.stages.handover),
        Figure("startup", "start-up an epoch", "time", _startup),
        Figure("worker_start", "worker start", "time", lambda loader: loader.stages.worker_start),
        Figure("worker_init", "worker_init_fn", "time", lambda loader: loader.stages.worker_init),
        Figure("stalls", "stalls", "count", lambda loader: loader.stall_count),
        Figure("errors", "errors", "count", lambda loader: loader.errors),
    )
}
