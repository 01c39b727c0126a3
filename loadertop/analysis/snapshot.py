"""What a run looks like at one moment. docs/numbers.md defines the terms."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from msgspec import Struct

from loadertop.analysis.code import CodeView, Stack
from loadertop.analysis.profile import Profile
from loadertop.analysis.window import Window
from loadertop.recording.records import Setting
from loadertop.recording.tables import LOOP, State

__all__ = ["LOOP", "Setting", "State"]

RunState = Literal["running", "finished", "interrupted"]
Severity = Literal["unknown", "good", "warning", "critical"]
Level = Literal["info", "warning", "critical"]
Fact = bool | int | float | str | list[int] | None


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
    task: int | None = None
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
    samples: int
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


@dataclass(frozen=True)
class GpuView:
    number: int
    name: str
    uuid: str
    busy: float | None
    mean_busy: float | None
    memory_used: int | None
    memory_total: int | None
    watts: float | None
    watt_limit: float | None


@dataclass(frozen=True)
class MachineView:
    usable_cores: float | None = None
    cores: int | None = None
    job_cpu: float | None = None  # in cores
    mean_job_cpu: float | None = None
    host_cpu: float | None = None  # the share of the allowed cores that anything keeps busy
    memory_used: int | None = None
    memory_total: int | None = None
    shm_used: int | None = None
    shm_total: int | None = None
    disk_read: float | None = None  # bytes a second
    gpus: tuple[GpuView, ...] = ()
    no_gpu_reason: str | None = None

    @property
    def job_cpu_share(self) -> float | None:
        return min(self.job_cpu / self.usable_cores, 1) if self.job_cpu is not None and self.usable_cores else None


@dataclass(frozen=True)
class RunView:
    """The recording as a whole, wherever the view is in it."""

    path: str
    size: int
    command: tuple[str, ...]
    host: str | None
    run_id: str | None
    began: float | None  # seconds since 1970
    keeps_output: bool
    control: str | None  # the job's socket, when it runs on this machine
    state: RunState
    exit_code: int | None
    signal: str | None
    end_reason: str | None
    duration: float
    dropped_events: int
    damaged_frames: int
    notes: tuple[str, ...]
    overrides: dict[str, Setting]  # from --set
    stalls: tuple[StallView, ...]
    epoch_starts: dict[int, tuple[float, ...]]  # by loader


@dataclass(frozen=True)
class OutputView:
    lines: tuple[tuple[int, str], ...]  # by rising number, with gaps where lines were not kept
    cursor: int
    offset: int


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Level
    loader: int
    summary: str
    fix: str
    lost: float | None
    share: float | None  # of the job's time
    evidence: dict[str, Fact]
    explains: tuple[str, ...] = ()
    is_about_speed: bool = False
    period: str | None = None  # such as "the last 95 s", if it holds only of that


@dataclass(frozen=True)
class Verdict:
    severity: Severity
    headline: str
    detail: str = ""


@dataclass(frozen=True)
class HostView:
    """What one recorder saw of its machine."""

    run: RunView
    time: float
    machine: MachineView
    output: OutputView
    window: Window
    code: CodeView
    stalls: tuple[StallView, ...]


@dataclass(frozen=True)
class Snapshot:
    run: RunView
    is_latest: bool
    loaders: tuple[LoaderView, ...]
    hosts: tuple[HostView, ...]
    findings: tuple[Finding, ...] = ()
    silenced: tuple[Finding, ...] = ()
    lead: Finding | None = None  # the finding that is the verdict
    focus: int = 0  # the host whose machine, output and rows are shown

    @cached_property
    def time(self) -> float:
        return max(host.time for host in self.hosts)

    @cached_property
    def stalls(self) -> tuple[StallView, ...]:
        own = (stall for host in self.hosts for stall in host.stalls if stall.loader in self._by_id)
        return tuple(sorted(own, key=lambda stall: stall.start))

    @property
    def machine(self) -> MachineView:
        return self.hosts[self.focus].machine

    @property
    def output(self) -> OutputView:
        return self.hosts[self.focus].output

    @property
    def window(self) -> Window:
        return self.hosts[self.focus].window

    @property
    def is_over(self) -> bool:
        """Whether this is the last that will ever be known of the run."""
        return self.is_latest and self.run.state != "running"

    @cached_property
    def has_ranks(self) -> bool:
        return len({(loader.host, loader.rank) for loader in self.loaders}) > 1

    @cached_property
    def main_loader(self) -> LoaderView | None:
        """The one with the most time. Ranks have about the same, so of them it is one that starves, or the first."""
        busiest = max(self.loaders, key=lambda loader: loader.spent.time, default=None)
        alike = self.counterparts(busiest) if busiest else []
        starving = {each.loader for each in (*self.findings, *self.silenced) if each.id == "straggler-rank"}
        return min(alike, key=lambda each: (each.id not in starving, each.rank), default=None)

    def by_weight(self) -> list[LoaderView]:
        """The main loader, any that a warning is about, and the rest by their time."""
        named = {each.loader for each in self.findings if each.severity != "info"}
        return sorted(
            self.loaders, key=lambda each: (each is not self.main_loader, each.id not in named, -each.spent.time)
        )

    def counterparts(self, loader: LoaderView) -> list[LoaderView]:
        """The same loader on every rank."""
        return list(self._by_name.get(loader.name, ()))

    def loader(self, number: int | None) -> LoaderView | None:
        """That loader, or else the main one."""
        return self._by_id.get(number) or self.main_loader

    def gpu_of(self, loader: LoaderView) -> GpuView | None:
        return next((gpu for gpu in self.hosts[loader.host].machine.gpus if gpu.uuid == loader.gpu), None)

    def code_of(self, loader: int) -> CodeView:
        return self._by_id[loader].profile.code if loader in self._by_id else CodeView()

    def seen_from(self, loader: LoaderView | None) -> Snapshot:
        return self if loader is None or loader.host == self.focus else replace(self, focus=loader.host)

    def with_findings(self, found: Sequence[Finding], silenced: Collection[str]) -> Snapshot:
        heard = tuple(each for each in found if each.id not in silenced)
        lead = heard[0] if heard and heard[0].severity != "info" else None
        return replace(self, findings=heard, silenced=tuple(each for each in found if each.id in silenced), lead=lead)

    @cached_property
    def _by_id(self) -> dict[int | None, LoaderView]:
        return {loader.id: loader for loader in self.loaders}

    @cached_property
    def _by_name(self) -> dict[str, list[LoaderView]]:
        by_name: dict[str, list[LoaderView]] = {}
        for loader in self.loaders:
            by_name.setdefault(loader.name, []).append(loader)
        return by_name
