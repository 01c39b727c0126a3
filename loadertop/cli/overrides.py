"""Reads `--set NAME=VALUE`, and refuses what torch would."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Sequence
from typing import Any

import click

from loadertop.cli.errors import UserError
from loadertop.limits import MOST_WORKERS

# The least and the most of a number, or None for a switch.
_SETTINGS: dict[str, tuple[int, int] | None] = {
    "num_workers": (0, MOST_WORKERS),
    "prefetch_factor": (1, 1024),
    "persistent_workers": None,
    "in_order": None,
    "pin_memory": None,
}
_SWITCH_WORDS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def read_settings(words: Sequence[str]) -> dict[str, int | bool]:
    settings: dict[str, int | bool] = {}
    for word in (each for listed in words for each in listed.split(",")):
        name, value = _read(word)
        if settings.setdefault(name, value) != value:
            raise UserError(f"--set gives {name} two values, {settings[name]} and {value}")
    if settings.get("num_workers") == 0:
        for name in ("prefetch_factor", "persistent_workers"):
            if settings.get(name):
                raise UserError(f"--set {name}={settings[name]} needs workers: torch refuses it with num_workers=0")
    return settings


def _read(word: str) -> tuple[str, int | bool]:
    given, equals, text = (part.strip() for part in word.partition("="))
    name = given.lower().replace("-", "_")
    if name not in _SETTINGS:
        close = difflib.get_close_matches(name, _SETTINGS, 1)
        advice = f"Did you mean {close[0]}?" if close else f"It takes {', '.join(_SETTINGS)}"
        raise UserError(f"--set cannot change '{given}'. {advice}")
    limits = _SETTINGS[name]
    if not equals:
        raise UserError(f"--set {given} needs a value, as in {name}={'4' if limits else 'True'}")
    if limits is None:
        if text.lower() not in _SWITCH_WORDS:
            raise UserError(f"--set {name} must be True or False, not '{text}'")
        return name, _SWITCH_WORDS[text.lower()]
    if not (text.isdecimal() and len(text) < 9 and limits[0] <= int(text) <= limits[1]):
        raise UserError(f"--set {name} must be a whole number from {limits[0]} to {limits[1]}, not '{text}'")
    return name, int(text)


def set_option(meaning: str) -> Callable[[Any], Any]:
    return click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="NAME=VALUE",
        callback=lambda ctx, param, words: read_settings(words),
        help=f"{meaning} Repeatable.",
    )
