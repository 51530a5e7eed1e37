"""Run independent tasks on threads or a cluster, and report progress."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

from rarefit.runtime.cgroups import count_cores

# Called with a label, the number of completed steps, and the total.
Progress = Callable[[str, int, int], None]


class Cluster(Protocol):
    def map(
        self, function: Callable[[Any, Any], Any], shared: Any, items: list[Any]
    ) -> Iterator[tuple[int, Any]]:
        """Yield (index, `function(shared, item)`) for each item, in order of completion."""


@dataclass(frozen=True)
class ParallelConfig:
    """The threads, cluster and memory of the current run, and its progress callback."""

    jobs: int | None = None  # like scikit-learn's n_jobs, except that None means all cores
    progress: Progress | None = None
    cluster: Cluster | None = None
    memory_limit_bytes: int | None = None  # budget in bytes


_DEFAULT_CONFIG = ParallelConfig()
_CONFIG: ContextVar[ParallelConfig] = ContextVar("config", default=_DEFAULT_CONFIG)
# Starting threads costs as much as a short task, so pools are reused, by (pid, thread count).
_IDLE_POOLS: dict[tuple[int, int], ThreadPoolExecutor] = {}


@contextmanager
def use_parallel_config(config: ParallelConfig) -> Iterator[None]:
    """Use `config` within the block, in the current context only."""
    token = _CONFIG.set(config)
    try:
        yield
    finally:
        _CONFIG.reset(token)


def get_parallel_config() -> ParallelConfig:
    return _CONFIG.get()


def get_thread_count() -> int:
    """Resolve the config's `jobs`: None or -1 is all cores, -2 all but one, and so on."""
    jobs = get_parallel_config().jobs
    if jobs is not None and jobs > 0:
        return jobs
    return max(1, count_cores() + 1 + (jobs or -1))


def report_progress(label: str, completed: int, total: int) -> None:
    """Call the progress callback, if one is set and `label` is not empty."""
    if label and (progress := get_parallel_config().progress):
        progress(label, completed, total)


def thread_map[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    label: str = "",
    on_result: Callable[[Item, Result], None] | None = None,
) -> list[Result]:
    """Return `function(item)` for each item, in order, using threads. Nested calls run serially.

    `on_result(item, result)` is called on the caller's thread as each item finishes.
    """
    items = list(items)
    if len(items) < 2:
        return _collect_results(enumerate(map(function, items)), items, "", on_result)
    if get_thread_count() == 1:
        return _collect_results(
            enumerate(run_serially(function, item) for item in items), items, label, on_result
        )
    with _borrow_pool(get_thread_count()) as pool:
        index_by_future = {
            pool.submit(copy_context().run, run_serially, function, item): index
            for index, item in enumerate(items)
        }
        finished = (
            (index_by_future[future], future.result()) for future in as_completed(index_by_future)
        )
        return _collect_results(finished, items, label, on_result)


def map_distributed[Shared, Item, Result](
    function: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Iterable[Item],
    label: str = "",
    on_result: Callable[[Item, Result], None] | None = None,
) -> list[Result]:
    """Like `thread_map`, but on the cluster if there is one, so all arguments must be picklable.

    `shared` is sent to each worker once.
    """
    items = list(items)
    if cluster := get_parallel_config().cluster:
        return _collect_results(cluster.map(function, shared, items), items, label, on_result)
    return thread_map(partial(function, shared), items, label, on_result)


def run_serially[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Run `function` on this thread only, without reporting progress."""
    with use_parallel_config(replace(get_parallel_config(), jobs=1, progress=None, cluster=None)):
        return function(*arguments)


def make_slices(count: int, size: int) -> list[slice]:
    """Split `range(count)` into consecutive slices of at most `size` items."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@contextmanager
def _borrow_pool(size: int) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool for exclusive use. After an error it may be busy, so it is not reused."""
    key = os.getpid(), size
    pool = _IDLE_POOLS.pop(key, None) or ThreadPoolExecutor(size, "rarefit")
    try:
        yield pool
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    _IDLE_POOLS[key] = pool


def _collect_results[Result, Item](
    results: Iterable[tuple[int, Result]],
    items: list[Item],
    label: str,
    on_result: Callable[[Item, Result], None] | None,
) -> list[Result]:
    result_by_index: dict[int, Result] = {}
    report_progress(label, 0, len(items))
    for index, result in results:
        result_by_index[index] = result
        if on_result:
            on_result(items[index], result)
        report_progress(label, len(result_by_index), len(items))
    return [result_by_index[index] for index in range(len(items))]
