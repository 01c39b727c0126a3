"""What one loader and its workers look like at one moment. docs/numbers.md defines the terms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from loadertop.analysis.code import CodeView, Stack
from loadertop.analysis.profile import Profile
from loadertop.recording.records import Setting
from loadertop.recording.tables import LOOP, State

# Viewers may not import the format's own modules.
__all__ = ["LOOP", "Setting", "State"]


# The views that there are several of for each worker are Structs: a large run makes 100,000 in a refresh.
class Latency(Struct, frozen=True, gc=False):
    count: int
    mean: float
    least: float
    p50: float
    p95: float
    p99: float
    most: float
    buckets: dict[int, int]


class SlowSample(Struct, frozen=True, gc=False):
    index: int
    seconds: float
    worker: int
    path: str | None = None


@dataclass(frozen=True)
class StallView:
    id: int
    loader: int
    worker: int  # LOOP when the loader has no workers
    state: State
    start: float
    duration: float
    threshold: float
    is_ongoing: bool
    epoch: int | None
    task: int | None
    sample: int | None
    path: str | None
    is_unchanging: bool
    is_unfinished: bool
    holds_gil: bool
    thread_state: str | None
    wchan: str | None
    node: int | None
    code: CodeView

    @property
    def stack(self) -> Stack:
        return tuple(self.code.frames(self.node))


class Doing(Struct, frozen=True):
    """What a worker or a loop is in the middle of, and what it uses."""

    state: State = State.FINISHED
    elapsed: float | None = None
    sample: int | None = None
    ready: int | None = None
    awaited_worker: int | None = None
    stall: StallView | None = None
    pid: int | None = None
    cpu: float | None = None  # in cores
    rss: int | None = None


class Stages(Struct, frozen=True, gc=False):
    """The mean time of each step in a batch's life, and of a worker's start."""

    sampler: float | None = None
    fetch: float | None = None
    collate: float | None = None
    handover: float | None = None
    pinning: float | None = None
    worker_start: float | None = None
    worker_init: float | None = None


@dataclass(frozen=True)
class StageView:
    """One of the user's own stages."""

    id: int
    path: tuple[str, ...]  # outermost first
    in_workers: bool
    count: int
    time: float


@dataclass(frozen=True)
class TimeSplit:
    """Shares of the fetches' time. Where queueing is not known, `blocked` includes it."""

    cpu: float
    queued: float | None
    blocked: float


@dataclass(frozen=True)
class FetchCosts:
    """Of the fetches of some epochs, without each worker's first."""

    fetch: float
    split: TimeSplit | None


class WorkerView(Struct, frozen=True):
    id: int
    doing: Doing
    batches: int
    errors: int
    blame: float
    blame_share: float | None
    fetch: Latency | None
    slowdown: float | None  # its median fetch over the median of the others'
    stages: Stages
    slowest_samples: tuple[SlowSample, ...]


@dataclass(frozen=True)
class Spent:
    """What a loop got and what it spent, over some stretch of the run."""

    batches: float
    samples: float | None
    wait: float
    compute: float
    startup: float = 0
    shutdown: float = 0

    @property
    def time(self) -> float:
        return self.wait + self.compute

    @property
    def wait_share(self) -> float | None:
        return self.wait / self.time if self.time > 0 else None

    @property
    def samples_per_s(self) -> float | None:
        return self.samples / self.time if self.samples is not None and self.time > 0 else None

    @property
    def batches_per_s(self) -> float | None:
        return self.batches / self.time if self.time > 0 else None


@dataclass(frozen=True)
class EpochView:
    number: int  # from 0
    start: float
    end: float
    length: int | None
    spent: Spent
    iter_time: float
    first_batch: float | None  # the wait for it, after `iter()`
    status: Literal["running", "complete", "left early"]


@dataclass(frozen=True)
class Course:
    """A loader's whole run in buckets of equal width, in microseconds."""

    origin: int
    width: int
    wait: list[float]
    compute: list[float]


@dataclass(frozen=True)
class LoaderView:
    id: int
    name: str
    rank: int
    world_size: int | None
    host: int  # its place in the snapshot's hosts
    dataset: str
    length: int | None
    site: str
    settings: dict[str, Setting]
    thread: str | None
    inside: int | None
    num_workers: int | None  # None for a watched source, which may have any
    epoch_count: int
    epochs: tuple[EpochView, ...]
    epoch: EpochView | None
    spent: Spent
    recent: Spent | None
    errors: int
    stall_count: int
    loop: Doing
    workers: tuple[WorkerView, ...]
    inline: WorkerView | None  # the fetches made in the loop's own thread
    fetch: Latency | None
    waits: Latency | None
    steps: Latency | None
    stages: Stages
    mean_ready: float | None
    batch_bytes: float | None
    slowest_samples: tuple[SlowSample, ...]
    profile: Profile
    costs: dict[str, FetchCosts]  # for "all" epochs, the "first" and the "later" ones, as far as there are any
    own_stages: tuple[StageView, ...]
    first_startup: float  # until each worker's first batch
    unavoidable_wait: float  # what taking the batches would cost even if all were ready
    course: Course
    gpu: str | None  # its UUID
    exposure: float | None  # the share of the wait in which the GPU had nothing to do

    @property
    def unit(self) -> str:
        """With `batch_size=None` torch cannot tell a sample from a ready-made batch, and neither can we."""
        is_unbatched = self.settings.get("batch_size", 1) is None and "batch_sampler" not in self.settings
        return "item" if is_unbatched and self.spent.samples == self.spent.batches else "sample"

    @property
    def gpu_idle(self) -> float | None:
        return None if self.exposure is None else self.exposure * self.spent.wait

    @property
    def gpu_idle_share(self) -> float | None:
        return None if self.exposure is None else self.exposure * (self.spent.wait_share or 0)

    @property
    def is_dataloader(self) -> bool:
        """One of torch's own, whose settings are known and can be changed."""
        return "collate_fn" in self.settings

    @property
    def round_length(self) -> int:
        """The batches after which the workers' turns repeat."""
        return max(self.num_workers or 0, 2)

    def sample_name(self, index: int) -> str:
        return f"item {index:,} of its stream" if self.settings.get("dataset_kind") == "iterable" else f"sample {index}"
