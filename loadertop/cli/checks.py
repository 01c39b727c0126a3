"""`--fail-if` and `--loader`, which `report` and `compare` share."""

from __future__ import annotations

from collections.abc import Sequence

from loadertop.analysis import conditions
from loadertop.analysis.conditions import Condition, ConditionError, Outcome
from loadertop.analysis.loader_view import LoaderView
from loadertop.cli.errors import UserError, say

_MOST_NAMES = 8


def read_conditions(texts: Sequence[str], of_a_change: bool) -> list[Condition]:
    try:
        return [conditions.parse(text, of_a_change) for text in texts]
    except ConditionError as error:
        raise UserError(str(error)) from None


def no_such_loader(name: str, loaders: Sequence[LoaderView]) -> UserError:
    names = list(dict.fromkeys(loader.name for loader in loaders))
    listed = ", ".join(names[:_MOST_NAMES]) + (" and more" if len(names) > _MOST_NAMES else "")
    return UserError(f"no loader matches '{name}'. {f'Recorded: {listed}' if names else 'None was recorded'}")


def exit_code(outcomes: Sequence[Outcome]) -> int:
    """Says what held. What could not be tested is an error, or a broken check would pass for ever."""
    for outcome in outcomes:
        if outcome.remark:
            say(outcome.remark)
    if any(outcome.holds is None for outcome in outcomes):
        return 2
    return int(any(outcome.holds for outcome in outcomes))
