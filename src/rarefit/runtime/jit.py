"""Decorators that compile kernels with numba, and an on-disk cache for the machine code.

numba's cache fails at import if no directory is writable, crashes on a corrupt file, races when
several processes fill it, and ignores changes to a callee in another file. This cache stores one
checksummed file per kernel and signature, and treats any error as a cache miss.
"""

import hashlib
import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import compiler, serialize
from numba.core.caching import NullCache
from numba.core.runtime import rtsys

from rarefit.errors import RarefitError
from rarefit.runtime.dependencies import hash_dependencies, hash_module_source
from rarefit.runtime.files import open_atomic
from rarefit.runtime.parallel import get_thread_count
from rarefit.version import __version__

logger = logging.getLogger(__name__)
_ON_CACHE_MISS: ContextVar[Callable[[], None] | None] = ContextVar("on_cache_miss", default=None)
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_CODEGEN_SETTINGS = "BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE"


def jit_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use, to run single-threaded with the GIL released.

    Division by zero gives infinity or NaN, as in numpy, and indices are not bounds-checked.
    """
    return _compile_function(function)


def no_alloc_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_kernel`, without reference counting, so it cannot allocate or return arrays.

    It compiles faster, and is cheaper to call from another kernel's inner loop.
    """
    return _compile_function(function, _nrt=False)


def jit_subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `no_alloc_kernel`, without a Python wrapper, so only other kernels can call `function`.

    It compiles faster, and is cached as part of its callers.
    """
    return _compile_subroutine(function)


def inline_subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_subroutine`, but always inlined, since a call passes 7 or more values per array."""
    return _compile_subroutine(function, forceinline=True)


@contextmanager
def precompile_in_background(module: str) -> Iterator[None]:
    """Run `python -m module` in a subprocess on the first cache miss inside the block.

    numba compiles on one core. `module` should call the kernels that are needed last on a small
    synthetic dataset, so that they are cached by then. If it fails, this process compiles them.
    """
    processes: list[subprocess.Popen[bytes]] = []

    def start_process() -> None:
        if not processes:
            command = [sys.executable, "-P", "-m", module]
            null = subprocess.DEVNULL
            with suppress(OSError):
                processes.append(subprocess.Popen(command, stdin=null, stdout=null, stderr=null))

    token = _ON_CACHE_MISS.set(start_process if get_thread_count() > 1 else None)
    try:
        yield
    finally:
        _ON_CACHE_MISS.reset(token)
        for process in processes:
            process.terminate()
            process.wait()


def _compile_function[Function: Callable[..., Any]](function: Function, **flags: bool) -> Function:
    compiled = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **flags)
    compiled._cache = _KernelCache(function)
    # This hook searches every installed package for numba extensions, which no kernel uses.
    compiled._compilation_chain_init_hook = lambda: None
    return compiled


def _compile_subroutine[Function: Callable[..., Any]](
    function: Function, **flags: bool
) -> Function:
    compiled = _compile_function(function, _nrt=False, no_cpython_wrapper=True, **flags)
    compiled._cache = NullCache()  # type: ignore[attr-defined]
    return compiled


class _KernelCache(NullCache):  # type: ignore[misc]
    """A cache file holds a SHA-256 checksum followed by the pickled compilation result."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        for directory in _list_cache_directories():
            with suppress(OSError):
                content = (directory / self._build_file_name(signature, context)).read_bytes()
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    if b"NRT_" in payload:  # uses numba's allocator, which takes 30 ms to set up
                        rtsys.initialize(context)
                    return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        _log_compilation_once()
        if on_miss := _ON_CACHE_MISS.get():
            on_miss()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            return
        # Drop the callees' environments: only object mode uses them, and numba's import scipy.
        *parts, _environments = result._reduce()
        payload = serialize.dumps((*parts, ()))
        for directory in _list_cache_directories():
            with suppress(OSError, RarefitError):
                directory.mkdir(parents=True, exist_ok=True)
                path = directory / self._build_file_name(signature, result.target_context)
                with open_atomic(path) as stream:
                    stream.write(hashlib.sha256(payload).digest() + payload)
                return

    def _build_file_name(self, signature: Any, context: Any) -> str:
        """Return a name that hashes everything that the machine code depends on."""
        versions = __version__, sys.version, llvmlite.__version__, numba.__version__, np.__version__
        toolchain = versions, hash_module_source(__name__), context.codegen().magic_tuple()
        # A named tuple's type string omits its field names, so add them.
        arguments = [(str(dtype), getattr(dtype, "fields", None)) for dtype in signature]
        settings = [getattr(numba.config, name) for name in _CODEGEN_SETTINGS]
        key = repr((arguments, toolchain, settings, hash_dependencies(self.function)))
        return f"{self.function.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.kernel"


def _list_cache_directories() -> list[Path]:
    """Return $RAREFIT_CACHE if set, else the package's __pycache__ and then the user's cache."""
    if override := os.environ.get("RAREFIT_CACHE"):
        return [Path(override)]
    package_cache = Path(__file__).parent / "__pycache__"
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "rarefit")
    return [package_cache, user_cache] if user_cache.is_absolute() else [package_cache]


@cache
def _log_compilation_once() -> None:
    logger.info("Compiling for this machine, which takes a few seconds the first time only.")
