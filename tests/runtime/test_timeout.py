import os
import signal
import time

import pytest

from rarefit.errors import RarefitError
from rarefit.runtime.timeout import run_with_timeout, stop_idle_workers

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _stop_workers():
    yield
    stop_idle_workers()


def test_timeout_kills_process_that_holds_the_gil():
    worker_pid = run_with_timeout(1, os.getpid)
    assert run_with_timeout(1, os.getpid) == worker_pid != os.getpid()
    start = time.monotonic()
    with pytest.raises(TimeoutError):
        run_with_timeout(0.2, sum, range(10**14))
    assert time.monotonic() - start < 10
    with pytest.raises(ProcessLookupError):
        os.kill(worker_pid, 0)


def test_killed_process_raises_error_not_timeout():
    with pytest.raises(RarefitError, match="status -9"):
        run_with_timeout(60, signal.raise_signal, signal.SIGKILL)
