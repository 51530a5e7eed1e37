"""The limits that Linux control groups, as in a container, set on this process."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_PROCESS_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


@cache
def count_cores() -> int:
    """Count the cores available, given CPU affinity, cgroup quotas and LOKY_MAX_CPU_COUNT.

    `joblib.cpu_count` does the same, but importing joblib is a tenth of a short command.
    """
    counts = [os.process_cpu_count() or 1, int(os.environ.get("LOKY_MAX_CPU_COUNT") or 0)]
    for fields in _read_limits("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
        with suppress(ValueError, ZeroDivisionError):  # no limit is "max" in v2, and -1 in v1
            quota, period = map(int, fields)
            counts.append(math.ceil(quota / period))
    return min(count for count in counts if count > 0)


def list_memory_limits() -> list[int]:
    """Return the memory limits, in bytes."""
    limits = _read_limits("memory", "memory.max", "memory.limit_in_bytes")
    return [int(field) for fields in limits for field in fields if field.isdigit()]


def _read_limits(controller: str, v2_name: str, *v1_names: str) -> Iterator[list[str]]:
    """Yield the fields in the named files of each cgroup of this process, and of its ancestors."""
    with suppress(OSError):
        for line in _PROCESS_CGROUPS.read_text().splitlines():
            _, controllers, cgroup_name = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            root = _CGROUP_ROOT / controller if controllers else _CGROUP_ROOT
            cgroup, names = Path(cgroup_name.lstrip("/")), v1_names if controllers else [v2_name]
            for ancestor in cgroup, *cgroup.parents:
                with suppress(OSError):
                    yield " ".join((root / ancestor / name).read_text() for name in names).split()
