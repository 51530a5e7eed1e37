"""SHA-256 checksums of the input files, taken from the streams that the readers open."""

import hashlib
import io
from collections.abc import Buffer, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_HASHES: ContextVar[dict[str, Any] | None] = ContextVar("input_hashes", default=None)


@contextmanager
def record_checksums(*, enabled: bool = True) -> Iterator[dict[str, str]]:
    """Yield a dict that, after the block, maps each input that it opened to its hex digest."""
    checksums: dict[str, str] = {}
    hashes: dict[str, Any] = {}
    with _HASHES.set(hashes if enabled else None):
        yield checksums
    checksums.update((name, sha256.hexdigest()) for name, sha256 in hashes.items())


def hash_stream(name: str, stream: io.BufferedReader) -> io.BufferedReader:
    """Return a stream of the same bytes. Within `record_checksums`, hash them as `name`.

    A pipe cannot be read twice, so it is hashed while the caller reads it.
    """
    hashes = _HASHES.get()
    if hashes is None or name in hashes:
        return stream
    if not stream.seekable():
        hashes[name] = hashlib.sha256()
        return io.BufferedReader(_HashingReader(stream, hashes[name]))
    offset = stream.tell()
    hashes[name] = hashlib.file_digest(stream, "sha256")
    stream.seek(offset)
    return stream


def combine_checksums(checksums: Iterable[str]) -> str:
    """Return what `sha256sum FILES | cut -c1-64 | sort | sha256sum` prints."""
    lines = "".join(f"{checksum}\n" for checksum in sorted(checksums))
    return hashlib.sha256(lines.encode()).hexdigest()


class _HashingReader(io.RawIOBase):
    """Reads from `stream`, and updates `sha256` with every byte. It does not close `stream`."""

    def __init__(self, stream: io.BufferedReader, sha256: Any) -> None:
        self._stream, self._sha256 = stream, sha256

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._stream.fileno()

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        data = self._stream.read1(len(view))
        self._sha256.update(data)
        view[: len(data)] = data
        return len(data)
