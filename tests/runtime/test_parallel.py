import multiprocessing
import os
import subprocess
import sys
import threading

import pytest

from rarefit.runtime.parallel import (
    ParallelConfig,
    get_thread_count,
    thread_map,
    use_parallel_config,
)


def test_results_keep_input_order():
    second_done, finished = threading.Event(), []

    def wait_for_second_item(item):
        return item if item or second_done.wait(10) else None

    def record_result(item, _):
        finished.append(item)
        second_done.set()

    with use_parallel_config(ParallelConfig(jobs=2)):
        assert thread_map(wait_for_second_item, [0, 1], on_result=record_result) == [0, 1]
    assert finished == [1, 0]


def test_nested_calls_get_one_thread():
    with use_parallel_config(ParallelConfig(jobs=3)):
        assert (get_thread_count(), thread_map(lambda _: get_thread_count(), range(2))) == (
            3,
            [1, 1],
        )


def test_progress_is_reported_and_errors_propagate():
    progress_calls = []
    with use_parallel_config(ParallelConfig(2, lambda *step: progress_calls.append(step))):
        thread_map(abs, [1, 2], "Rows")
        with pytest.raises(ZeroDivisionError):
            thread_map(lambda item: 1 / item, [1, 0])
    assert progress_calls == [("Rows", 0, 2), ("Rows", 1, 2), ("Rows", 2, 2)]


def collect_concurrent_threads():
    barrier = threading.Barrier(2, timeout=10)
    with use_parallel_config(ParallelConfig(jobs=2)):
        return set(thread_map(lambda _: (barrier.wait(), threading.current_thread())[1], range(2)))


def test_pool_is_reused_unless_a_task_fails():
    release_event = threading.Event()
    assert collect_concurrent_threads() == collect_concurrent_threads()
    with use_parallel_config(ParallelConfig(jobs=2)), pytest.raises(ZeroDivisionError):
        thread_map(lambda item: release_event.wait(30) if item else 1 / item, [1, 0])
    assert len(collect_concurrent_threads()) == 2
    release_event.set()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_process_creates_new_pool():
    collect_concurrent_threads()
    child = multiprocessing.get_context("fork").Process(target=collect_concurrent_threads)
    child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0


def test_joblib_cpu_limit_is_respected():
    script = "from rarefit.runtime.parallel import get_thread_count; print(get_thread_count())"
    environment = os.environ | {"LOKY_MAX_CPU_COUNT": "1"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).strip() == b"1"
