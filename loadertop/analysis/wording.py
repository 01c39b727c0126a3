"""Phrases that the screens and the reports share."""

from __future__ import annotations

import os
import re
import shlex
import time

from loadertop.analysis import units
from loadertop.analysis.loader_view import LoaderView, Stages, StageView
from loadertop.analysis.snapshot import Fact, Finding, OutputView, RunView, Snapshot

# Every glyph that loadertop draws, and what stands for it under --ascii.
_PLAIN = {"–": "-", "×": "x", "µ": "u", "…": "~", "·": "."}
TO_ASCII = str.maketrans(_PLAIN)

_STAGE_NAMES = {
    "sampler": "sampler",
    "fetch": "fetch",
    "collate": "collate",
    "handover": "hand-over",
    "pinning": "pinning",
    "worker_start": "worker start",
    "worker_init": "worker_init_fn",
}


def command_line(run: RunView, is_short: bool = False) -> str:
    """The short form leaves out the folders of the script or program."""
    words = [os.path.basename(word) or word for word in run.command[:1]] if is_short else run.command[:1]
    return " ".join(map(_quoted, (*words, *run.command[1:]))) or "unknown command"


def _quoted(word: str) -> str:
    return word if re.fullmatch(r"[\w@%+=:,./-]+", word) else shlex.quote(word)


def date_and_time(seconds_since_1970: float | None) -> str:
    try:
        return (
            units.UNKNOWN
            if seconds_since_1970 is None
            else time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds_since_1970))
        )
    except (OverflowError, OSError, ValueError):
        return units.UNKNOWN


def outcome(run: RunView) -> str:
    """Such as "finished with exit code 0"."""
    if run.state == "running":
        return "running"
    if run.state == "interrupted":
        return f"interrupted: {run.end_reason}"
    if run.signal:
        return f"ended by {run.signal}"
    if run.exit_code is None:
        return "finished"
    return f"{'failed' if run.exit_code else 'finished'} with exit code {run.exit_code}"


def loader_title(snapshot: Snapshot, loader: LoaderView) -> str:
    return f"{loader.name} on rank {loader.rank}" if snapshot.has_ranks else loader.name


def progress(loader: LoaderView) -> str:
    """Such as "epoch 3  412/640". People count epochs from 1, and files from 0."""
    epoch = loader.epoch
    if epoch is None:
        return "not started"
    length = "" if epoch.length is None else f"/{epoch.length:,}"
    return f"epoch {epoch.number + 1}  {units.count(epoch.spent.batches)}{length}"


def stage_times(stages: Stages) -> list[tuple[str, float | None]]:
    times = ((title, getattr(stages, name)) for name, title in _STAGE_NAMES.items())
    return [(title, time) for title, time in times if time is not None or title != "pinning"]


def waiting(loader: LoaderView) -> str:
    """Such as "waiting for data 41% of the time". The GPU's own idle time comes first where it is known."""
    wait = units.percent(loader.spent.wait_share)
    if loader.gpu_idle_share is None:
        return f"waiting for data {wait} of the time"
    return f"the GPU is idle for data {units.percent(loader.gpu_idle_share)} of the time (the host waits {wait})"


def output_lines(output: OutputView) -> list[str]:
    """The job's stored lines, with a mark where some were not kept."""
    lines: list[str] = []
    expected = 0
    for number, text in output.lines:
        if number > expected:
            lines.append(f"[loadertop: {units.plural(number - expected, 'line')} not shown]")
        lines.append(text)
        expected = number + 1
    return lines


def cost(finding: Finding) -> str:
    if not finding.lost:
        return ""
    return f"costs {units.duration(finding.lost)}, {units.percent(finding.share)} of {finding.period or 'the time'}"


def evidence(finding: Finding) -> str:
    """The figures under their names in the JSON, without the place in the code."""
    facts = finding.evidence.items()
    shown = (
        (name, fact)
        for name, fact in facts
        if fact not in (None, []) and name not in ("function", "file", "line", "stall")
    )
    return "  ".join(f"{name}={_fact(fact)}" for name, fact in shown)


def _fact(fact: Fact) -> str:
    return (
        units.figures(fact)
        if isinstance(fact, float)
        else ",".join(map(str, fact))
        if isinstance(fact, list)
        else str(fact)
    )


def fetch_split(loader: LoaderView) -> str:
    """Such as "fetches are 80% on CPU, 5% queued for one and 15% blocked", or nothing."""
    split = loader.costs["all"].split if loader.costs else None
    if split is None:
        return ""
    queued = "" if split.queued is None else f", {units.percent(split.queued)} queued for one"
    rest = "blocked or queued" if split.queued is None else "blocked"
    return f"fetches are {units.percent(split.cpu)} on CPU{queued} and {units.percent(split.blocked)} {rest}"


def stage_place(stage: StageView) -> str:
    return "workers" if stage.in_workers else "the loop"


def stage_durations(stage: StageView) -> tuple[str, str]:
    """A call, and in all."""
    return units.duration(stage.time / stage.count if stage.count else None), units.duration(stage.time)
