"""Reading of the same prefix of a file on every pass, while another process appends to it."""

import io
from collections.abc import Buffer, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

_SIZE_LIMITS: ContextVar[Mapping[str, int] | None] = ContextVar("size_limits", default=None)


@contextmanager
def limit_file_sizes(sizes_by_path: Mapping[str, int]) -> Iterator[None]:
    """Make `open_limited` end each of these files after its number of bytes."""
    with _SIZE_LIMITS.set(sizes_by_path):
        yield


def open_limited(path: str) -> io.BufferedReader:
    """Open `path` for reading, up to its size in `limit_file_sizes` if it has one."""
    size = (_SIZE_LIMITS.get() or {}).get(path)
    return open(path, "rb") if size is None else io.BufferedReader(_LimitedFile(path, size))


class _LimitedFile(io.FileIO):
    def __init__(self, path: str, size: int) -> None:
        super().__init__(path)
        self._size = size

    def readinto(self, buffer: Buffer) -> int:
        return super().readinto(memoryview(buffer)[: max(self._size - self.tell(), 0)]) or 0

    def readall(self) -> bytes:
        return io.RawIOBase.readall(self)

    def read(self, size: int | None = -1) -> bytes:
        return io.RawIOBase.read(self, -1 if size is None else size)
