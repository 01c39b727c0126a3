"""`export --format csv`: a row for each delivered batch. Programs depend on the columns: add new ones at the end."""

from __future__ import annotations

from collections.abc import Iterator

from loadertop.analysis.deliveries import SECOND, UNKNOWN, Call, Work, deliveries
from loadertop.analysis.loader_view import LoaderView
from loadertop.analysis.recording import Recording
from loadertop.analysis.snapshot import Snapshot
from loadertop.analysis.units import printable

COLUMNS = (
    *("loader", "loader_id", "rank", "epoch", "task", "worker", "samples", "startup"),
    *("requested_s", "delivered_s", "wait_ms", "compute_before_ms", "sampler_ms", "handover_ms", "ready_batches"),
    *("fetch_start_s", "fetch_ms", "collate_ms", "bytes", "slowest_sample", "slowest_sample_ms"),
)
_NOT_FETCHED = ("",) * (len(COLUMNS) - COLUMNS.index("fetch_start_s"))
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def table(recording: Recording, snapshot: Snapshot) -> Iterator[bytes]:
    yield ",".join(COLUMNS).encode() + b"\r\n"
    loaders = {loader.id: (f"{_text(loader.name)},{loader.id},{loader.rank}", loader) for loader in snapshot.loaders}
    for call, fetch in deliveries(recording, snapshot):
        opening, loader = loaders.get(call.loader, (f",{call.loader},", None))
        cells = (opening, *_delivery(call, loader), *(_fetch(fetch) if fetch else _NOT_FETCHED))
        yield ",".join(cells).encode() + b"\r\n"


def _text(text: str) -> str:
    """Always quoted, since some spreadsheets split at semicolons too, and never taken for a formula."""
    text = printable(text)
    guard = "'" if text.lstrip().startswith(_FORMULA_STARTS) else ""
    return '"' + guard + text.replace('"', '""') + '"'


def _whole(cell: int) -> str:
    return "" if cell == UNKNOWN else str(cell)


def _ms(microseconds: int) -> str:
    return "" if microseconds == UNKNOWN else f"{microseconds / 1000:.3f}"


def _s(microseconds: int) -> str:
    return f"{microseconds / SECOND:.6f}"


def _delivery(call: Call, loader: LoaderView | None) -> tuple[str, ...]:
    has_sampler = loader is not None and loader.stages.sampler is not None
    return (
        *map(_whole, (call.epoch, call.task, call.worker, call.samples, call.is_startup)),
        *map(_s, (call.start, call.start + call.wait)),
        *map(_ms, (call.wait, call.compute, call.sampler if has_sampler else UNKNOWN, call.handover)),
        _whole(call.ready),
    )


def _fetch(work: Work) -> tuple[str, ...]:
    return (
        _s(work.start),
        *map(_ms, (work.duration, work.collate)),
        *map(_whole, (work.bytes, work.slowest_sample)),
        _ms(work.slowest_time),
    )
