"""Where recordings lie, and which of them a command means."""

from __future__ import annotations

import contextlib
import math
import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from loadertop.recording.frames import Kind, RecordingError
from loadertop.recording.liveness import is_being_written
from loadertop.recording.reader import Reader
from loadertop.recording.records import Header, Tick

DEFAULT_FOLDER = "loadertop-runs"
SUFFIX = ".ltop"
UNIQUE_ID = "slurm-"  # how those run ids begin that no later run has again
# torchrun's agents give up on one another after this long.
_RENDEZVOUS_NS = 900 * 10**9


@dataclass(frozen=True)
class Entry:
    """A file in a folder. Times are nanoseconds on the folder's clock."""

    path: Path
    header: Header | None
    began: int
    ended: int | None = None  # None while it is being written


def spare_folder() -> Path:
    """Where runs go when the working folder cannot be written. Each working folder has its own."""
    return platformdirs.user_state_path("loadertop") / "runs" / os.getcwd().lstrip(os.sep)


def default_folder() -> Path:
    """Where the latest runs of the working folder are."""
    try:
        return max(Path(DEFAULT_FOLDER), spare_folder(), key=_last_written)
    except OSError:
        return Path(DEFAULT_FOLDER)


def _last_written(folder: Path) -> float:
    return max((path.stat().st_mtime for path in folder.glob(f"*{SUFFIX}")), default=0)


def entries(folder: Path, known: dict[Path, Entry] | None = None) -> list[Entry]:
    """Newest first. Files that are `known` are not opened again."""
    try:
        paths = [path for path in folder.iterdir() if path.suffix == SUFFIX]
    except OSError as error:
        raise RecordingError(f"cannot read {folder}: {error.strerror}") from None
    found = [(known or {}).get(path) or (entry(path) if os.path.isfile(path) else None) for path in paths]
    return sorted(filter(None, found), key=lambda each: (each.began, each.path), reverse=True)


def entry(path: Path) -> Entry:
    with contextlib.suppress(RecordingError), contextlib.closing(Reader(path)) as reader:
        if header := reader.header:
            last = next(reader.frames_before(reader.size(), Kind.TICK), None)
            tick, began = (last and reader.decode(last, Tick)) or Tick(), header.folder_ns or header.wall_ns
            is_live = tick.ending is None and is_being_written(header, tick.wall_ms)
            return Entry(path, header, began, None if is_live else began + (last.time if last else 0) * 1000)
    # A copy has a new file time, so that only stands in for the header's.
    with contextlib.suppress(OSError):
        return Entry(path, None, path.stat().st_mtime_ns, 0)
    return Entry(path, None, 0, 0)


def runs(found: list[Entry]) -> list[list[Entry]]:
    """The files of each run, newest first. An id may be used again, so time tells runs apart too."""
    by_id: defaultdict[object, list[list[Entry]]] = defaultdict(list)
    for each in reversed(found):
        overlapping = by_id[(each.header.run_id, each.header.attempt) if each.header else each.path]
        if not overlapping or _end(overlapping[-1]) < each.began:
            overlapping.append([])
        overlapping[-1].insert(0, each)
    grouped: list[list[Entry]] = []
    for first, *later in by_id.values():
        grouped.append(first)
        for files in later:
            grouped[-1:] = [files + grouped[-1]] if _is_late(files, grouped[-1]) else [grouped[-1], files]
    return sorted(grouped, key=lambda run: run[0].began, reverse=True)


def _end(files: list[Entry]) -> float:
    return max(math.inf if each.ended is None else each.ended for each in files)


def _is_late(files: list[Entry], run: list[Entry]) -> bool:
    """Whether files that began after a run's end are still its own: of other machines, and not long after."""
    hosts, their_hosts = ({each.header.host for each in group if each.header} for group in (run, files))
    is_unique = bool(files[0].header and files[0].header.run_id.startswith(UNIQUE_ID))
    return not hosts & their_hosts and (is_unique or files[-1].began - _end(run) < _RENDEZVOUS_NS)


def resolve(named: str | None, prefer_live: bool = False) -> tuple[Path, list[Entry]]:
    """A file, or else a folder and the files of its newest run."""
    path = Path(named) if named else default_folder()
    if named and not os.path.isdir(path):
        return path, []
    found = runs(entries(path)) if os.path.isdir(path) else []
    if not found:
        raise RecordingError(f"no recording in {path}/. Make one with `loadertop train.py`, or name a file")
    # A file that has only just been made has no header yet, and must not hide the run that it joins.
    readable = [run for run in found if run[0].header] or found
    live = [run for run in readable if prefer_live and any(each.ended is None for each in run)]
    return path, (live or readable)[0]
