"""Says which run a recording belongs to, so that those of several machines can be joined."""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping, Sequence

from loadertop.recording.files import UNIQUE_ID

# torchrun's, and accelerate's.
_MEETING_OPTIONS = (
    *("--rdzv-id", "--rdzv-endpoint", "--master-addr", "--master-port"),
    *("--main-process-ip", "--main-process-port"),
)


def run_identity(given: str | None, environment: Mapping[str, str], command: Sequence[str] = ()) -> tuple[str, int]:
    """The run's id and attempt. Recorders that one scheduler job started agree on them."""
    elastic, slurm = environment.get("TORCHELASTIC_RUN_ID", "none"), environment.get("SLURM_JOB_ID")
    restarts = environment.get("SLURM_RESTART_COUNT") or environment.get("TORCHELASTIC_RESTART_COUNT") or ""
    attempt = int(restarts) if restarts.isdecimal() else 0
    # An interactive allocation runs many unrelated commands under one job id and step.
    is_interactive = "SLURM_PTY_PORT" in environment or not (
        environment.get("SLURM_STEP_ID", "").isdecimal() and int(environment["SLURM_STEP_ID"]) < 1 << 31
    )
    if given:
        return given, attempt
    if slurm and not is_interactive:
        return f"{UNIQUE_ID}{slurm}.{environment['SLURM_STEP_ID']}", attempt
    if elastic not in ("", "none"):
        return elastic, attempt
    return _rendezvous(command) or os.urandom(8).hex(), attempt


def _rendezvous(command: Sequence[str]) -> str | None:
    """What the command line of a launcher for several machines has in common with the others'."""
    words = [part for word in command for part in (word.split("=", 1) if word.startswith("--") else [word])]
    options = {name.replace("_", "-"): value for name, value in reversed(list(itertools.pairwise(words)))}
    if options.get("--nnodes", options.get("--num-machines", "1")) in ("1", "1:1"):
        return None
    meeting = [options[name] for name in _MEETING_OPTIONS if name in options]
    return "torchrun-" + ("-".join(meeting) or "local")
