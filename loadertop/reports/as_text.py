"""The report that people read, and its short forms: the closing summary and the headless status line."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rich.text import Text

from loadertop.analysis import code, stalls, units, wording
from loadertop.analysis.loader_view import LoaderView, Setting
from loadertop.analysis.snapshot import MachineView, RunView, Snapshot
from loadertop.analysis.units import printable
from loadertop.analysis.verdict import NO_LOADER_ADVICE, verdict
from loadertop.reports import diagnosis_text
from loadertop.reports.text import SEVERITY_STYLES, line, table

_MOST_ROWS = 10
_MOST_RANKS = 16
_MOST_TRACEBACK_LINES = 200
_COLOUR_CODES = re.compile(r"\x1b\[[0-9;:]*m")
_TRACEBACK = re.compile(r"(\[rank\d+\]: )?( *\+ Exception Group )?Traceback \(most recent call last\):")
_CHAINED = ("During handling of the above", "The above exception was the direct cause")


def full_report(snapshot: Snapshot) -> Iterator[Text]:
    yield from _opening(snapshot)
    yield from diagnosis_text.findings(snapshot)
    for loader in _one_rank_each(snapshot):
        yield line()
        yield from _ranks(snapshot, loader)
        yield from _loader_totals(snapshot, loader)
        yield from _loader_details(loader)
        yield from diagnosis_text.inside(loader)
    yield from _stalls(snapshot)
    yield line()
    if len(snapshot.hosts) > 1:
        yield line(f"On {snapshot.hosts[snapshot.focus].run.host}:", "bold")
    yield from _machine(snapshot.machine)


def summary(snapshot: Snapshot) -> Iterator[Text]:
    yield from _opening(snapshot)
    for loader in snapshot.by_weight()[:4]:
        yield from _loader_totals(snapshot, loader)
    if len(snapshot.loaders) > 4:
        yield line(f"and {units.plural(len(snapshot.loaders) - 4, 'more loader')}", "dim")
    if others := [each.id for each in snapshot.findings[1:] if each.severity != "info"]:
        yield line(f"Also found: {', '.join(dict.fromkeys(others))}. `loadertop report` has the details.", "yellow")


def status_line(snapshot: Snapshot) -> str:
    loader = snapshot.main_loader
    parts = [units.clock(snapshot.time)]
    if loader:
        spent = loader.recent or loader.spent
        parts += [
            loader.name,
            wording.progress(loader),
            _pace(loader, recent=True),
            f"wait {units.percent(spent.wait_share)}",
        ]
    answer = verdict(snapshot, loader)
    if loader is None or answer.severity == "critical":
        parts.append(answer.headline)
    elif snapshot.lead:
        parts.append(snapshot.lead.id)
    return printable("  ".join(parts))


def last_words(snapshot: Snapshot) -> list[str]:
    """The traceback that a failed job ended with, or else its last lines."""
    lines = [printable(_COLOUR_CODES.sub("", text).expandtabs()) for text in wording.output_lines(snapshot.output)]
    while lines and not lines[-1].strip():
        lines.pop()
    starts = [at for at, text in enumerate(lines) if _TRACEBACK.search(text) and not text.startswith("Original")]
    if not starts:
        return lines[-_MOST_ROWS:]
    while len(starts) > 1 and any(mark in text for text in lines[starts[-1] - 3 : starts[-1]] for mark in _CHAINED):
        starts.pop()
    # torchrun's own traceback follows that of the rank which failed, and says less.
    if len(starts) > 1 and any("ChildFailedError" in text for text in lines[starts[-1] :]):
        starts.pop()
    return lines[starts[-1] :][-_MOST_TRACEBACK_LINES:]


def how_it_went(run: RunView) -> str:
    lasted = f"{'for' if run.state == 'running' else 'after'} {units.duration(run.duration)}"
    return (
        f"interrupted {lasted}: {run.end_reason}" if run.state == "interrupted" else f"{wording.outcome(run)} {lasted}"
    )


def setting_text(value: Setting) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _opening(snapshot: Snapshot) -> Iterator[Text]:
    run, answer = snapshot.run, verdict(snapshot, snapshot.main_loader)
    yield Text.assemble(line(wording.command_line(run), "bold"), line(f": {how_it_went(run)}"))
    headline = line(answer.headline, SEVERITY_STYLES[answer.severity])
    if snapshot.lead:
        yield from (headline, line(f"Fix: {answer.detail}"))
    else:
        yield Text.assemble(headline, line(f" {answer.detail}".rstrip()))
    if not snapshot.loaders:
        yield from (line(f"  {advice}") for advice in NO_LOADER_ADVICE)
    yield from (line(f"Note: {note}", "yellow") for note in run.notes)


def _one_rank_each(snapshot: Snapshot) -> list[LoaderView]:
    """The rank that tells the most stands for the others, which get a row each."""
    chosen: dict[str, int] = {}
    for loader in snapshot.by_weight():
        chosen.setdefault(loader.name, loader.id)
    return [loader for loader in snapshot.loaders if chosen[loader.name] == loader.id]


def _ranks(snapshot: Snapshot, loader: LoaderView) -> Iterator[Text]:
    alike = snapshot.counterparts(loader)
    if len(alike) < 2:
        return
    worst = sorted(alike, key=lambda each: -(each.spent.wait_share or 0))[:_MOST_RANKS]
    cut = f", of which the {len(worst)} that wait most" * (len(worst) < len(alike))
    yield line(f"{loader.name} on {len(alike):,} ranks{cut}", "bold")
    rows = [
        (
            str(each.rank),
            printable(snapshot.hosts[each.host].run.host or units.UNKNOWN),
            units.count(each.spent.batches),
            _pace(each),
            *map(units.percent, (each.spent.wait_share, each.gpu_idle_share)),
            *map(units.duration, (each.stages.fetch, each.steps.mean if each.steps else None)),
        )
        for each in sorted(worst, key=lambda each: each.rank)
    ]
    yield from table(("rank", "machine", "batches", "throughput", "wait", "GPU idle", "fetch", "compute"), rows)
    yield line()


def _pace(loader: LoaderView, recent: bool = False) -> str:
    spent = (loader.recent if recent else None) or loader.spent
    if spent.samples_per_s is None:
        return f"{units.rate(spent.batches_per_s)} batches/s"
    return f"{units.rate(spent.samples_per_s)} {loader.unit}s/s"


def _loader_totals(snapshot: Snapshot, loader: LoaderView) -> Iterator[Text]:
    spent = loader.spent
    counts = [] if loader.num_workers is None else [units.plural(loader.num_workers, "worker")]
    counts += [units.plural(loader.epoch_count, "epoch"), units.plural(spent.batches, "batch")]
    counts += [] if spent.samples is None else [units.plural(spent.samples, loader.unit)]
    counts += [units.plural(loader.errors, "error")] if loader.errors else []
    yield Text.assemble(line(wording.loader_title(snapshot, loader), "bold"), line(f": {', '.join(counts)}"))
    yield line(
        f"  {_pace(loader)}, wait {units.duration(spent.wait)} ({units.percent(spent.wait_share)}), "
        f"of it start-up {units.duration(spent.startup)}, compute {units.duration(spent.compute)}"
    )
    if loader.gpu_idle is not None:
        gpu = snapshot.gpu_of(loader)
        idle = f"{units.duration(loader.gpu_idle)} ({units.percent(loader.gpu_idle_share)})"
        yield line(f"  GPU{f' {gpu.number}' if gpu else ''} idle for data {idle}")


def _loader_details(loader: LoaderView) -> Iterator[Text]:
    if stages := [
        f"{name} {units.duration(time)}" for name, time in wording.stage_times(loader.stages) if time is not None
    ]:
        yield line(f"  mean {', '.join(stages)}")
    if makers := loader.workers or ((loader.inline,) if loader.inline else ()):
        yield line()
        yield from table(
            ("worker", "batches", "mean ms", "p50 ms", "p95 ms", "p99 ms", "max ms", "blamed wait", "blame"),
            [
                (
                    str(worker.id) if loader.workers else "loop",
                    units.count(worker.batches),
                    *(
                        units.milliseconds(getattr(worker.fetch, name, None))
                        for name in ("mean", "p50", "p95", "p99", "most")
                    ),
                    units.duration(worker.blame if loader.workers else None),
                    units.percent(worker.blame_share),
                )
                for worker in makers
            ],
        )
    if loader.epochs:
        yield line()
        yield from table(
            ("epoch", "batches", "start-up", "first batch", "shutdown", "wait", f"{loader.unit}s/s"),
            [
                (
                    str(epoch.number + 1),
                    units.count(epoch.spent.batches),
                    units.duration(epoch.spent.startup),
                    units.duration(epoch.first_batch),
                    units.duration(epoch.spent.shutdown),
                    units.percent(epoch.spent.wait_share),
                    units.rate(epoch.spent.samples_per_s),
                )
                for epoch in loader.epochs[-_MOST_ROWS:]
            ],
        )
    if loader.slowest_samples:
        slowest = [
            f"{sample.index} ({', '.join(filter(None, (units.duration(sample.seconds), sample.path)))})"
            for sample in loader.slowest_samples[:5]
        ]
        yield line()
        yield line(f"  slowest samples: {', '.join(slowest)}")


def _stalls(snapshot: Snapshot) -> Iterator[Text]:
    count = sum(loader.stall_count for loader in snapshot.loaders)
    if not snapshot.stalls:
        return
    longest = sorted(snapshot.stalls, key=lambda stall: -stall.duration)[:_MOST_ROWS]
    yield line()
    yield line(
        units.plural(count, "stall") + (f", of which the longest {len(longest)}" if count > len(longest) else ""),
        "bold",
    )
    for stall in sorted(longest, key=lambda stall: stall.start):
        loader = snapshot.loader(stall.loader)
        of = f" of {wording.loader_title(snapshot, loader)}" if loader and len(snapshot.loaders) > 1 else ""
        lasted = units.duration(stall.duration) + (" and not over" if stall.is_ongoing else "")
        facts = (stalls.condition(stall), stall.path)
        what = f"{stalls.who(stall.worker)}{of} {stalls.where(stall, loader)}"
        yield line(f"  at {units.clock(stall.start, 1)}, {what}: {', '.join(filter(None, (lasted, *facts)))}")
        for frame in stall.stack[:_MOST_ROWS] if stall is longest[0] else filter(None, [code.users_frame(stall.stack)]):
            yield line(
                f"      {code.spell(frame)}  {(stall.code.line(frame.file, frame.line) or '').strip()}".rstrip(), "dim"
            )


def _machine(machine: MachineView) -> Iterator[Text]:
    if machine.mean_job_cpu is None or machine.usable_cores is None:
        yield line("CPU: not sampled")
    else:
        cores = units.plural(machine.usable_cores, "usable core")
        yield line(f"CPU: the job used {machine.mean_job_cpu:.2f} of {cores} on average")
    if not machine.gpus:
        yield line(f"GPU: none ({machine.no_gpu_reason})" if machine.no_gpu_reason else "GPU: not sampled")
    for gpu in machine.gpus:
        busy = "utilization unknown" if gpu.mean_busy is None else f"{units.percent(gpu.mean_busy)} busy on average"
        yield line(f"GPU {gpu.number}: {gpu.name}, {busy}, memory {units.used_of(gpu.memory_used, gpu.memory_total)}")
