"""Reads a whole recording from the top, a bounded piece at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from loadertop.analysis.recording import Recording
from loadertop.analysis.snapshot import Snapshot
from loadertop.analysis.window import Rows, to_array
from loadertop.recording.cursor import ticks_between
from loadertop.recording.records import Tick
from loadertop.recording.tables import SECOND, Call, Gpu, LoopCosts, Machine, Work, row_count

_ROWS_A_PIECE = 30_000
_ROWS_A_TICK_WEIGHS = 20


def ticks(recording: Recording, snapshot: Snapshot) -> Iterator[tuple[int, Tick]]:
    """Up to the snapshot, so that a file that is still growing agrees with it. One file after another."""
    for number, host in enumerate(snapshot.hosts):
        for time, tick in ticks_between(recording.parts[number].reader, -1, round(host.time * SECOND)):
            if number != snapshot.focus:  # readings of different machines do not add up
                tick.machine, tick.gpus = [], []
            yield time, tick


@dataclass(frozen=True)
class Piece:
    stamped: list[tuple[int, Tick]]

    def calls(self) -> Rows:
        return to_array(((time, tick.calls) for time, tick in self.stamped), Call)

    def work(self) -> Rows:
        return to_array(((time, tick.work) for time, tick in self.stamped), Work)

    def loop_costs(self) -> Rows:
        return to_array(((time, tick.loop_costs) for time, tick in self.stamped), LoopCosts)

    def machine(self) -> Rows:
        return to_array(((time, tick.machine) for time, tick in self.stamped), Machine)

    def gpus(self) -> Rows:
        return to_array(((time, tick.gpus) for time, tick in self.stamped), Gpu)


def pieces(recording: Recording, snapshot: Snapshot) -> Iterator[Piece]:
    gathered: list[tuple[int, Tick]] = []
    rows = 0
    for time, tick in ticks(recording, snapshot):
        gathered.append((time, tick))
        rows += row_count(tick.calls) + row_count(tick.work) + row_count(tick.now) + _ROWS_A_TICK_WEIGHS
        if rows >= _ROWS_A_PIECE:
            yield Piece(gathered)
            gathered, rows = [], 0
    if gathered:
        yield Piece(gathered)


def grouped(rows: Rows, column: str) -> Iterator[tuple[int, Rows]]:
    """The rows that share each value of a column, in the order they had."""
    for value in np.unique(rows[column]).tolist():
        yield value, rows[rows[column] == value]
