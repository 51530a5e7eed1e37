"""Run a function with a timeout, in a subprocess, since compiled code cannot be interrupted.

Run as a script, this module is that subprocess. It reads pickled calls from standard input, writes
pickled results to standard output, and exits on a timeout or when its input closes.
"""

import atexit
import faulthandler
import io
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any, BinaryIO

from numba.core import event

from rarefit.errors import RarefitError
from rarefit.runtime.parallel import ParallelConfig, get_thread_count, use_parallel_config

# The range that faulthandler's timer accepts.
_MIN_TIMER_SECONDS, _MAX_TIMER_SECONDS = 1e-5, 1e6

_idle_workers: queue.SimpleQueue[subprocess.Popen[bytes]] = queue.SimpleQueue()


def run_with_timeout[Result](
    seconds: float, function: Callable[..., Result], *arguments: Any
) -> Result:
    """Return `function(*arguments)`, or raise TimeoutError. Startup and JIT time are excluded."""
    call = pickle.dumps((seconds, get_thread_count(), function, arguments), pickle.HIGHEST_PROTOCOL)
    try:
        process = _idle_workers.get_nowait()
    except queue.Empty:
        command = [sys.executable, "-P", "-m", __name__]
        path_variable = {"PYTHONPATH": os.pathsep.join(sys.path)}
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | path_variable,
        )
    assert process.stdin and isinstance(process.stdout, io.BufferedReader)
    try:
        process.stdin.write(call)
        process.stdin.flush()
        if process.stdout.peek(1).startswith(b"Timeout"):
            raise TimeoutError
        result = pickle.load(process.stdout)
    except (EOFError, OSError, pickle.UnpicklingError) as error:
        status = _stop_worker(process)
        if isinstance(error, TimeoutError):
            raise
        raise RarefitError(f"its process ended with status {status}.") from None
    _idle_workers.put(process)
    return result


@atexit.register
def stop_idle_workers() -> None:
    """Stop the subprocesses that are waiting for a call."""
    with suppress(queue.Empty):
        while True:
            _stop_worker(_idle_workers.get_nowait())


def _stop_worker(process: subprocess.Popen[bytes]) -> int:
    """Close the worker's input, wait for it to exit, and return its exit status."""
    process.communicate()
    return process.returncode


class _Watchdog(event.Listener):  # type: ignore[misc]
    """Exits this process on timeout. The timer is paused while numba compiles.

    faulthandler's timer exists on every platform, and fires even while the GIL is held. It writes
    "Timeout" and a traceback to `result_stream`, in place of the result.
    """

    def __init__(self, seconds: float, result_stream: BinaryIO) -> None:
        self.remaining_seconds = seconds
        self.result_stream = result_stream
        self.compilation_depth = 0
        self.lock = threading.Lock()
        self._start_timer()

    def on_start(self, _: object) -> None:
        with self.lock:
            self.compilation_depth += 1
            if self.compilation_depth == 1:
                faulthandler.cancel_dump_traceback_later()
                self.remaining_seconds -= time.monotonic() - self.start_time

    def on_end(self, _: object) -> None:
        with self.lock:
            self.compilation_depth -= 1
            if not self.compilation_depth:
                self._start_timer()

    def _start_timer(self) -> None:
        self.start_time = time.monotonic()
        seconds = min(max(self.remaining_seconds, _MIN_TIMER_SECONDS), _MAX_TIMER_SECONDS)
        faulthandler.dump_traceback_later(seconds, exit=True, file=self.result_stream)


def _read_calls(calls: queue.SimpleQueue[Any]) -> None:
    try:
        while True:
            calls.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def _serve_calls() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    result_stream = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # stray prints must not corrupt the results
    # Preload the slowest import that a method may need, so that it is not timed.
    import_module("sklearn.svm")
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_read_calls, args=[calls], daemon=True).start()
    while True:
        seconds, jobs, function, arguments = calls.get()
        watchdog = event.install_listener("numba:compiler_lock", _Watchdog(seconds, result_stream))
        with use_parallel_config(ParallelConfig(jobs)), watchdog:
            result = function(*arguments)
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(result, result_stream, pickle.HIGHEST_PROTOCOL)
        result_stream.flush()


if __name__ == "__main__":
    _serve_calls()
