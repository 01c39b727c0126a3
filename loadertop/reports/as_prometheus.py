"""A snapshot as Prometheus metrics. Dashboards depend on the names: add to them, and never change or remove one."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from loadertop.analysis.loader_view import LoaderView
from loadertop.analysis.snapshot import Snapshot

_Reading = Callable[[LoaderView], float | None]
_COUNTERS: dict[str, tuple[str, _Reading]] = {
    "batches": ("Batches delivered to the loop", lambda loader: loader.spent.batches),
    "samples": ("Samples delivered to the loop", lambda loader: loader.spent.samples),
    "wait_seconds": ("Time that the loop waited for data", lambda loader: loader.spent.wait),
    "compute_seconds": ("Time between batches", lambda loader: loader.spent.compute),
    "epochs": ("Epochs begun", lambda loader: loader.epoch_count),
    "stalls": ("Stalls", lambda loader: loader.stall_count),
    "errors": ("Requests for a batch that raised", lambda loader: loader.errors),
}
_GAUGES: dict[str, tuple[str, _Reading]] = {
    "wait_ratio": ("Wait's share of the last 10 s", lambda loader: getattr(loader.recent, "wait_share", None)),
    "gpu_idle_ratio": ("The share of the run that the GPU was idle for data", lambda loader: loader.gpu_idle_share),
    "workers": ("num_workers", lambda loader: loader.num_workers),
}
_LABELS = ["loader", "rank"]


def metrics(snapshot: Snapshot) -> Iterator[Metric]:
    """What is not known has no sample."""
    labels = {loader.id: [loader.name, str(loader.rank)] for loader in snapshot.loaders}
    for kind, readings in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
        for name, (meaning, read) in readings.items():
            family = kind(f"loadertop_{name}", meaning, labels=_LABELS)
            for loader in snapshot.loaders:
                if (value := read(loader)) is not None:
                    family.add_metric(labels[loader.id], value)
            yield family
    stalled = GaugeMetricFamily("loadertop_stalled_seconds", "The longest stall that is going on", labels=_LABELS)
    fetches = CounterMetricFamily("loadertop_worker_fetches", "Batches made", labels=[*_LABELS, "worker"])
    fetching = CounterMetricFamily("loadertop_worker_fetch_seconds", "Time making them", labels=[*_LABELS, "worker"])
    for loader in snapshot.loaders:
        own = [stall.duration for stall in snapshot.stalls if stall.is_ongoing and stall.loader == loader.id]
        stalled.add_metric(labels[loader.id], max(own, default=0))
        for worker in loader.workers:
            if worker.fetch:
                fetches.add_metric([*labels[loader.id], str(worker.id)], worker.fetch.count)
                fetching.add_metric([*labels[loader.id], str(worker.id)], worker.fetch.count * worker.fetch.mean)
    findings = GaugeMetricFamily("loadertop_finding", "1 for each finding", labels=[*_LABELS, "id", "severity"])
    for finding in snapshot.findings:
        findings.add_metric([*labels[finding.loader], finding.id, finding.severity], 1)
    is_up = snapshot.run.state == "running"
    yield from (stalled, fetches, fetching, findings)
    yield GaugeMetricFamily("loadertop_recording", "1 while the recorder is writing", value=is_up)
