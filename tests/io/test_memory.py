import json

import pytest
from synthetic_datasets import format_csv, make_blobs

from rarefit.io import memory
from rarefit.runtime import cgroups


@pytest.fixture
def set_cgroup_limit(tmp_path, monkeypatch):
    """A function that mocks the cgroup file system, with `limit` in the file `limit_path`."""

    def set_limit(process_cgroups, limit_path, limit):
        (tmp_path / "cgroup").write_text(process_cgroups)
        (tmp_path / limit_path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / limit_path).write_text(f"{limit}\n")
        monkeypatch.setattr(cgroups, "_PROCESS_CGROUPS", tmp_path / "cgroup")
        monkeypatch.setattr(cgroups, "_CGROUP_ROOT", tmp_path)

    return set_limit


@pytest.mark.parametrize(
    ("process_cgroups", "limit_path"),
    [
        ("0::/\n", "memory.max"),
        ("0::/system.slice/night.service\n", "system.slice/memory.max"),
        ("4:memory:/docker/abc\n3:cpu:/\n", "memory/memory.limit_in_bytes"),
        ("4:memory:/jobs/7\n", "memory/jobs/7/memory.limit_in_bytes"),
    ],
)
def test_limit_of_cgroup_or_ancestor_is_found(set_cgroup_limit, process_cgroups, limit_path):
    set_cgroup_limit(process_cgroups, limit_path, "max")
    assert memory.get_available_memory() > 5_000_000
    set_cgroup_limit(process_cgroups, limit_path, 5_000_000)
    assert memory.get_available_memory() == 5_000_000


def test_default_budget_follows_cgroup_limit(set_cgroup_limit, cli, tmp_path):
    set_cgroup_limit("0::/\n", "memory.max", 2_000_000)
    csv_text = format_csv(make_blobs((20_000, 50)))
    result = cli("train", "-o", tmp_path / "m", "-m", "rdpvr,subsets=5", "--json", stdin=csv_text)
    assert "within the memory budget" in result.err
    assert json.loads(result.out)["classes"]["no"] == 20_000
