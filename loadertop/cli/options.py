"""Options that several commands take."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from loadertop import preferences
from loadertop.analysis.findings.ids import FINDING_IDS
from loadertop.cli.errors import UserError
from loadertop.cli.overrides import set_option
from loadertop.limits import LEAST_STALL_AFTER_S, MOST_STALL_AFTER_S

if TYPE_CHECKING:
    from loadertop.analysis.recording import Recording

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class RunFlags:
    headless: bool
    output: str | None
    stall_after: float | None
    python: str | None
    run_id: str | None
    settings: dict[str, int | bool]
    loader: str | None
    force: bool
    watched: tuple[str, ...]
    prometheus: tuple[str, int] | None
    theme: str | None
    ascii_only: bool
    silenced: frozenset[str]


def _positive_seconds(ctx: click.Context, param: click.Parameter, value: float | None) -> float | None:
    if value is not None and not LEAST_STALL_AFTER_S <= value < MOST_STALL_AFTER_S:
        raise click.BadParameter(f"it must be a positive number of seconds, from {LEAST_STALL_AFTER_S}")
    return value


def _classes(ctx: click.Context, param: click.Parameter, names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", name):
            raise UserError(f"--watch takes a module and a class, as in ffcv.loader:Loader, not '{name}'")
    return names


def _address(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[str, int] | None:
    if text is None:
        return None
    from loadertop.cli.prometheus import read_address

    return read_address(text)


def known_finding(name: str, kind: str = "finding") -> str:
    spelled = name.strip().lower().replace("_", "-")
    if spelled not in FINDING_IDS:
        close = difflib.get_close_matches(spelled, FINDING_IDS, 1)
        advice = f"Did you mean {close[0]}?" if close else f"There are {', '.join(FINDING_IDS)}"
        raise UserError(f"there is no {kind} '{name}'. {advice}")
    return spelled


def _silenced(ctx: click.Context, param: click.Parameter, names: tuple[str, ...]) -> frozenset[str]:
    """Those named, and those silenced in the app."""
    named = frozenset(known_finding(name) for each in names for name in each.split(","))
    try:
        return named | preferences.silenced_findings()
    except preferences.PreferencesError:  # the app says so when it starts, and a report only shows more
        return named


silence_option = click.option(
    "--silence", "silenced", multiple=True, metavar="ID", callback=_silenced, help="Leave out a finding. Repeatable."
)
python_option = click.option(
    "--python", metavar="PATH", help="The job's interpreter.  [default: the active environment's]"
)
force_option = click.option("--force", is_flag=True, help="Change num_workers of an IterableDataset too.")
_VIEW_OPTIONS = [
    silence_option,
    click.option("--theme", metavar="NAME", help="Colour theme: a name, or a .toml file."),
    click.option("--ascii", "ascii_only", is_flag=True, help="Draw with ASCII characters only."),
]
_RUN_OPTIONS = [
    click.option("--headless", is_flag=True, help="No screen: the job keeps the terminal. Implied when there is none."),
    click.option("-o", "--output", metavar="FILE|FOLDER", help="Where to record.  [default: loadertop-runs/]"),
    click.option(
        "--stall-after",
        type=float,
        metavar="SECONDS",
        callback=_positive_seconds,
        help="Call a fetch stalled after this long.  [default: adapts to the loader]",
    ),
    python_option,
    click.option(
        "--run-id", metavar="ID", help="Names the run in the recording.  [default: the scheduler's, or random]"
    ),
    set_option("Run with another DataLoader setting, such as num_workers=8."),
    click.option("--loader", metavar="NAME", help="Apply --set to loaders with this in their name.  [default: all]"),
    force_option,
    click.option(
        "--watch",
        "watched",
        multiple=True,
        metavar="module:Class",
        callback=_classes,
        help="Time a class of iterables that is no DataLoader. Repeatable.",
    ),
    click.option(
        "--prometheus",
        metavar="[ADDRESS:]PORT",
        callback=_address,
        help="Serve metrics for Prometheus.  [default address: 127.0.0.1]",
    ),
    *_VIEW_OPTIONS,
]


def _applying(options: list[Callable[[Any], Any]]) -> Callable[[_Function], _Function]:
    def apply(function: _Function) -> _Function:
        for option in reversed(options):
            function = option(function)
        return function

    return apply


run_options = _applying(_RUN_OPTIONS)
view_options = _applying(_VIEW_OPTIONS)


def open_recording(named: str | Path | None, silenced: frozenset[str], prefer_live: bool = False) -> Recording:
    """The recording that an argument means: a file, a folder's newest run, or the newest of all."""
    from loadertop.analysis.recording import Recording, RecordingError

    try:
        return Recording(Path(named) if named else None, silenced, prefer_live)
    except RecordingError as error:
        raise UserError(str(error)) from None
