"""All that the page says about one loader."""

from __future__ import annotations

from collections.abc import Iterator

from loadertop.analysis import units, wording
from loadertop.analysis.closeup import close_up
from loadertop.analysis.findings.imbalance import STRAGGLER_SLOWDOWN
from loadertop.analysis.history import LoaderHistory
from loadertop.analysis.loader_view import Latency, LoaderView, StallView, State, WorkerView
from loadertop.analysis.recording import Recording
from loadertop.analysis.snapshot import Snapshot
from loadertop.reports.as_text import setting_text
from loadertop.reports.html import charts, diagnosis, loader_lanes
from loadertop.reports.html.markup import Content, Markup, bar, facts, table, tag

_MOST_WORKERS = 64
_MOST_UNFOLDED_WORKERS = 16
_MOST_EPOCHS = 20
_MOST_EPOCH_MARKS = 40
_MOST_SAMPLES = 8
_LATENCY_HEADINGS = ("mean", "p50", "p95", "p99", "max")


def section(recording: Recording, snapshot: Snapshot, loader: LoaderView, history: LoaderHistory) -> Markup:
    found = [stall for stall in snapshot.stalls if stall.loader == loader.id]
    workers = sorted(sorted(loader.workers, key=lambda each: -each.blame)[:_MOST_WORKERS], key=lambda each: each.id)
    numbers = [worker.id for worker in workers]
    detail = close_up(recording, snapshot, loader, numbers)
    has_gaps = snapshot.run.damaged_frames or snapshot.run.dropped_events
    is_cut = len(workers) < len(loader.workers)
    return tag(
        "section",
        tag("h2", wording.loader_title(snapshot, loader)),
        tag("div.tiles", _tiles(loader)),
        tag("div.card", tag("div.charts", _charts(snapshot, loader, history, found))),
        tag(
            "div.card",
            tag("h3", "Workers" if workers else "The loop"),
            tag("p.quiet", f"The {len(workers)} of {len(loader.workers):,} with the most blame.") if is_cut else None,
            _worker_tables(workers),
            loader_lanes.whole_run(history, numbers, found, snapshot.time),
            loader_lanes.close_up(detail) if detail else None,
            tag("p.quiet", "The recording has gaps, so a blank may be unknown and not idle.") if has_gaps else None,
        ),
        diagnosis.inside(loader),
        tag("div.pair", _times(loader), _slowest_samples(loader)),
        _epochs(loader),
        _settings(loader),
        id=f"loader-{loader.id}",
    )


def pace(loader: LoaderView) -> tuple[str, str]:
    if loader.spent.samples is None:
        return units.rate(loader.spent.batches_per_s), "batches/s"
    return units.rate(loader.spent.samples_per_s), f"{loader.unit}s/s"


def _tile(name: str, value: str, unit: str, *remarks: Content) -> Markup:
    return tag("div.card.tile", tag("span.quiet", name), tag("p", tag("strong", value), f" {unit}"), remarks)


def _tiles(loader: LoaderView) -> Iterator[Markup]:
    spent = loader.spent
    split = f"{units.duration(spent.wait)} against {units.duration(spent.compute)} of compute"
    yield _tile("Waiting for data", units.percent(spent.wait_share), "of the time", tag("small", split))
    if loader.gpu_idle is not None:
        idle = tag("small", f"{units.duration(loader.gpu_idle)} of that wait")
        yield _tile("GPU idle for data", units.percent(loader.gpu_idle_share), "of the time", idle)
    got = units.plural(spent.batches, "batch")
    got += "" if spent.samples is None else f", {units.plural(spent.samples, loader.unit)}"
    yield _tile("Throughput", *pace(loader), tag("small", got))
    epochs = f"over {units.plural(loader.epoch_count, 'epoch')}"
    yield _tile("Start-up", units.duration(spent.startup), "of the wait", tag("small", epochs))
    errors = f"and {units.plural(loader.errors, 'error')}" if loader.errors else "and no errors"
    yield _tile("Stalls", units.count(loader.stall_count), "", tag("small", errors))


def _charts(snapshot: Snapshot, loader: LoaderView, history: LoaderHistory, found: list[StallView]) -> Iterator[Markup]:
    duration = snapshot.time
    has_marks = duration > 0 and 1 < loader.epoch_count <= _MOST_EPOCH_MARKS
    marks = (
        duration,
        loader_lanes.stretches(found, duration),
        [e.start / duration for e in loader.epochs if has_marks],
    )
    key = ", ".join(text for text, shows in (("dashes begin epochs", has_marks), ("red is a stall", found)) if shows)
    note = "share of the loop's time" + (f"; {key}" if key else "")
    yield charts.chart("Wait", note, "wait", history.wait_share.tolist(), 1, units.percent, *marks)
    rates = history.throughput.tolist()
    top = charts.round_top(max((rate for rate in rates if rate > 0), default=0))
    yield charts.chart("Throughput", pace(loader)[1], "work", rates, top, lambda rate: f"{rate:,.10g}", *marks)


