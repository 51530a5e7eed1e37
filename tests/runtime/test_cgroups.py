import os

import pytest

from rarefit.runtime import cgroups


@pytest.mark.parametrize(
    ("process_cgroups", "files", "expected"),
    [
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        (
            "3:cpu,cpuacct:/",
            {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
        ("0::/", {}, 16),
    ],
)
def test_quota_limits_core_count(process_cgroups, files, expected, tmp_path, monkeypatch):
    for name, text in (files | {"cgroup": process_cgroups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cgroups, "_PROCESS_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(cgroups, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 16)
    assert cgroups.count_cores.__wrapped__() == expected
