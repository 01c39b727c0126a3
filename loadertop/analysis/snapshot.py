"""What a run looks like at one moment. docs/numbers.md defines the terms."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from loadertop.analysis.code import CodeView
from loadertop.analysis.loader_view import LoaderView, StallView
from loadertop.analysis.window import Window
from loadertop.recording.records import Setting

RunState = Literal["running", "finished", "interrupted"]
Severity = Literal["unknown", "good", "warning", "critical"]
Level = Literal["info", "warning", "critical"]
Fact = bool | int | float | str | list[int] | None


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