def _latency_cells(latency: Latency | None) -> list[str]:
    return [units.duration(getattr(latency, name, None)) for name in ("mean", "p50", "p95", "p99", "most")]


def _flags(worker: WorkerView) -> list[Markup]:
    flags = [tag("span.flag.critical", "died")] if worker.doing.state is State.DIED else []
    flags += [tag("span.flag.critical", "stalled")] if worker.doing.stall else []
    if (worker.slowdown or 0) >= STRAGGLER_SLOWDOWN:
        flags.append(tag("span.flag.warning", f"{worker.slowdown:.1f}× as slow"))
    return flags


def _worker_tables(workers: list[WorkerView]) -> Content:
    if len(workers) <= _MOST_UNFOLDED_WORKERS:
        return _worker_table(workers) if workers else None
    notable = sorted(workers, key=lambda each: (not _flags(each), -each.blame))[: _MOST_UNFOLDED_WORKERS // 2]
    summary = tag("summary", f"These {len(notable)} are flagged or most blamed. Show all {len(workers)}")
    return [_worker_table(notable), tag("details", summary, _worker_table(workers))]


def _worker_table(workers: list[WorkerView]) -> Markup:
    return table(
        ("worker", "blame", "blamed wait", "batches", "fetch mean", *_LATENCY_HEADINGS[1:]),
        (
            (
                [str(worker.id), _flags(worker)],
                [units.percent(worker.blame_share), bar(worker.blame_share or 0, "wait")],
                units.duration(worker.blame),
                units.count(worker.batches),
                *_latency_cells(worker.fetch),
            )
            for worker in workers
        ),
    )


def _times(loader: LoaderView) -> Markup:
    spreads = (("wait", loader.waits), ("compute", loader.steps), ("fetch", loader.fetch))
    stages = [(name, time) for name, time in wording.stage_times(loader.stages) if time is not None and name != "fetch"]
    rows = [(name, *_latency_cells(latency)) for name, latency in spreads]
    rows += [(name, units.duration(time), "", "", "", "") for name, time in stages]
    return tag("div.card", tag("h3", "Stages"), table(("stage", *_LATENCY_HEADINGS), rows))


def _slowest_samples(loader: LoaderView) -> Markup | None:
    if not loader.slowest_samples:
        return None
    rows = [
        (
            [loader.sample_name(each.index), tag("small.path", each.path) if each.path else None],
            str(each.worker) if loader.workers else "loop",
            units.duration(each.seconds),
        )
        for each in loader.slowest_samples[:_MOST_SAMPLES]
    ]
    return tag("div.card", tag("h3", "Slowest samples"), table(("sample", "worker", "time"), rows))


def _epochs(loader: LoaderView) -> Markup | None:
    if not loader.epochs:
        return None
    # The first stays, since it is the one that differs.
    shown = (loader.epochs[0], *loader.epochs[1:][1 - _MOST_EPOCHS :])
    rows: list[tuple[Content, ...]] = [
        (
            [str(epoch.number + 1), None if epoch.status == "complete" else tag("span.flag", epoch.status)],
            [units.percent(epoch.spent.wait_share), bar(epoch.spent.wait_share or 0, "wait")],
            units.rate(epoch.spent.batches_per_s if loader.spent.samples is None else epoch.spent.samples_per_s),
            units.count(epoch.spent.batches),
            units.clock(epoch.start, 1),
            *map(units.duration, (epoch.spent.startup, epoch.first_batch, epoch.spent.shutdown)),
        )
        for epoch in shown
    ]
    return tag(
        "div.card",
        tag("h3", "Epochs"),
        tag("p.quiet", f"{len(shown)} of {loader.epoch_count:,}.") if len(shown) < loader.epoch_count else None,
        table(("epoch", "wait", pace(loader)[1], "batches", "began", "start-up", "first batch", "shutdown"), rows),
    )


def _settings(loader: LoaderView) -> Markup:
    pairs = [("dataset", loader.dataset or units.UNKNOWN), ("length", units.count(loader.length))]
    pairs += [(name, setting_text(value)) for name, value in loader.settings.items()]
    pairs += [("made at", loader.site)] if loader.site else []
    return tag("div.card", tag("h3", "Settings"), facts(pairs))
