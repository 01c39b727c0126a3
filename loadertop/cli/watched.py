"""A run with a screen: the keeper is the job's parent, and this process is only its first viewer."""

from __future__ import annotations

import shutil
import signal

from loadertop.cli.appearance import choose_look
from loadertop.cli.errors import say
from loadertop.cli.job import Job
from loadertop.cli.options import RunFlags
from loadertop.cli.prometheus import start_exporter
from loadertop.cli.sparing import keep_numpy_to_one_thread
from loadertop.recorder.launch import Launch, RunOptions
from loadertop.recorder.outcomes import StartError, exit_code
from loadertop.recorder.remote import RemoteJob
from loadertop.ui.sizes import terminal_size

_RELAYED = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2)
_KEEPER_LOST = 128 + signal.SIGHUP


def run_with_screen(job: Job, options: RunOptions, flags: RunFlags) -> int:
    look, theme_problem = choose_look(flags.theme, flags.ascii_only)
    launch = Launch(options, keeps_output=True)
    remote = RemoteJob(launch.control_path)
    early_signals = _hold_signals()
    launch.start_keeper(job.argv, *terminal_size(*shutil.get_terminal_size()))
    remote.has_answered.wait()
    if remote.pid is None:
        launch.abandon()
        raise StartError(remote.start_error or "cannot start the job: no terminal could be made for it")

    keep_numpy_to_one_thread()
    start_exporter(launch, flags.prometheus, flags.silenced)
    # Only now, so that the job starts while the screen's libraries load.
    from loadertop.analysis.recording import Recording, RecordingError
    from loadertop.cli.closing import print_closing, print_detached
    from loadertop.cli.viewer import run_app
    from loadertop.ui.app import LoadertopApp

    silenced = flags.silenced
    try:
        with Recording(launch.path, flags.silenced) as recording:
            app = LoadertopApp(
                recording, look, remote, owns_job=True, message=theme_problem, trouble=launch.recorder_failure
            )
            run_app(app, _RELAYED, remote.relay, early_signals)
            silenced = recording.silenced
    except RecordingError as error:
        say(str(error))
    if remote.is_running:
        print_detached(launch.path, remote.pid)
        return 0
    launch.finish()
    print_closing(launch.path, launch.recorder_failure(), look.ascii_only, silenced)
    return _KEEPER_LOST if remote.return_code is None else exit_code(remote.return_code)


def _hold_signals() -> list[int]:
    """Until the viewer is there to relay them. A mask would not do: it leaves other threads to die of them."""
    held: list[int] = []
    for number in _RELAYED:
        if signal.getsignal(number) != signal.SIG_IGN:  # which the job is to inherit
            signal.signal(number, lambda number, frame: held.append(number))
    return held
