"""Detection of a slow pipe, whose rows should be processed on arrival instead of at its end."""

import time
from dataclasses import dataclass

from rarefit.io.source import TextStream

_GRACE_SECONDS = 0.5
_MIN_BYTES_PER_SECOND = 1e6
_MAX_STALL_SECONDS = 2.0


@dataclass
class PipeMonitor:
    """Measures a pipe's throughput. Time that the consumer spends between reads is excluded."""

    is_slow: bool = False  # set by the reader, once it has flushed the earlier rows
    _byte_count: int = 0
    _elapsed_seconds: float = 0.0

    def wait_for_data(self, stream: TextStream) -> bool:
        """Return whether `stream` has data before it stalls or falls below the minimum rate."""
        allowed_seconds = _GRACE_SECONDS + self._byte_count / _MIN_BYTES_PER_SECOND
        timeout = min(allowed_seconds - self._elapsed_seconds, _MAX_STALL_SECONDS)
        start = time.monotonic()
        is_ready = timeout > 0 and stream.is_ready(timeout)
        self._elapsed_seconds += time.monotonic() - start
        return is_ready

    def read(self, stream: TextStream, size: int) -> bytes:
        start = time.monotonic()
        data = stream.read(size)
        self._elapsed_seconds += time.monotonic() - start
        self._byte_count += len(data)
        return data
