"""Sets up one launch: the recording with its header, the spool, and the recorder and keeper processes."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

import msgspec

import loadertop
from loadertop.probe.inject import ORDERS_VARIABLE, SPOOL_VARIABLE, WATCH_VARIABLE, job_variables
from loadertop.probe.layout import RECORDING_LINK
from loadertop.recorder import control, spool
from loadertop.recorder.control import Topic
from loadertop.recorder.destination import create_recording
from loadertop.recorder.outcomes import StartError
from loadertop.recorder.relay import RELAYED
from loadertop.recorder.run_ids import run_identity
from loadertop.recording import liveness, writer
from loadertop.recording.records import Header, as_text

_RECORDER_EXIT_S = 15
# File times are coarse, up to two seconds on some file systems. Clocks that agree that well are trusted.
_LEAST_SKEW_NS = 2 * 10**9

# By path and with no current folder, so that a helper is this very loadertop, whatever the job's folder holds.
_RUN_HELPER = """
import sys; from importlib import import_module, util
sys.path[:] = [entry for entry in sys.path if entry]
spec = util.spec_from_file_location("loadertop", sys.argv[1])
spec.loader.exec_module(sys.modules.setdefault("loadertop", util.module_from_spec(spec)))
import_module(sys.argv[2]).main()
"""


@dataclass(frozen=True)
class Orders:
    """What the probe is to change in the job."""

    settings: Mapping[str, int | bool] = field(default_factory=dict)
    loader: str = ""  # a part of the names of the loaders that get the settings
    force: bool = False
    is_whole_name: bool = False  # of `loader`
    stop_file: str | None = None  # once it exists, the job exits at its next request for a batch
    owner: int | None = None  # or once this process is gone
    scratch: str | None = None  # a folder for workers' sockets, which the owner removes


@dataclass(frozen=True)
class RunOptions:
    command: Sequence[str]  # as the user typed it
    title: str
    output: str | None = None
    stall_after_s: float | None = None
    run_id: str | None = None
    orders: Orders = field(default_factory=Orders)
    watched: Sequence[str] = ()  # classes, as `module:Class`


class Launch:
    """A recorder that is running and waits to hear of its job."""

    def __init__(self, options: RunOptions, keeps_output: bool) -> None:
        self.path, descriptor = create_recording(options.output, options.title)
        skew_ns = os.fstat(descriptor).st_mtime_ns - time.time_ns()
        self._options = options
        self._failure: str | None = None
        with contextlib.ExitStack() as undo, contextlib.ExitStack() as handed_over:
            undo.callback(self.path.unlink, missing_ok=True)
            handed_over.callback(os.close, descriptor)
            try:
                self.spool, lock = spool.create()
                undo.callback(spool.remove, self.spool)
                handed_over.callback(os.close, lock)
                (self.spool / RECORDING_LINK).symlink_to(self.path.resolve())
                self.control_path = str(self.spool / spool.CONTROL_SOCKET)
                self.listener = undo.enter_context(control.listen(self.control_path))
                parent = handed_over.enter_context(control.connect(self.control_path))
                parent.sendall(control.pack(Topic.SUBSCRIBE))
                self._recorder = start_helper("recorder.service", (descriptor, lock, parent.fileno()), subprocess.PIPE)
                undo.callback(self._recorder.communicate)
                header = self._header(options, keeps_output, skew_ns)
                writer.write_header(descriptor, header)
            except OSError as error:
                raise StartError(f"cannot start recording to {self.path}: {error.strerror}") from None
            plan = {"spool": str(self.spool), "recording": descriptor, "parent": parent.fileno()}
            send_plan(self._recorder, {**plan, "header": msgspec.to_builtins(header)})
            undo.pop_all()

    def job_environment(self, orders: Orders | None = None) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if name not in (ORDERS_VARIABLE, WATCH_VARIABLE)}
        variables = job_variables(str(self.spool), os.environ)
        if (orders := orders or self._options.orders) != Orders():
            variables[ORDERS_VARIABLE] = json.dumps(asdict(orders))
        if self._options.watched:
            variables[WATCH_VARIABLE] = ",".join(self._options.watched)
        return inherited | variables

    def start_keeper(self, command: Sequence[str], rows: int, columns: int) -> None:
        plan = {"listener": self.listener.fileno(), "size": [rows, columns], "command": list(command)}
        with self.listener:
            self._keeper = start_helper("recorder.keeper", (self.listener.fileno(),), subprocess.DEVNULL)
        send_plan(self._keeper, {**plan, "environment": self.job_environment()})

    def adopt(self, pid: int) -> None:
        """For a job that has no keeper or supervisor. `release` ends its recording."""
        self._line, _ = self.listener.accept()
        self.listener.close()
        self._line.sendall(control.pack(Topic.STARTED, control.NUMBER.pack(pid)))

    def release(self, return_code: int | None) -> None:
        with self._line:
            with contextlib.suppress(OSError):
                self._line.sendall(
                    control.pack(Topic.EXITED, b"" if return_code is None else control.NUMBER.pack(return_code))
                )
            self.finish()

    def recorder_failure(self) -> str | None:
        """Why the recording stopped early, if it has."""
        code = self._recorder.poll()
        if code and self._failure is None and self._recorder.stdout:
            said = self._recorder.stdout.read().decode(errors="replace").strip().splitlines()
            self._failure = said[-1] if said else "the recorder was killed"
        return self._failure

    def finish(self) -> None:
        """Once the job has ended, let the recorder write its last frames, and leave nothing behind."""
        assert self._recorder.stdout is not None
        self.listener.close()  # which tells the recorder, if no job ever started
        try:
            self._recorder.wait(_RECORDER_EXIT_S)
        except subprocess.TimeoutExpired:
            self._failure = "the recorder did not answer"
            self._recorder.kill()
        self.recorder_failure()
        self._recorder.stdout.close()
        spool.remove(self.spool)

    def abandon(self) -> None:
        """The job never started, so there is nothing to keep."""
        self.finish()
        self.path.unlink(missing_ok=True)

    def _header(self, options: RunOptions, keeps_output: bool, skew_ns: int) -> Header:
        run_id, attempt = run_identity(options.run_id, os.environ, options.command)
        wall_ns = time.time_ns()
        return Header(
            run_id=as_text(run_id),
            attempt=attempt,
            host=as_text(socket.gethostname()),
            recorder_id=os.urandom(8).hex(),
            wall_ns=wall_ns,
            folder_ns=wall_ns + skew_ns * (abs(skew_ns) > _LEAST_SKEW_NS),
            monotonic_ns=time.monotonic_ns(),
            command=[as_text(word) for word in options.command],
            loadertop=loadertop.__version__,
            stall_after_s=options.stall_after_s,
            keeps_output=keeps_output,
            overrides=dict(options.orders.settings),
            pid_space=liveness.pid_space(),
            recorder_pid=self._recorder.pid,
            control=as_text(self.control_path),
        )


def start_helper(module: str, descriptors: tuple[int, ...], stdout: int) -> subprocess.Popen[bytes]:
    """In a session of its own, out of reach of the terminal and of signals to the job's group."""
    is_keeper = module == "recorder.keeper"
    python = [sys.executable, "-I", "-S"] if is_keeper else [sys.executable]
    # The recorder starts with these blocked and then ignores them. The keeper must pass on the user's mask.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, () if is_keeper else RELAYED)
    try:
        return subprocess.Popen(
            [*python, "-c", _RUN_HELPER, os.path.abspath(loadertop.__file__), f"loadertop.{module}"],
            env={name: value for name, value in os.environ.items() if name != SPOOL_VARIABLE},
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=subprocess.STDOUT,
            pass_fds=descriptors,
            start_new_session=True,
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def send_plan(helper: subprocess.Popen[bytes], plan: dict[str, object]) -> None:
    assert helper.stdin is not None
    with contextlib.suppress(BrokenPipeError), helper.stdin:
        helper.stdin.write(json.dumps(plan).encode())
