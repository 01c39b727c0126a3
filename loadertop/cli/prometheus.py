"""`--prometheus`: reads the option, and starts the process that serves the metrics."""

from __future__ import annotations

import socket
import subprocess
from importlib import util

from loadertop.cli.errors import UserError, say
from loadertop.recorder.launch import Launch, send_plan, start_helper


def read_address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isdecimal() and len(port) < 6 and int(port) < 1 << 16):
        raise UserError(f"--prometheus takes a port, or an address and a port as in 0.0.0.0:9464, not '{text}'")
    if util.find_spec("prometheus_client") is None:
        raise UserError("--prometheus needs one more package: pip install prometheus_client")
    return host.strip("[]") or "127.0.0.1", int(port)


def start_exporter(launch: Launch, address: tuple[str, int] | None, silenced: frozenset[str]) -> None:
    """It is a viewer of the recording in a process of its own, so that it outlives the screen."""
    if address is None:
        return
    family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    try:
        with socket.create_server(address, family=family) as listener:
            plan = {"listener": listener.fileno(), "path": str(launch.path), "silenced": sorted(silenced)}
            send_plan(start_helper("cli.exporter", (listener.fileno(),), subprocess.DEVNULL), plan)
            host, port = listener.getsockname()[:2]
    except (OSError, UnicodeError, TypeError) as error:
        # Not an error: under srun, a taken port must not keep one rank from starting.
        reason = getattr(error, "strerror", None) or error
        say(f"no metrics, and the job goes on: cannot listen on {address[0]}:{address[1]}: {reason}")
    else:
        say(f"metrics at http://{f'[{host}]' if ':' in host else host}:{port}/metrics")
