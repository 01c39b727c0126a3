"""A run with no screen: the job inherits stdio, and this process is its parent."""

from __future__ import annotations

import contextlib
import threading
import time

from loadertop.cli.errors import say
from loadertop.cli.job import Job
from loadertop.cli.options import RunFlags
from loadertop.cli.prometheus import start_exporter
from loadertop.cli.sparing import keep_numpy_to_one_thread
from loadertop.recorder.launch import Launch, RunOptions
from loadertop.recorder.outcomes import StartError, exit_code
from loadertop.recorder.supervisor import Supervisor
from loadertop.recording.news import NewsReader
from loadertop.recording.reader import Reader

_FIRST_STATUS_S = 5
_LONGEST_SILENCE_S = 60
_POLL_S = 0.5
# The analysis is loaded once the job's own imports are likely to be done, and so before it is needed at the exit.
_JOB_START_S = 4


def run_headless(job: Job, options: RunOptions, flags: RunFlags) -> int:
    if flags.theme is not None:
        from loadertop.cli.appearance import choose_look

        choose_look(flags.theme, flags.ascii_only)  # nothing is drawn, but a mistake is still worth a line
    launch = Launch(options, keeps_output=False)
    supervisor = Supervisor(launch.listener)
    try:
        supervisor.start(job.argv, launch.job_environment())
    except StartError:
        launch.abandon()
        raise
    say(f"recording to {launch.path}")
    keep_numpy_to_one_thread()
    start_exporter(launch, flags.prometheus, flags.silenced)
    has_ended = threading.Event()
    status = threading.Thread(
        target=_report_status, args=(launch, has_ended, flags.silenced), name="status", daemon=True
    )
    status.start()
    code = supervisor.wait()
    has_ended.set()
    supervisor.announce_exit(code)
    status.join(2)
    launch.finish()
    from loadertop.cli.closing import print_closing

    print_closing(launch.path, launch.recorder_failure(), flags.ascii_only, flags.silenced, to_stderr=True)
    return exit_code(code)


def _report_status(launch: Launch, has_ended: threading.Event, silenced: frozenset[str]) -> None:
    """A line now and then, and one at once for each stall and note."""
    try:
        with contextlib.ExitStack() as stack:
            news, recording = NewsReader(stack.enter_context(contextlib.closing(Reader(launch.path)))), None
            pause, began = _FIRST_STATUS_S, time.monotonic()
            due, last_line, latest_stall, told_stall, said = began + pause, 0.0, -1, -1, set[str]()
            while not has_ended.wait(_POLL_S):
                if failure := launch.recorder_failure():
                    say(f"the recording has stopped, and the job goes on: {failure}")
                    return
                new, now = news.take(), time.monotonic()
                for note in dict.fromkeys(each for each in new.notes if each not in said):
                    said.add(note)
                    say(note)
                latest_stall = max([latest_stall, *(each.id for each in new.stalls if each.end is None)])
                is_due = now >= due or (latest_stall > told_stall and now - last_line >= 2)
                if recording is None and (is_due or now - began >= _JOB_START_S):
                    from loadertop.analysis.recording import Recording
                    from loadertop.cli.closing import print_status

                    recording = stack.enter_context(Recording(launch.path, silenced))
                if recording and is_due:
                    print_status(recording.snapshot(is_advised=False))
                    pause = min(pause * 2, _LONGEST_SILENCE_S) if now >= due else pause
                    due, last_line, told_stall = now + pause, now, latest_stall
    except Exception as error:
        say(f"no more status lines: {error}")
