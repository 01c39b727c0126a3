"""`loadertop.record`: records the loaders of the process that calls it."""

from __future__ import annotations

import contextlib
import os
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from loadertop.limits import LEAST_STALL_AFTER_S, MOST_STALL_AFTER_S
from loadertop.probe import inject, layout, session

if TYPE_CHECKING:
    from loadertop.recorder.launch import Launch

_RECORDER_START_S = 30


@contextlib.contextmanager
def record(path: str | os.PathLike[str] | None = None, *, stall_after: float | None = None) -> Iterator[Path | None]:
    """Record every DataLoader and `watch` that is iterated inside the block, and yield the file's path.

    `path` is a file that does not exist yet, or a folder; the default is `loadertop-runs/`. `stall_after` is
    in seconds. Where something records already, as under the `loadertop` command, that recording goes on
    instead and `path` becomes a link to it. Raises OSError, before the block runs, if the file cannot be written.
    In a notebook, the block ends by showing the run's summary.
    """
    is_own, pid, recorded = not session.is_recording(), os.getpid(), None
    try:
        with record_quietly(path, stall_after) as recorded:
            yield recorded
    finally:
        if recorded and is_own and os.getpid() == pid and _is_in_a_notebook():
            _show_summary(recorded)


@contextlib.contextmanager
def record_quietly(path: str | os.PathLike[str] | None, stall_after: float | None = None) -> Iterator[Path | None]:
    if stall_after is not None and not LEAST_STALL_AFTER_S <= stall_after < MOST_STALL_AFTER_S:
        raise ValueError(f"stall_after must be a positive number of seconds, from {LEAST_STALL_AFTER_S}")
    if session.current and session.is_recording():
        yield _link_to_running(Path(session.current.spool), path)
        return
    from loadertop.recorder.launch import Launch, RunOptions
    from loadertop.recorder.outcomes import StartError

    command = ["notebook"] if _is_in_a_notebook() else [word for word in sys.argv if word] or ["python"]
    options = RunOptions(command, Path(command[0]).stem, None if path is None else os.fspath(path), stall_after)
    try:
        launch = Launch(options, keeps_output=False)
    except StartError as error:
        raise OSError(str(error).replace(" with -o", "")) from None
    pid = os.getpid()
    launch.adopt(pid)
    try:
        _wait_for_first_tick(launch)
        with _environment(inject.job_variables(str(launch.spool), os.environ)):
            inject.install()
            session.start(str(launch.spool))
            yield launch.path
    finally:
        session.stop()
        if os.getpid() == pid:  # a forked child that leaves the block must not end its parent's recording
            launch.release(None)
            if failure := launch.recorder_failure():
                warnings.warn(f"loadertop: the recording stopped early: {failure}", RuntimeWarning, stacklevel=5)


def _is_in_a_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def _show_summary(path: Path) -> None:
    from loadertop.recording.frames import RecordingError
    from loadertop.reports import notebook

    with contextlib.suppress(RecordingError):  # the block may have moved it
        notebook.show(path)


def _wait_for_first_tick(launch: Launch) -> None:
    """A quick loader would fill its rings while the recorder is still importing."""
    deadline, header_bytes = time.monotonic() + _RECORDER_START_S, launch.path.stat().st_size
    while launch.path.stat().st_size == header_bytes and not launch.recorder_failure() and time.monotonic() < deadline:
        time.sleep(0.01)


def _link_to_running(spool: Path, path: str | os.PathLike[str] | None) -> Path | None:
    """Standard library only: under the command, the job's interpreter may lack loadertop's dependencies."""
    running = (spool / layout.RECORDING_LINK).resolve()
    if not running.is_file():
        return None
    if not path:
        return running
    link = Path(path)
    if os.fspath(path).endswith(os.sep) or link.is_dir():
        link /= running.name
    link.parent.mkdir(parents=True, exist_ok=True)
    try:
        try:
            os.link(running, link)  # which stays when the original is moved or removed
        except OSError:
            link.symlink_to(running)
    except FileExistsError:
        if not (link.exists() and link.samefile(running)):  # as when every rank names the same path
            raise FileExistsError(
                f"{link} exists, and loadertop never overwrites a file. Choose another name"
            ) from None
    return link


@contextlib.contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """Spawned workers learn of the recording from the environment."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if os.environ.get(name) == variables[name]:
                if value is None:
                    del os.environ[name]
                else:
                    os.environ[name] = value
