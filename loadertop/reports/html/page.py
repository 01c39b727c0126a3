"""The page: the answer first, then each loader, then the machine."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import datetime, timezone
from importlib import resources

import loadertop
from loadertop.analysis import stalls, units, wording
from loadertop.analysis.history import History, history
from loadertop.analysis.loader_view import LoaderView
from loadertop.analysis.recording import Recording
from loadertop.analysis.snapshot import RunView, Snapshot
from loadertop.analysis.verdict import NO_LOADER_ADVICE, verdict
from loadertop.reports.as_text import how_it_went
from loadertop.reports.html import charts, diagnosis, loader_section
from loadertop.reports.html.markup import Content, Markup, bar, facts, table, tag

_MOST_SECTIONS = 8
_MOST_LISTED = 200
_MOST_STALLS = 20
_GLYPHS = {"unknown": "?", "good": "✓", "warning": "▲", "critical": "✕"}
_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_TERMS = (
    ("wait", "Time that the training loop spends inside the loader, start-up and shutdown included."),
    ("compute", "Time from a batch's delivery to the next request."),
    ("fetch", "A worker's time to make one batch: its samples, then collate."),
    ("hand-over", "From the end of a fetch to a usable batch: pickling, the pipe, unpickling, pinning."),
    ("blame", "Wait, charged to the worker whose batch the loop was waiting for."),
    ("stall", "A fetch or hand-over that takes far longer than is usual for its loader."),
)


def page(recording: Recording, snapshot: Snapshot) -> Iterator[bytes]:
    by_weight = snapshot.by_weight()
    shown = by_weight[:_MOST_SECTIONS]
    past = history(recording, snapshot, shown)
    style = Markup(resources.files(__package__).joinpath("style.css").read_text(encoding="utf-8"))
    head = tag("head", _HEAD, tag("title", f"loadertop: {wording.command_line(snapshot.run)}"), tag("style", style))
    main = tag(
        "main",
        _header(snapshot.run),
        _verdict(snapshot),
        tag("ul.card.notes", [tag("li", note) for note in snapshot.run.notes]) if snapshot.run.notes else None,
        diagnosis.findings(snapshot),
        _stalls(snapshot),
        _loaders(snapshot, by_weight) if len(by_weight) > 1 else None,
        [loader_section.section(recording, snapshot, loader, past.loaders[loader.id]) for loader in shown],
        _machine(snapshot, past),
        tag(
            "footer", facts(_TERMS), tag("p", f"{units.UNKNOWN} is unknown. Made by loadertop {loadertop.__version__}.")
        ),
    )
    yield f"<!doctype html>\n{tag('html', head, tag('body', main), lang='en')}\n".encode()


def _header(run: RunView) -> Markup:
    began = None if run.began is None else f"began {datetime.fromtimestamp(run.began, timezone.utc):%Y-%m-%d %H:%M} UTC"
    parts = (how_it_went(run), began, run.host and f"on {run.host}")
    return tag(
        "header",
        tag("p.brand", "loadertop"),
        tag("h1", wording.command_line(run)),
        tag("p.quiet", " · ".join(filter(None, parts))),
    )


def _verdict(snapshot: Snapshot) -> Markup:
    answer = verdict(snapshot, snapshot.main_loader)
    return tag(
        f"div.card.verdict.{answer.severity}",
        tag("span.glyph", _GLYPHS[answer.severity], role="img", aria_label=answer.severity),
        tag(
            "div",
            tag("strong", answer.headline),
            tag("p", answer.detail) if answer.detail else None,
            None if snapshot.loaders else tag("ul", [tag("li", advice) for advice in NO_LOADER_ADVICE]),
        ),
    )


def _stalls(snapshot: Snapshot) -> Markup | None:
    if not snapshot.stalls:
        return None
    count = sum(loader.stall_count for loader in snapshot.loaders)
    longest = sorted(snapshot.stalls, key=lambda stall: -stall.duration)[:_MOST_STALLS]
    rows: list[tuple[Content, ...]] = []
    for stall in sorted(longest, key=lambda stall: stall.start):
        loader = snapshot.loader(stall.loader)
        rows.append(
            (
                units.clock(stall.start, 1),
                [units.duration(stall.duration), tag("span.flag.critical", "not over") if stall.is_ongoing else None],
                [
                    tag("span.prose", f"{stalls.who(stall.worker)} {stalls.where(stall, loader)}"),
                    diagnosis.stack(stall),
                ],
                units.count(None if stall.epoch is None else stall.epoch + 1),
                wording.loader_title(snapshot, loader) if loader else units.UNKNOWN,
            )
        )
    title = units.plural(count, "stall") + (f", of which the longest {len(rows)}" if count > len(rows) else "")
    return tag("div.card", tag("h3", title), table(("at", "lasted", "what", "epoch", "loader"), rows, range(5)))


def _loaders(snapshot: Snapshot, by_weight: list[LoaderView]) -> Markup:
    rows = []
    for at, loader in enumerate(by_weight[:_MOST_LISTED]):
        title, spent = wording.loader_title(snapshot, loader), loader.spent
        rows.append(
            (
                tag("a", title, href=f"#loader-{loader.id}") if at < _MOST_SECTIONS else title,
                [units.percent(spent.wait_share), bar(spent.wait_share or 0, "wait")],
                " ".join(loader_section.pace(loader)),
                units.duration(spent.time),
                *map(units.count, (loader.num_workers, spent.batches, loader.stall_count)),
            )
        )
    title = units.plural(len(by_weight), "loader")
    title += f", of which the busiest {len(rows)}" if len(rows) < len(by_weight) else ""
    headings = ("loader", "wait", "throughput", "time", "workers", "batches", "stalls")
    return tag("div.card", tag("h3", title), table(headings, rows))


def _machine(snapshot: Snapshot, past: History) -> Markup:
    machine = snapshot.machine
    used = "not sampled" if machine.mean_job_cpu is None else f"{machine.mean_job_cpu:.2f} cores on average"
    pairs = [
        ("the job's CPU", used),
        ("usable cores", units.UNKNOWN if machine.usable_cores is None else f"{machine.usable_cores:g}"),
        ("memory", units.size(machine.memory_total)),
        ("/dev/shm", units.size(machine.shm_total)),
    ]
    pairs += [(f"GPU {gpu.number}", f"{gpu.name}, {units.percent(gpu.mean_busy)} busy") for gpu in machine.gpus]
    if not machine.gpus:
        pairs.append(("GPU", f"none ({machine.no_gpu_reason})" if machine.no_gpu_reason else "not sampled"))
    title = f"Machine {snapshot.hosts[snapshot.focus].run.host}" if snapshot.hosts[1:] else "Machine"
    drawn = list(_machine_charts(snapshot, past))
    return tag("section", tag("h2", title), tag("div.card", tag("div.charts", drawn) if drawn else None, facts(pairs)))


def _machine_charts(snapshot: Snapshot, past: History) -> Iterator[Markup]:
    kinds: dict[str, tuple[str, str, Callable[[float], str], int, float]] = {
        "gpu_busy": ("GPU", "busy, mean of all", units.percent, 1000, 1),
        "job_cpu": ("CPU", "cores that the job uses", lambda cores: f"{cores:g}", 1000, 1),
        "disk_read": ("Disk", "read a second", units.short_size, 1024, 1 << 20),
        "memory": ("Memory", "in use", units.short_size, 1024, 1 << 20),
        "shm": ("/dev/shm", "in use", units.short_size, 1024, 1 << 20),
    }
    for name, (title, note, spell, base, least_top) in kinds.items():
        if name in past.machine:
            values = past.machine[name].tolist()
            top = charts.round_top(max([least_top, *(value for value in values if value > 0)]), base)
            yield charts.chart(title, note, "machine", values, top, spell, snapshot.time)
