"""Tests against a real Dask scheduler and worker processes on the loopback interface."""

import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from distributed import Client

from rarefit.errors import RarefitError
from rarefit.runtime import cluster as cluster_module
from rarefit.runtime.parallel import ParallelConfig, map_distributed, use_parallel_config

pytestmark = pytest.mark.slow

LOOPBACK_OPTIONS = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


@contextmanager
def run_dask(*arguments):
    command = [sys.executable, "-m", "dask", *map(str, arguments), *LOOPBACK_OPTIONS]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def start_cluster(directory):
    """Yield the scheduler's address, a client, and two worker processes."""
    file_option = "--scheduler-file", directory / "scheduler.json"
    worker_arguments = (
        "worker",
        *file_option,
        "--nthreads",
        1,
        "--no-nanny",
        "--local-directory",
        directory,
    )
    with (
        run_dask("scheduler", "--port", 0, *file_option),
        run_dask(*worker_arguments) as first,
        run_dask(*worker_arguments) as second,
        Client(scheduler_file=str(file_option[1]), timeout=100, set_as_default=False) as client,
    ):
        client.wait_for_workers(2, timeout=100)
        yield client.scheduler.address, client, (first, second)


@pytest.fixture(scope="module")
def dask_cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("dask")) as cluster:
        yield cluster


def count_executed_tasks(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


@pytest.mark.parametrize("method", ["rdpvr,subsets=70", "rdpvr:svm,subsets=9", "auto"])
def test_train_on_cluster_equals_local(dask_cluster, cli, samples, tmp_path, method):
    address, client, _ = dask_cluster
    initial_counts, predictions = count_executed_tasks(client), []
    for cluster_options in (), ("--cluster", address):
        assert (
            cli(
                "train",
                samples / "credit.csv",
                "-m",
                method,
                "-o",
                tmp_path / "m",
                *cluster_options,
            ).status
            == 0
        )
        predictions.append(cli("predict", tmp_path / "m", samples / "credit.csv").out)
    assert predictions[0] == predictions[1]
    assert all(
        count > initial_counts[worker] for worker, count in count_executed_tasks(client).items()
    )


def test_compare_on_cluster_equals_local(dask_cluster, cli, samples):
    command = (
        "compare",
        samples / "diabetes.arff",
        "-m",
        "rdpvr,subsets=20",
        "-m",
        "smote",
        "--json",
    )
    initial_counts = sum(count_executed_tasks(dask_cluster[1]).values())
    local_json, cluster_json = (
        json.loads(cli(*command, *cluster_options).out)
        for cluster_options in ((), ("--cluster", dask_cluster[0]))
    )
    assert [result["metrics"] for result in local_json["results"]] == [
        result["metrics"] for result in cluster_json["results"]
    ]
    assert sum(count_executed_tasks(dask_cluster[1]).values()) >= initial_counts + 10


def test_shared_data_is_sent_once_per_worker(dask_cluster):
    with (
        cluster_module.connect_cluster(dask_cluster[0]) as cluster,
        use_parallel_config(ParallelConfig(cluster=cluster)),
    ):
        replicas = map_distributed(
            lambda shared, _: (os.getpid(), shared.setdefault("token", os.urandom(8))),
            {},
            range(20),
        )
    assert len(set(replicas)) == len({process for process, _ in replicas})


def test_version_mismatch_is_rejected(dask_cluster, cli, samples, monkeypatch):
    monkeypatch.setattr(cluster_module, "__version__", "99.0")
    result = cli("train", samples / "credit.csv", "-o", os.devnull, "--cluster", dask_cluster[0])
    assert result.status == 1
    assert "but this is rarefit 99.0" in result.err


def test_broken_worker_installation_is_rejected(dask_cluster, cli, samples):
    address, client, _ = dask_cluster
    client.run(exec, "import rarefit; rarefit.saved_version = vars(rarefit).pop('__version__')", {})
    result = cli("train", samples / "credit.csv", "-o", os.devnull, "--cluster", address)
    client.run(exec, "import rarefit; rarefit.__version__ = rarefit.saved_version", {})
    assert result.status == 1
    assert "has no rarefit" in result.err


def test_tls_error_names_certificate_settings(dask_cluster, cli, samples):
    address = dask_cluster[0].replace("tcp:", "tls:")
    result = cli("train", samples / "credit.csv", "-o", os.devnull, "--cluster", address)
    assert result.status == 1
    assert "distributed.comm.tls.ca-file" in result.err


def test_unreachable_scheduler_is_reported(cli, samples, monkeypatch):
    monkeypatch.setattr(cluster_module, "_TIMEOUT_SECONDS", 1)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        result = cli("train", samples / "credit.csv", "-o", os.devnull, "--cluster", address)
    assert result.status == 1
    assert result.err.startswith(f"error: cannot reach a Dask scheduler at {address}")


def test_losing_last_replica_scatters_data_again(tmp_path):
    def block_on_first_call(marker_file, _):
        if not marker_file.exists():
            marker_file.touch()
            time.sleep(100)
        return os.getpid()

    with (
        start_cluster(tmp_path) as (address, client, workers),
        cluster_module.connect_cluster(address) as cluster,
        ThreadPoolExecutor(1) as background,
    ):
        results = background.submit(
            list, cluster.map(block_on_first_call, tmp_path / "marker_file", [None])
        )
        while not (tmp_path / "marker_file").exists():
            time.sleep(0.05)
        while (
            len(replica_workers := [worker for worker, keys in client.has_what().items() if keys])
            > 1
        ):
            client.amm.run_once()
        busy_pid = client.run(os.getpid)[replica_workers[0]]
        busy_worker, idle_worker = sorted(workers, key=lambda worker: worker.pid != busy_pid)
        busy_worker.kill()
        assert results.result() == [(0, idle_worker.pid)]


def test_survives_one_lost_worker_and_fails_without_any(tmp_path):
    def add_offset(offset, item):
        time.sleep(0.05)
        return item + offset

    with (
        start_cluster(tmp_path) as (address, _, workers),
        cluster_module.connect_cluster(address) as cluster,
        use_parallel_config(ParallelConfig(cluster=cluster)),
    ):
        assert map_distributed(
            add_offset, 100, range(30), on_result=lambda *_: workers[0].kill()
        ) == [*range(100, 130)]
        assert workers[0].poll() is not None
        with pytest.raises(RarefitError, match=r"cluster at .* failed"):
            map_distributed(add_offset, 100, range(30), on_result=lambda *_: workers[1].kill())
