"""The job's parent: starts it, serves the control socket, relays signals and learns the exit status.

It is the keeper when there is a screen, and the `loadertop` command itself when there is none.
Standard library only, since the keeper imports it.
"""

from __future__ import annotations

import contextlib
import os
import selectors
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence

from loadertop.recorder.control import NUMBER, ControlServer, Topic
from loadertop.recorder.outcomes import StartError
from loadertop.recorder.relay import RELAYED, SignalRelay
from loadertop.recorder.stopping import Stopping

_FLUSH_S = 10
_STOPPING_POLL_S = 0.1


class Supervisor:
    def __init__(self, listener: socket.socket) -> None:
        self.selector = selectors.DefaultSelector()
        self.server = ControlServer(listener, self.selector, self.handle_request)
        self._wakeups, wakeup_writer = os.pipe()
        os.set_blocking(self._wakeups, False)
        os.set_blocking(wakeup_writer, False)
        signal.set_wakeup_fd(wakeup_writer)
        self.selector.register(self._wakeups, selectors.EVENT_READ, self._on_wakeup)
        self._job: subprocess.Popen[bytes] | None = None
        self._relay: SignalRelay | None = None
        self._stopping: Stopping | None = None

    def start(self, command: Sequence[str], environment: Mapping[str, str], terminal: int | None = None) -> int:
        """Start the job with this process's stdio, or in a group of its own on `terminal`. Returns its pid."""
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, (*RELAYED, signal.SIGTTOU))

        def prepare() -> None:
            if terminal is not None:
                os.setpgid(0, 0)
                os.tcsetpgrp(terminal, os.getpid())
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

        try:
            self._job = subprocess.Popen(
                command,
                env=environment,
                stdin=terminal,
                stdout=terminal,
                stderr=terminal,
                close_fds=False,
                preexec_fn=prepare,
            )
            self._relay = SignalRelay(self._job.pid, None if terminal is None else self._job.pid)
            self.selector.register(self._relay.answers, selectors.EVENT_READ, self._on_report)
        except OSError as error:
            if self._job is None:
                message = f"cannot run {command[0]}: {error.strerror}".encode(errors="replace")
                self.server.announce(Topic.FAILED, message)
                raise StartError(message.decode()) from None
        finally:
            # Only now, so that the job inherits what was ignored, as under `nohup`.
            for number in (*RELAYED, signal.SIGCHLD):
                signal.signal(number, lambda *_: None)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self.server.announce(Topic.STARTED, NUMBER.pack(self._job.pid))
        return self._job.pid

    def wait(self) -> int:
        """Serve until the job ends, with its children if it was asked to stop, and return its return code."""
        assert self._job is not None
        while (code := self._job.poll()) is None:
            due = self._relay.seconds_to_next() if self._relay else None
            self.serve(5 if due is None else due)
            if self._relay:
                self._relay.forward_due(self.take_signals)
        if self._relay:
            with contextlib.suppress(KeyError):
                self.selector.unregister(self._relay.answers)
            self._relay.close()
            self._relay = None
        while self._stopping and self._stopping.proceed():
            self.serve(_STOPPING_POLL_S)
        self._stopping = None
        return code

    def announce_exit(self, code: int) -> None:
        self.server.announce(Topic.EXITED, NUMBER.pack(code))
        self.flush()

    def flush(self) -> None:
        deadline = time.monotonic() + _FLUSH_S
        while self.server.has_unsent and (left := deadline - time.monotonic()) > 0:
            self.serve(left)

    def serve(self, seconds: float) -> None:
        for key, events in self.selector.select(seconds):
            handler: Callable[[int], None] = key.data
            handler(events)

    def take_signals(self) -> list[int]:
        try:
            return [number for number in os.read(self._wakeups, 256) if number in RELAYED]
        except BlockingIOError:
            return []

    def handle_request(self, topic: int, body: bytes) -> None:
        if self._job is None or (self._job.returncode is not None and self._stopping is None):
            return
        if topic == Topic.RELAY and self._relay:
            received = [list(body[:1])]
            self._relay.receive(lambda: received.pop() if received else [])
        elif topic == Topic.RELAY:
            self._forward(body[:1])
        elif topic in (Topic.STOP, Topic.KILL):
            self._stopping = self._stopping or Stopping(self._job.pid)
            if topic == Topic.KILL:
                self._stopping.kill()
            self._job.send_signal(signal.SIGTERM if topic == Topic.STOP else signal.SIGKILL)

    def _on_wakeup(self, events: int) -> None:
        if self._relay:
            self._relay.receive(self.take_signals)
        else:
            self._forward(self.take_signals())

    def _forward(self, numbers: Iterable[int]) -> None:
        """Where there is no witness, a signal that comes twice is better than one that never does."""
        for number in numbers:
            if self._job:
                self._job.send_signal(number)
            if self._stopping:
                self._stopping.send(number)

    def _on_report(self, events: int) -> None:
        if self._relay and not self._relay.read_reports():
            self.selector.unregister(self._relay.answers)
