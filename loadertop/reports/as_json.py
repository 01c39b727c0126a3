"""`report --json`. Programs depend on these keys: add to them, and never change or remove one."""

from __future__ import annotations

from typing import Any

from msgspec.structs import asdict

from loadertop.analysis.code import place_of
from loadertop.analysis.loader_view import LOOP, EpochView, Latency, LoaderView, StallView, WorkerView
from loadertop.analysis.snapshot import Finding, MachineView, RunView, Snapshot
from loadertop.analysis.verdict import verdict

SCHEMA = 1
_MOST_HOT_SPOTS = 20


def report(snapshot: Snapshot) -> dict[str, Any]:
    answer = verdict(snapshot, snapshot.main_loader)
    loaders = {loader.id: loader for loader in snapshot.loaders}
    return {
        "schema": SCHEMA,
        "run": run_facts(snapshot.run),
        "verdict": f"{answer.headline} {answer.detail}".strip(),
        "loaders": [_loader(snapshot, loader) for loader in snapshot.loaders],
        "stalls": [_stall(stall, loaders.get(stall.loader)) for stall in snapshot.stalls],
        "findings": [_finding(each, loaders[each.loader]) for each in snapshot.findings],
        "silenced_findings": [_finding(each, loaders[each.loader]) for each in snapshot.silenced],
        "machine": _machine(snapshot.machine),
        "recorders": [
            {"file": host.run.path, "host": host.run.host, "state": host.run.state, "machine": _machine(host.machine)}
            for host in snapshot.hosts
        ],
    }


def run_facts(run: RunView) -> dict[str, Any]:
    return {
        "command": list(run.command),
        "state": run.state,
        "exit_code": run.exit_code,
        "signal": run.signal,
        "duration_s": rounded(run.duration),
        "dropped_events": run.dropped_events,
        "damaged_frames": run.damaged_frames,
        "id": run.run_id,
        "host": run.host,
        "notes": list(run.notes),
        "set": run.overrides,
    }


def rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 6)


def in_ms(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds * 1e3, 3)


def _latency(latency: Latency | None) -> dict[str, float | None]:
    names = {"mean": "mean", "p50": "p50", "p95": "p95", "p99": "p99", "max": "most"}
    return {key: in_ms(getattr(latency, name, None)) for key, name in names.items()}


def _loader(snapshot: Snapshot, loader: LoaderView) -> dict[str, Any]:
    spent, fetches = loader.spent, loader.profile.select()
    split = loader.costs["all"].split if loader.costs else None
    return {
        "id": loader.id,
        "name": loader.name,
        "rank": loader.rank,
        "host": snapshot.hosts[loader.host].run.host,
        "gpu": {"uuid": loader.gpu, "index": getattr(snapshot.gpu_of(loader), "number", None)} if loader.gpu else None,
        "num_workers": loader.num_workers,
        "settings": loader.settings,
        "inside": loader.inside,
        "epochs": loader.epoch_count,
        "batches": spent.batches,
        "samples": spent.samples,
        "errors": loader.errors,
        "stalls": loader.stall_count,
        "wait_s": rounded(spent.wait),
        "startup_s": rounded(spent.startup),
        "shutdown_s": rounded(spent.shutdown),
        "gpu_idle_s": rounded(loader.gpu_idle),
        "compute_s": rounded(spent.compute),
        "samples_per_s": rounded(spent.samples_per_s),
        "batch_bytes": rounded(loader.batch_bytes),
        "ready_batches": rounded(loader.mean_ready),
        "fetch_ms": _latency(loader.fetch),
        "stages_ms": {name: in_ms(seconds) for name, seconds in asdict(loader.stages).items()},
        "workers": [_worker(worker) for worker in loader.workers],
        "epoch_details": [_epoch(epoch) for epoch in loader.epochs],
        "slowest_samples": [
            {
                "index": sample.index,
                "ms": in_ms(sample.seconds),
                "worker": _worker_id(sample.worker),
                "path": sample.path,
            }
            for sample in loader.slowest_samples
        ],
        "hot_spots": [
            {"function": spot.function, "file": spot.file, "line": spot.line, "share": rounded(spot.share)}
            for spot in fetches.functions[:_MOST_HOT_SPOTS]
        ],
        "transforms": [{"name": name, "share": rounded(share)} for name, share in fetches.transforms[:_MOST_HOT_SPOTS]],
        "profile": {"stacks": loader.profile.looks, "estimated": loader.profile.is_estimated},
        "fetch_shares": {name: rounded(getattr(split, name, None)) for name in ("cpu", "queued", "blocked")},
        "stages": [
            {
                "path": list(stage.path),
                "where": "workers" if stage.in_workers else "loop",
                "count": stage.count,
                "total_s": rounded(stage.time),
            }
            for stage in loader.own_stages
        ],
    }


def _finding(finding: Finding, loader: LoaderView) -> dict[str, Any]:
    return {
        "id": finding.id,
        "severity": finding.severity,
        "loader": loader.name,
        "rank": loader.rank,
        "summary": finding.summary,
        "fix": finding.fix,
        "lost_s": rounded(finding.lost),
        "recent_only": finding.period is not None,
        "evidence": {name: rounded(fact) if type(fact) is float else fact for name, fact in finding.evidence.items()},
    }


def _worker_id(worker: int) -> int | None:
    return None if worker == LOOP else worker


def _worker(worker: WorkerView) -> dict[str, Any]:
    return {
        "id": worker.id,
        "batches": worker.batches,
        "blamed_wait_s": rounded(worker.blame),
        "fetch_ms": _latency(worker.fetch),
    }


def _epoch(epoch: EpochView) -> dict[str, Any]:
    return {
        "epoch": epoch.number,
        "start_s": rounded(epoch.start),
        "batches": epoch.spent.batches,
        "samples": epoch.spent.samples,
        "wait_s": rounded(epoch.spent.wait),
        "startup_s": rounded(epoch.spent.startup),
        "compute_s": rounded(epoch.spent.compute),
        "samples_per_s": rounded(epoch.spent.samples_per_s),
    }


def _stall(stall: StallView, loader: LoaderView | None) -> dict[str, Any]:
    return {
        "loader": loader.name if loader else None,
        "rank": loader.rank if loader else None,
        "worker": _worker_id(stall.worker),
        "sample": stall.sample,
        "phase": stall.state.name.lower(),
        "start_s": rounded(stall.start),
        "duration_s": rounded(stall.duration),
        "ongoing": stall.is_ongoing,
        "finished": not (stall.is_ongoing or stall.is_unfinished),
        "path": stall.path,
        "holds_gil": stall.holds_gil,
        "thread_state": stall.thread_state,
        "wchan": stall.wchan,
        "stack": [place_of(frame) for frame in stall.stack],
    }


def _machine(machine: MachineView) -> dict[str, Any]:
    return {
        "usable_cores": rounded(machine.usable_cores),
        "mean_cores_used": rounded(machine.mean_job_cpu),
        "gpus": [
            {
                "index": gpu.number,
                "name": gpu.name,
                "mean_utilization": rounded(gpu.mean_busy),
                "memory_used_bytes": gpu.memory_used,
                "memory_total_bytes": gpu.memory_total,
                "power_w": rounded(gpu.watts),
            }
            for gpu in machine.gpus
        ],
    }
