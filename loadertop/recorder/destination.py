"""Chooses and creates a recording's file."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import socket
import time
from pathlib import Path

from loadertop.recorder.outcomes import StartError
from loadertop.recording import writer
from loadertop.recording.files import DEFAULT_FOLDER, SUFFIX, spare_folder


def create_recording(output: str | None, title: str) -> tuple[Path, int]:
    """A new file and its descriptor. `output` is a file, a folder, or None for the default folder."""
    try:
        return _create_at(Path(output or DEFAULT_FOLDER), output, title)
    except StartError:
        if not output:
            with contextlib.suppress(StartError, OSError):
                return _create_at(spare_folder(), None, title)
        raise


def _create_at(place: Path, output: str | None, title: str) -> tuple[Path, int]:
    is_folder = not output or output.endswith(os.sep) or os.path.isdir(place)
    try:
        (place if is_folder else place.parent).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        reason = "a file is in the way" if isinstance(error, FileExistsError) else error.strerror
        raise StartError(f"cannot write the recording to {place}: {reason}. Choose another place with -o") from None
    try:
        if not is_folder:
            return place, writer.create(place)
        if not output:
            with contextlib.suppress(FileExistsError), open(place / ".gitignore", "x") as ignore:
                ignore.write("*\n")
        return _create_in(place, title, with_host=bool(output))
    except FileExistsError:
        raise StartError(f"{place} exists, and loadertop never overwrites a file. Choose another name") from None
    except OSError as error:
        raise StartError(
            f"cannot write the recording to {place}: {error.strerror}. Choose another place with -o"
        ) from None


def _create_in(folder: Path, title: str, with_host: bool) -> tuple[Path, int]:
    parts = [title, time.strftime("%Y%m%d-%H%M%S"), *([socket.gethostname()] if with_host else [])]
    stem = "-".join(re.sub(r"[^\w.-]+", "_", part)[:48] for part in parts).lstrip(".-")
    for attempt in itertools.count(1):
        path = folder / f"{stem}{'' if attempt == 1 else f'-{attempt}'}{SUFFIX}"
        with contextlib.suppress(FileExistsError):
            return path, writer.create(path)
    raise AssertionError
