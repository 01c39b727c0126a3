"""Finds the loaders that a name means, and those of two runs that are the same loader."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from loadertop.analysis.loader_view import LoaderView
from loadertop.analysis.snapshot import Snapshot

Pair = tuple[LoaderView, LoaderView]

_LINE_AND_REPEAT = re.compile(r"(:\d+(?=\)))?(\)?)( #\d+)*$")


def named(loaders: Sequence[LoaderView], name: str) -> list[LoaderView]:
    """Those with exactly that name, on any rank, or else those whose name contains it."""
    exact = [loader for loader in loaders if loader.name == name]
    return exact or [loader for loader in loaders if name and name.casefold() in loader.name.casefold()]


def narrowed(snapshot: Snapshot, loaders: Sequence[LoaderView]) -> Snapshot:
    numbers = {loader.id for loader in loaders}
    found = [each for each in (*snapshot.findings, *snapshot.silenced) if each.loader in numbers]
    narrow = replace(snapshot, loaders=tuple(loaders)).with_findings(found, {each.id for each in snapshot.silenced})
    return narrow.seen_from(narrow.main_loader)


def _stem(loader: LoaderView) -> str:
    return _LINE_AND_REPEAT.sub(r"\2", loader.name)


def _is_named_by_the_user(loader: LoaderView) -> bool:
    return not loader.name.startswith(f"{loader.dataset} (")


def _kind(loader: LoaderView) -> str:
    return _stem(loader) if _is_named_by_the_user(loader) else loader.dataset


# Surest first. None has the line: an edit above can move one loader onto the line that another had.
_LIKENESSES: tuple[Callable[[LoaderView], Hashable], ...] = (
    lambda loader: (loader.rank, _stem(loader), loader.length),
    lambda loader: (loader.rank, _kind(loader), loader.length),
    lambda loader: (loader.rank, _stem(loader)),
    lambda loader: (loader.rank, _kind(loader)),
    lambda loader: (loader.rank, loader.length) if loader.length else object(),
)


def paired(before: Sequence[LoaderView], after: Sequence[LoaderView]) -> list[Pair]:
    """In the order of `before`. A loader with no counterpart is left out."""
    pairs: list[Pair] = []
    for likeness in _LIKENESSES:
        groups: dict[Hashable, tuple[list[LoaderView], list[LoaderView]]] = {}
        for side, loaders in enumerate((before, after)):
            taken = {pair[side].id for pair in pairs}
            for loader in loaders:
                if loader.id not in taken:
                    groups.setdefault(likeness(loader), ([], []))[side].append(loader)
        for old, new in groups.values():
            pairs += _among_alike(old, new)
    # A new dataset class is a usual cure, so each rank's main loaders are a pair even with nothing in common.
    for rank in {loader.rank for loader in before} & {loader.rank for loader in after}:
        old_main, new_main = (
            max((each for each in loaders if each.rank == rank), key=lambda each: each.spent.time)
            for loaders in (before, after)
        )
        if not any(old is old_main or new is new_main for old, new in pairs):
            pairs.append((old_main, new_main))
    return sorted(pairs, key=lambda pair: pair[0].id)


def _among_alike(old: list[LoaderView], new: list[LoaderView]) -> list[Pair]:
    if len(old) == len(new):
        return list(zip(old, new, strict=True))
    pairs = []
    while old and new:
        pair = min(((a, b) for a in old for b in new), key=lambda p: abs(p[0].spent.batches - p[1].spent.batches))
        pairs.append(pair)
        old, new = [each for each in old if each is not pair[0]], [each for each in new if each is not pair[1]]
    return pairs
