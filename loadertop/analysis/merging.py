"""One run from the views of several recorders' files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from loadertop.analysis import units
from loadertop.analysis.loader_view import LoaderView
from loadertop.analysis.phrases import listed
from loadertop.analysis.snapshot import RunView


def merged_run(folder: Path, parts: Sequence[RunView], unreadable: Sequence[str]) -> RunView:
    if len(parts) == 1:
        return replace(parts[0], notes=(*unreadable, *parts[0].notes))
    states = {part.state for part in parts}
    is_over = states == {"finished"}
    failed = min((part for part in parts if part.exit_code), key=lambda part: part.duration, default=None)
    lost = [part for part in parts if part.state == "interrupted"]
    return replace(
        parts[0],
        path=str(folder),
        size=sum(part.size for part in parts),
        host=listed(dict.fromkeys(part.host or units.UNKNOWN for part in parts), 3),
        began=min((part.began for part in parts if part.began is not None), default=None),
        keeps_output=any(part.keeps_output for part in parts),
        control=None,
        state="running" if "running" in states else "finished" if is_over else "interrupted",
        exit_code=failed.exit_code if failed and "running" not in states else parts[0].exit_code if is_over else None,
        signal=failed.signal if failed and "running" not in states else None,
        end_reason=f"{_hosts(lost)} lost" if lost else None,
        duration=max(part.duration for part in parts),
        dropped_events=sum(part.dropped_events for part in parts),
        damaged_frames=sum(part.damaged_frames for part in parts),
        notes=(*unreadable, *_endings(lost, failed), *_notes(parts)),
        stalls=tuple(sorted((stall for part in parts for stall in part.stalls), key=lambda stall: stall.start)),
        epoch_starts={number: starts for part in parts for number, starts in part.epoch_starts.items()},
    )


def missing_ranks(loaders: Sequence[LoaderView], is_over: bool) -> list[str]:
    """A note, if the job says that it has ranks of which nothing is known."""
    world = max((loader.world_size or 0 for loader in loaders), default=0)
    ranks = {loader.rank for loader in loaders}
    missing = [rank for rank in range(min(world, 1 << 20)) if rank not in ranks]
    if not missing:
        return []
    subject = f"Rank{'s' * (len(missing) > 1)} {listed(missing)} of {world:,}"
    return [f"{subject}: no loader {'in this recording' if is_over else 'seen yet'}."]


def _names(parts: Sequence[RunView]) -> str:
    return listed(dict.fromkeys(part.host or Path(part.path).name for part in parts), 4)


def _hosts(parts: Sequence[RunView]) -> str:
    return f"the recorder on {_names(parts)} was" if len(parts) == 1 else f"the recorders on {_names(parts)} were"


def _endings(lost: Sequence[RunView], failed: RunView | None) -> list[str]:
    notes = []
    if lost:
        since = units.clock(min(part.duration for part in lost))
        notes.append(
            f"Lost at {since}: {_names(lost)}. The figures of {'those' if lost[1:] else 'its'} ranks end there."
        )
    if failed:
        how = failed.signal or f"exit code {failed.exit_code}"
        notes.append(f"The first to fail was {_names([failed])}, at {units.clock(failed.duration)}, with {how}.")
    return notes


def _notes(parts: Sequence[RunView]) -> list[str]:
    by_text: defaultdict[str, list[RunView]] = defaultdict(list)
    for part in parts:
        for note in part.notes:
            by_text[note].append(part)
    return [text if len(own) == len(parts) else f"On {_names(own)}: {text}" for text, own in by_text.items()]
