"""The process that holds the job's terminal, so that viewers and the recorder are free to die or freeze.

It always drains the terminal. Standard library only, and as little as possible: it is the one loadertop
process that the job depends on.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import selectors
import signal
import socket
import struct
import sys
import termios
import time

from loadertop.recorder.control import SIZE, Topic
from loadertop.recorder.outcomes import StartError
from loadertop.recorder.supervisor import Supervisor

_MOST_TYPED_BYTES = 1 << 20
_LAST_WORDS_S = 0.5


class Keeper(Supervisor):
    def __init__(self, listener: socket.socket, rows: int, columns: int) -> None:
        super().__init__(listener)
        self._master, self._slave = os.openpty()
        self._typed = bytearray()
        self._is_open = True
        self._group = 0
        fcntl.ioctl(self._slave, termios.TIOCSCTTY, 0)
        modes = termios.tcgetattr(self._slave)
        modes[0] |= getattr(termios, "IUTF8", 0x4000 if sys.platform in ("linux", "darwin") else 0)
        modes[6][termios.VSUSP] = b"\0"  # no shell is here to resume a suspended job
        termios.tcsetattr(self._slave, termios.TCSANOW, modes)
        self._resize(rows, columns)
        os.set_blocking(self._master, False)
        self.selector.register(self._master, selectors.EVENT_READ, self._on_terminal)

    def run(self, command: list[str], environment: dict[str, str]) -> None:
        try:
            self._group = self.start(command, environment, self._slave)
        except StartError:
            self.flush()
            return
        code = self.wait()
        self._group = 0  # the number may pass to another process now
        os.close(self._slave)
        deadline = time.monotonic() + _LAST_WORDS_S
        while self._read() and time.monotonic() < deadline:
            pass
        self.announce_exit(code)
        # What the job left running, such as an upload, keeps its terminal for as long as it needs it.
        while self._is_open:
            self.serve(60)

    def take_signals(self) -> list[int]:
        # A signal that reaches the keeper was sent to many processes. The viewer relays it if need be.
        super().take_signals()
        return []

    def handle_request(self, topic: int, body: bytes) -> None:
        with contextlib.suppress(OSError, struct.error, KeyError):
            if topic == Topic.TYPE and len(self._typed) < _MOST_TYPED_BYTES:
                self._typed += body
                self._write()
            elif topic == Topic.RESIZE:
                self._resize(*SIZE.unpack(body))
            elif topic == Topic.INTERRUPT and self._group:
                os.killpg(self._group, signal.SIGINT)
            else:
                super().handle_request(topic, body)

    def _resize(self, rows: int, columns: int) -> None:
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def _on_terminal(self, events: int) -> None:
        if events & selectors.EVENT_WRITE:
            with contextlib.suppress(OSError):
                self._write()
        if events & selectors.EVENT_READ:
            self._read()

    def _read(self) -> bool:
        try:
            data = os.read(self._master, 1 << 16)
        except BlockingIOError:
            return False
        except OSError:  # EIO: the last process on the terminal has closed it
            data = b""
        if data:
            self.server.publish_output(data)
        elif self._is_open:
            self._is_open = False
            self.selector.unregister(self._master)
        return bool(data)

    def _write(self) -> None:
        with contextlib.suppress(BlockingIOError):
            del self._typed[: os.write(self._master, self._typed)]
        events = selectors.EVENT_READ | (selectors.EVENT_WRITE if self._typed else 0)
        self.selector.modify(self._master, events, self._on_terminal)


def main() -> None:
    """The plan comes on standard input: the job's arguments would make `pkill -f train.py` hit the keeper."""
    plan = json.load(sys.stdin)
    listener = socket.socket(fileno=plan["listener"])
    listener.set_inheritable(False)
    Keeper(listener, *plan["size"]).run(plan["command"], plan["environment"])
