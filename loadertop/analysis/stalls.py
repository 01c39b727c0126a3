"""Stalls as they stand at a moment, and the words for them."""

from __future__ import annotations

from loadertop.analysis.code import CodeView
from loadertop.analysis.loader_view import LOOP, LoaderView, StallView, State
from loadertop.recording.tables import SECOND
from loadertop.recording.totals import Totals

_WHERE = {
    State.STARTING: "while starting",
    State.INITIALIZING: "in worker_init_fn",
    State.OPENING: "in the dataset's __iter__",
    State.COLLATING: "in collate_fn",
    State.HANDING_OVER: "handing over a finished batch",
}
# By a part of the name of the kernel function that the thread sleeps in.
_SLEEPS = {
    "futex": "waiting on a lock",
    "nanosleep": "asleep",
    "pipe": "waiting on a pipe",
    "nfs": "waiting on NFS",
    "rpc_": "waiting on NFS",
    "fuse": "waiting on a FUSE mount",
    "request_wait_answer": "waiting on a FUSE mount",
    "folio": "waiting on storage",
    "io_schedule": "waiting on storage",
    "poll": "waiting on a socket, a pipe or a timer",
    "select": "waiting on a socket, a pipe or a timer",  # before Python 3.11, time.sleep() is select()
    "sk_wait": "waiting on a socket",
    "wait_woken": "waiting on a socket",
    "unix_stream": "waiting on a socket",
    "do_wait": "waiting for a child process",
}
_THREAD_STATES = {"R": "running", "D": "blocked in the kernel", "S": "blocked", "T": "stopped", "t": "being traced"}


def known_state(code: int) -> State:
    """A state from a later loadertop reads as unseen."""
    return State(code) if 0 <= code < len(State) else State.UNSEEN


def stall_views(totals: Totals) -> tuple[StallView, ...]:
    return tuple(
        StallView(
            stall.id,
            stall.loader,
            stall.worker,
            known_state(stall.state),
            stall.start / SECOND,
            max((totals.time if stall.end is None else stall.end) - stall.start, 0) / SECOND,
            stall.threshold / SECOND,
            stall.end is None,
            stall.epoch,
            stall.task,
            stall.sample,
            stall.path,
            stall.is_unchanging,
            stall.is_unfinished,
            stall.holds_gil,
            stall.thread_state,
            stall.wchan,
            stall.node,
            CodeView(totals.code),
        )
        for stall in sorted(totals.stalls.values(), key=lambda stall: stall.start)
    )


def who(worker: int) -> str:
    return "the loop" if worker == LOOP else f"worker {worker}"


def where(stall: StallView, loader: LoaderView | None) -> str:
    """Such as "on sample 5120" or "in collate_fn"."""
    if stall.sample is not None and stall.state is not State.COLLATING:
        return f"on {loader.sample_name(stall.sample) if loader else f'sample {stall.sample}'}"
    return _WHERE.get(stall.state) or ("in a fetch" if stall.task is None else f"on batch {stall.task}")


def condition(stall: StallView) -> str:
    """What the kernel says of it, such as "waiting on a lock", and whether it holds the GIL."""
    wchan = stall.wchan or ""
    words = next((words for part, words in _SLEEPS.items() if part in wchan), None)
    if words is None or stall.thread_state in ("T", "t"):
        words = _THREAD_STATES.get(stall.thread_state or "", "") + (f" in {wchan}" if wchan else "")
    return f"{words} with the GIL held".strip() if stall.holds_gil else words.strip()
