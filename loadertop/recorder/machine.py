"""Samples the machine, and what the job uses of it, with psutil."""

from __future__ import annotations

import contextlib
import os
import shutil
import time

import psutil

from loadertop.recorder import cores, memory
from loadertop.recorder.processes import JobProcesses
from loadertop.recording.tables import UNKNOWN, Machine, Process

_SAMPLES_A_LIMIT_READING = 10


class MachineSampler:
    def __init__(self, job_pid: int) -> None:
        self._job_pid = job_pid
        self._job = JobProcesses(job_pid)
        self._at = time.monotonic()
        self._host_times = psutil.cpu_times(percpu=True)
        self._quota: float | None = None
        self._memory_limits: list[memory.Limit] = []
        self._limited_pid = self._count = 0

    def sample(self, pids: list[int]) -> tuple[Machine, list[Process]]:
        """`pids` are the loops and the workers, which get a row each."""
        usage = self._job.read(pids)
        now = time.monotonic()
        interval, self._at = now - self._at, now
        row = Machine(round(interval * 1e6))
        if usage.cpu_s is not None:
            row = row._replace(job_cpu_permille=round(1000 * usage.cpu_s / interval))
        if usage.read_bytes is not None:
            row = row._replace(disk_read_kib_per_s=round(usage.read_bytes / 1024 / interval))
        # The job's own processes say more than its launcher: `taskset` or `srun` may lie between them.
        members = self._job.among(pids or [self._job_pid])
        # Limits seldom change, but the first loop may be in another cgroup than the launcher that came before it.
        if members and (members[0].pid != self._limited_pid or self._count % _SAMPLES_A_LIMIT_READING == 0):
            self._limited_pid = members[0].pid
            self._quota, self._memory_limits = cores.quota_cores(members[0].pid), memory.limits(members[0].pid)
        self._count += 1
        return self._with_memory(self._with_cores(row, members)), usage.rows

    def _with_cores(self, row: Machine, members: list[psutil.Process]) -> Machine:
        allowed: set[int] = set()
        for process in members:
            with contextlib.suppress(psutil.Error, OSError):
                allowed.update(cores.allowed_cpus(process))
        before, self._host_times = self._host_times, psutil.cpu_times(percpu=True)
        row = row._replace(cores=os.cpu_count() or UNKNOWN)
        if not allowed:
            return row
        row = row._replace(usable_millicores=round(1000 * min(len(allowed), self._quota or len(allowed))))
        busy = stolen = total = 0.0
        for cpu in allowed:
            if cpu < min(len(before), len(self._host_times)):
                spent = {
                    name: getattr(self._host_times[cpu], name) - getattr(before[cpu], name)
                    for name in before[cpu]._fields
                }
                counted = sum(spent.values()) - spent.get("guest", 0) - spent.get("guest_nice", 0)
                total += counted
                busy += counted - spent["idle"] - spent.get("iowait", 0)
                stolen += spent.get("steal", 0)
        if total <= 0:
            return row
        host, taken = (min(max(round(1000 * part / total), 0), 1000) for part in (busy, stolen))
        return row._replace(host_cpu_permille=host, stolen_permille=taken)

    def _with_memory(self, row: Machine) -> Machine:
        with contextlib.suppress(OSError):
            host = psutil.virtual_memory()
            row = row._replace(
                memory_used_mib=(host.total - host.available) >> 20,
                memory_total_mib=host.total >> 20,
                memory_free_mib=memory.free_bytes(self._memory_limits, host.available) >> 20,
            )
        with contextlib.suppress(OSError):
            shm = shutil.disk_usage("/dev/shm")
            row = row._replace(shm_used_kib=shm.used >> 10, shm_total_kib=shm.total >> 10)
        return row
