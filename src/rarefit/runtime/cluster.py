"""Run tasks on an existing Dask cluster.

This uses Dask's client directly. joblib's Dask backend silently runs tasks locally when the cluster
has one thread pending, and cannot abort when the last worker dies.
"""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pkgutil import resolve_name
from queue import Empty, SimpleQueue
from typing import Any

from rarefit.errors import OptionRef, RarefitError
from rarefit.runtime.parallel import run_serially
from rarefit.version import __version__

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 5  # for the scheduler to respond, and then for the first worker
_MAX_RETRIES = 2


@dataclass(frozen=True)
class DaskCluster:
    """Implements `parallel.Cluster`."""

    client: Any
    address: str

    def map(
        self, function: Callable[[Any, Any], Any], shared: Any, items: list[Any]
    ) -> Iterator[tuple[int, Any]]:
        from distributed import KilledWorker

        pending = dict(enumerate(items))
        try:
            # Dask's memory manager drops replicas of `shared` that no task needs. If the worker
            # with the last replica dies, Dask cancels the pending tasks, so scatter it again.
            for _ in range(_MAX_RETRIES):
                with suppress(CancelledError):
                    yield from self._run_pending(function, shared, pending)
                    return
            yield from self._run_pending(function, shared, pending)
        except (CancelledError, KilledWorker, OSError) as error:
            raise RarefitError(
                f"the cluster at {self.address} failed: its scheduler or its workers are gone.",
                "Check their logs; a worker that runs out of memory is killed.",
            ) from error

    def _run_pending(
        self, function: Callable[[Any, Any], Any], shared: Any, pending: dict[int, Any]
    ) -> Iterator[tuple[int, Any]]:
        """Yield (index, result) as each item finishes, and remove the item from `pending`."""
        self._require_workers()
        scattered = self.client.scatter(_Opaque(shared), broadcast=True, hash=False)
        index_by_future = {
            self.client.submit(_run_task, function, scattered, _Opaque(item), pure=False): index
            for index, item in pending.items()
        }
        finished: SimpleQueue[Any] = SimpleQueue()
        for future in index_by_future:
            future.add_done_callback(finished.put)
        while pending:
            try:
                future = finished.get(timeout=1)
                result = future.result(timeout=_TIMEOUT_SECONDS)
            except (Empty, TimeoutError) as error:
                self._require_workers()
                if isinstance(error, TimeoutError):  # lost with its worker; Dask reruns it
                    finished.put(future)
            else:
                del pending[index_by_future[future]]
                yield index_by_future.pop(future), result

    def _require_workers(self) -> None:
        if not self.client.nthreads():  # Dask would wait indefinitely
            raise ConnectionError


@dataclass(frozen=True, eq=False)
class _Opaque:
    """A wrapper that stops Dask from traversing a list, tuple or dictionary."""

    contents: Any


def _run_task(function: Callable[[Any, Any], Any], shared: _Opaque, item: _Opaque) -> Any:
    return run_serially(function, shared.contents, item.contents)


@contextmanager
def connect_cluster(address: str) -> Iterator[DaskCluster]:
    """Connect to the scheduler at `address`, and check its workers' rarefit version."""
    try:
        from distributed import Client
    except ImportError:
        raise RarefitError(
            t"{OptionRef('cluster')} needs Dask, which is not installed.",
            "Install rarefit with its cluster extra: pip install '.[cluster]' in its directory.",
        ) from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_TIMEOUT_SECONDS, set_as_default=False)
    except (TypeError, RuntimeError) as error:  # raised for a TLS misconfiguration
        raise RarefitError(
            f"cannot connect to {address}: {error}",
            "A tls:// address needs distributed.comm.tls.ca-file, client.cert and client.key in "
            "Dask's configuration.",
        ) from error
    except (OSError, ValueError) as error:
        raise RarefitError(
            f"cannot reach a Dask scheduler at {address}.",
            "Check that `dask scheduler` is running there; an address looks like tcp://host:8786.",
        ) from error
    try:
        _check_workers(client, address)
        yield DaskCluster(client, address)
    finally:
        with suppress(OSError):
            client.close(timeout=_TIMEOUT_SECONDS)


def _check_workers(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_TIMEOUT_SECONDS)
    except TimeoutError:
        raise RarefitError(
            f"the Dask scheduler at {address} has no workers.", f"Start one: dask worker {address}"
        ) from None
    # A standard library function is pickled by name. One of ours would be pickled as bytecode,
    # which can crash a worker that runs another Python version.
    versions = client.run(resolve_name, "rarefit:__version__", on_error="return")
    for worker, version in versions.items():
        if version != __version__:
            installed = (
                f"rarefit {version}" if isinstance(version, str) else f"no rarefit ({version})"
            )
            raise RarefitError(
                f"the worker at {worker} has {installed}, but this is rarefit {__version__}.",
                "Install the same version on every worker.",
            )
    logger.info("Using %d workers at %s.", len(versions), address)
