"""Limit BLAS to one thread, since its thread pools compete with each other and with ours."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any

_limit_stack = ExitStack()
_lock = Lock()
_reference_count = 0


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, process-wide, until the last overlapping caller exits."""
    global _reference_count
    with _lock:
        if not _reference_count:
            _limit_stack.enter_context(get_thread_pools("blas").limit(limits=1))
        _reference_count += 1
    try:
        yield
    finally:
        with _lock:
            _reference_count -= 1
            if not _reference_count:
                _limit_stack.close()


@cache
def get_thread_pools(user_api: str) -> Any:
    """Return a controller for the loaded "blas" or "openmp" libraries.

    The search is slow, so it is cached and misses libraries that are loaded after the first call.
    """
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api=user_api)
