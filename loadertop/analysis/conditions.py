"""`--fail-if`: reads a condition, and tests it on a run's figure or on the change between two runs."""

from __future__ import annotations

import difflib
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

from loadertop.analysis.comparison import LoaderComparison
from loadertop.analysis.comparison_words import spell_amount, spell_interval
from loadertop.analysis.figures import FIGURES, Figure
from loadertop.analysis.loader_view import LoaderView

_CONDITION = re.compile(r"\s*(\w+)\s*([<>]=?)\s*([-+]?(?:\d{1,15}(?:\.\d*)?|\.\d+))\s*(%|[a-zµ]*)\s*")
_OPERATORS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_PER_UNIT = {"": 1, "%": 100, "s": 1, "ms": 1e3, "us": 1e6, "µs": 1e6}
# By kind of figure: the units that a limit may have, and an example.
_LIMITS = {
    "rate": (("",), "<500"),
    "share": (("%",), ">30%"),
    "time": (("s", "ms", "us", "µs"), ">250ms"),
    "count": (("",), ">0"),
}
_CHANGE_LIMITS = {"rate": (("%",), "<-5%"), "share": (("%",), ">5%"), "time": (("%",), ">20%"), "count": (("",), ">0")}


class ConditionError(Exception):
    """A condition that cannot be read. The message is one line for the user."""


@dataclass(frozen=True)
class Condition:
    text: str
    figure: Figure
    operator: str
    limit: float

    def is_met_by(self, value: float) -> bool:
        # Rounded, so that 30% exactly is not over 30% by a float's last bit.
        return _OPERATORS[self.operator](round(value, 9), round(self.limit, 9))


@dataclass(frozen=True)
class Outcome:
    holds: bool | None  # None when the figure is not known
    remark: str = ""


def parse(text: str, of_a_change: bool) -> Condition:
    found = _CONDITION.fullmatch(text)
    if found is None:
        example = "throughput<-5%" if of_a_change else "wait>30%"
        raise ConditionError(f"cannot read the condition '{text}'. Write one like '{example}', in quotes for the shell")
    name, comparison, number, unit = found.groups()
    if name not in FIGURES:
        close = difflib.get_close_matches(name.lower(), FIGURES, 1)
        advice = f"Did you mean {close[0]}?" if close else f"There are {', '.join(FIGURES)}"
        raise ConditionError(f"the condition '{text}' names no figure. {advice}")
    figure = FIGURES[name]
    allowed, example = (_CHANGE_LIMITS if of_a_change else _LIMITS)[figure.kind]
    if not of_a_change and number.startswith("-"):
        raise ConditionError(f"the condition '{text}' tests a change, which takes two runs and `loadertop compare`")
    if unit not in allowed:
        raise ConditionError(f"the condition '{text}' has the wrong unit. Write it like '{name}{example}'")
    return Condition(f"{name}{comparison}{number}{unit}", figure, comparison, float(number) / _PER_UNIT[unit])


def on_run(condition: Condition, loader: LoaderView, title: str) -> Outcome:
    figure = condition.figure
    value = figure.of(loader)
    if value is None:
        return Outcome(None, f"cannot test {condition.text}: {figure.name} is not known for {title}")
    if condition.is_met_by(value):
        return Outcome(True, f"{condition.text} holds: {figure.name} is {figure.spell(value)} for {title}")
    return Outcome(False)


def on_change(condition: Condition, pair: LoaderComparison, title: str) -> Outcome:
    """A change that is not clear counts as none."""
    figure, change = condition.figure, pair.changes[condition.figure.name]
    if change.result == "too_short":
        return Outcome(None, f"cannot test {condition.text}: the runs of {title} are too short to tell")
    if change.result == "unknown" or change.amount is None:
        return Outcome(None, f"cannot test {condition.text}: the change in {figure.name} is not known for {title}")
    interval = f", interval {spell_interval(change)}" if change.interval else ""
    facts = (
        f"{figure.name} went from {figure.spell(change.before)} to {figure.spell(change.after)} "
        f"({spell_amount(figure, change.amount)}{interval}) for {title}"
        f"{'' if change.is_clear else ', which is no clear change'}"
    )
    if condition.is_met_by(change.amount if change.is_clear else 0):
        return Outcome(True, f"{condition.text} holds: {facts}")
    return Outcome(False, f"{condition.text} does not hold: {facts}" if condition.is_met_by(change.amount) else "")
