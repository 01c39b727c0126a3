"""Runs the user's script for a short while with other loader settings, and stops it cleanly."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from loadertop.analysis.recording import Recording
from loadertop.analysis.snapshot import Snapshot
from loadertop.recorder.launch import Launch, RunOptions
from loadertop.recorder.outcomes import StartError

_POLL_S = 0.25
# To come to its next batch, and then to act on SIGTERM.
_GRACE_S = 20


@dataclass(frozen=True)
class TrialRun:
    path: Path
    log: Path  # of the job's output
    exit_code: int | None  # None if it was stopped
    judged_at: float | None  # the time in the recording just before that


def run_trial(argv: Sequence[str], options: RunOptions, has_enough: Callable[[Snapshot], bool]) -> TrialRun:
    try:
        scratch = tempfile.TemporaryDirectory(prefix="loadertop-tune-", ignore_cleanup_errors=True)
    except OSError as error:
        raise StartError(f"cannot make a temporary folder: {error.strerror}") from None
    with scratch as folder:
        return _run(argv, replace(options, orders=replace(options.orders, scratch=folder)), has_enough)


def _run(argv: Sequence[str], options: RunOptions, has_enough: Callable[[Snapshot], bool]) -> TrialRun:
    launch = Launch(options, keeps_output=False)
    stop_file, log = launch.spool / "stop", launch.path.with_suffix(".log")
    orders = replace(options.orders, stop_file=str(stop_file), owner=os.getpid())
    try:
        job = _start(argv, launch.job_environment(orders), log)
    except StartError:
        launch.abandon()
        raise
    launch.adopt(job.pid)
    try:
        with Recording(launch.path) as recording:
            while not _has_ended(job, _POLL_S):
                if failure := launch.recorder_failure():
                    raise StartError(f"the recording stopped: {failure}")
                if has_enough(snapshot := recording.snapshot(is_advised=False)):
                    return TrialRun(launch.path, log, None, snapshot.time)
        return TrialRun(launch.path, log, job.returncode, None)
    finally:
        try:
            _stop(job, stop_file)
        finally:
            # The job may be reaped by now, but its pid is not given out again while its group has members.
            with contextlib.suppress(OSError):
                os.killpg(job.pid, signal.SIGKILL)
            launch.release(job.wait())


def _start(argv: Sequence[str], environment: dict[str, str], log: Path) -> subprocess.Popen[bytes]:
    try:
        output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except OSError as error:
        raise StartError(f"cannot write {log}: {error.strerror}") from None
    try:
        # In a session of its own, so that Ctrl-C stops it the same careful way.
        return subprocess.Popen(
            argv, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    except OSError as error:
        log.unlink()
        raise StartError(f"cannot run {argv[0]}: {error.strerror}") from None
    finally:
        os.close(output)


def _stop(job: subprocess.Popen[bytes], stop_file: Path) -> None:
    with contextlib.suppress(OSError):
        stop_file.touch()
    if not _has_ended(job, _GRACE_S):
        job.terminate()
        _has_ended(job, _GRACE_S)


def _has_ended(job: subprocess.Popen[bytes], within_s: float) -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        job.wait(within_s)
    return job.returncode is not None
