"""Opening of a file or standard input: decompression, magic numbers, decoding and pipes."""

import codecs
import io
import os
import re
import select
import stat
import sys
import time
import weakref
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from rarefit.errors import DataError, OptionRef
from rarefit.io.checksums import hash_stream
from rarefit.io.formats import FORMATS
from rarefit.io.size_limits import open_limited
from rarefit.io.source_files import Source as Source

SAVE_AS_HINT = "Save the table as CSV, Parquet, Excel (.xlsx) or JSON Lines."
_PIPE_BUFFER_BYTES = 1 << 20
_MAGIC_BYTES = 4096
_GZIP_MAGIC = b"\x1f\x8b"
# A read from a pipe returns early once the pipe has been idle, or the read has lasted, this long.
_IDLE_TIMEOUT_SECONDS = 0.02
_READ_TIMEOUT_SECONDS = 0.25
# After this many small reads, the writer is probably waiting for each answer, so none is delayed.
_INTERACTIVE_READS, _SMALL_READ_BYTES = 3, 4096
# Each entry has a pattern of the first bytes, a description, and a hint if SAVE_AS_HINT is wrong.
_UNSUPPORTED_FORMATS = (
    (
        rb"\x80[\x02-\x05].{0,200}rarefit",
        "a rarefit model, not a table",
        "Use it as: rarefit predict MODEL DATA",
    ),
    (rb"\x80[\x02-\x05]", "a Python pickle", ""),
    (rb"\xd0\xcf\x11\xe0", "a spreadsheet in the old .xls format, or one with a password", ""),
    (rb"PK\x05\x06", "an empty zip archive", ""),
    (rb"BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd", "compressed, and not with gzip", "Decompress it."),
    (rb"ARROW1\0", "an Arrow file", ""),
    (rb"SQLite format 3", "an SQLite database", ""),
    (rb"%PDF-", "a PDF document", ""),
    (rb"(?i)\s*<(!doctype|html|\?xml)", "a web page or XML", ""),
    (
        rb'(\xef\xbb\xbf)?\s*\[\s*\{\s*"[^"]*"\s*:',
        "JSON, but one array and not an object on each line",
        "Convert it to JSON Lines, as with: jq -c '.[]'",
    ),
)


@dataclass(frozen=True, eq=False)
class BinaryFile:
    """An input in a binary format. `file` is seekable, since such formats are read from the end."""

    name: str
    format: str
    file: IO[bytes]


class TextStream:
    """A text input as UTF-8 bytes, regardless of its compression and encoding."""

    def __init__(self, name: str, stream: Any, pipe_fd: int | None, encoding: str | None) -> None:
        self.name = name
        self.encoding = codecs.lookup(encoding or "utf-8").name
        self.is_exhausted = False
        self._stream, self._pipe_fd = stream, pipe_fd
        self._decoded_line_count = 0
        self._small_read_count = 0  # consecutive ones, of a pipe
        # UTF-8 is validated later, block by block, by `decode_text`.
        is_utf8 = self.encoding in ("utf-8", "utf-8-sig")
        self._decoder = None if is_utf8 else codecs.getincrementaldecoder(self.encoding)()

    @property
    def is_pipe(self) -> bool:
        return self._pipe_fd is not None

    def is_ready(self, timeout: float | None = None) -> bool:
        """Return whether data is available within `timeout` seconds, or by default a short time."""
        if self._pipe_fd is None or self.is_exhausted:
            return True
        if timeout is None:
            is_interactive = self._small_read_count >= _INTERACTIVE_READS
            timeout = 0 if is_interactive else _IDLE_TIMEOUT_SECONDS
        return bool(select.select([self._pipe_fd], [], [], timeout)[0])

    def wait_until_ready(self) -> None:
        """Poll for data. A blocking read would miss a signal that arrived just before it."""
        while not self.is_ready(_READ_TIMEOUT_SECONDS):
            pass

    def read(self, size: int) -> bytes:
        """Read about `size` bytes, or fewer from a slow pipe. Set `is_exhausted` at the end."""
        with _translate_io_errors(self.name):
            data = self._read_pipe(size) if self.is_pipe else self._read_file(size)
        self.is_exhausted = self.is_exhausted or not data
        if self._decoder is None:
            return data
        try:
            data = self._decoder.decode(data, self.is_exhausted).encode()
        except UnicodeError as error:
            valid_line_count = data[: getattr(error, "start", 0)].count(b"\n")
            line_number = self._decoded_line_count + valid_line_count + 1
            raise _build_encoding_error(self.name, line_number, self.encoding) from None
        self._decoded_line_count += data.count(b"\n")
        return data

    def peek_remainder(self, size: int) -> Iterator[bytes]:
        """Yield the unread bytes in chunks of about `size`. `read` then returns them again.

        A stream that is not a plain UTF-8 file is spooled to a temporary file.
        """
        if self.is_exhausted:
            return
        spool, offset = None, 0
        with _translate_io_errors(self.name):
            if _is_seekable_file(self._stream) and self._decoder is None:
                offset = self._stream.tell()
            else:
                import tempfile

                spool = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, spool.close)
            while not self.is_exhausted:
                self.wait_until_ready()
                chunk = self.read(size)
                if spool is not None:
                    spool.write(chunk)
                yield chunk
            if spool is not None:
                self._stream, self._pipe_fd, self._decoder = spool, None, None
            self._stream.seek(offset)
        self.is_exhausted = False

    def _read_file(self, size: int) -> bytes:
        """Read up to a line end if one is near, which avoids copying the block to split it."""
        with suppress(OSError, AttributeError):
            if isinstance(self._stream, io.BufferedReader):
                lookahead = os.pread(self._stream.fileno(), size >> 6, self._stream.tell() + size)
                size += lookahead.find(b"\n") + 1
        return self._stream.read(size)

    def _read_pipe(self, size: int) -> bytes:
        chunks = [self._stream.read1(min(size, _PIPE_BUFFER_BYTES))]
        byte_count, deadline = len(chunks[0]), time.monotonic() + _READ_TIMEOUT_SECONDS
        while chunks[-1] and byte_count < size and time.monotonic() < deadline and self.is_ready():
            chunks.append(self._stream.read1(_PIPE_BUFFER_BYTES))
            byte_count += len(chunks[-1])
        self.is_exhausted = not chunks[-1]
        self._small_read_count = self._small_read_count + 1 if byte_count < _SMALL_READ_BYTES else 0
        return b"".join(chunks)


@contextmanager
def open_source(
    source: str, encoding: str | None, *, by_line: bool = False
) -> Iterator[TextStream | BinaryFile]:
    """Open `source`, decompress gzip, and recognize binary formats by their first bytes.

    With `by_line`, unsupported content at the start of a pipe is text: it may be one invalid line.
    """
    name = "standard input" if source == "-" else source
    with ExitStack() as stack:
        with _translate_io_errors(name):
            stream = (
                _open_stdin(stack) if source == "-" else stack.enter_context(open_limited(source))
            )
            stream = hash_stream(name, stream)
            pipe_fd = _configure_pipe(stream)
            if stream.peek(2).startswith(_GZIP_MAGIC):
                import gzip

                stream, pipe_fd = stack.enter_context(gzip.GzipFile(fileobj=stream)), None
            prefix = stream.peek(_MAGIC_BYTES)[:_MAGIC_BYTES]
        for format_name, spec in FORMATS.items():
            if spec.magic is not None and re.match(spec.magic, prefix):
                with _translate_io_errors(name):
                    file = _make_seekable(stream, stack)
                yield BinaryFile(name, format_name, file)
                return
        if by_line and (source == "-" or pipe_fd is not None):
            prefix = b""
        for magic, description, hint in _UNSUPPORTED_FORMATS:
            if re.match(magic, prefix, re.DOTALL):
                raise DataError(f"{name} is {description}. {hint or SAVE_AS_HINT}")
        # NUL bytes are valid UTF-8, but this many indicate UTF-16.
        if encoding is None and prefix[:16].count(0) >= 4:
            raise _build_encoding_error(name, 1, "utf-8")
        yield TextStream(name, stream, pipe_fd, encoding)


def count_lines(data: bytes) -> int:
    """Count the line ends in `data`: LF, CR or CRLF."""
    # NumPy is faster than bytes.count here.
    count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
    return count + data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else count


def decode_text(data: bytes, name: str, first_line: int) -> str:
    """Decode UTF-8, or raise a DataError with the line number of the invalid byte."""
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line_number = first_line + count_lines(data[: error.start])
        raise _build_encoding_error(name, line_number, "utf-8") from None


def check_utf8(data: bytes, name: str, first_line: int) -> None:
    if not data.isascii():
        decode_text(data, name, first_line)


def _build_encoding_error(name: str, line_number: int, encoding: str) -> DataError:
    return DataError(
        f"{name} line {line_number}: this is not {encoding.upper()} text.",
        t"Pass the file's encoding, such as {OptionRef('encoding', 'cp1252')} "
        t"or {OptionRef('encoding', 'utf-16')}.",
    )


def _open_stdin(stack: ExitStack) -> Any:
    if sys.stdin is None:
        raise DataError("standard input is closed.")
    stream: Any = sys.stdin.buffer
    if not hasattr(stream, "peek"):
        stream = io.BufferedReader(stream)
        stack.callback(stream.detach)
    return stream


def _is_seekable_file(stream: Any) -> bool:
    return isinstance(stream, io.BufferedReader) and stream.seekable()


def _make_seekable(stream: Any, stack: ExitStack) -> IO[bytes]:
    """Return `stream` or, if it is a pipe or gzipped, its contents in a temporary file."""
    if _is_seekable_file(stream) and not stream.tell():
        return stream
    import shutil
    import tempfile

    spool = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, spool, _PIPE_BUFFER_BYTES)
    spool.seek(0)
    return spool


def _configure_pipe(stream: Any) -> int | None:
    """Enlarge a pipe's buffer and return its file descriptor. Return None for a regular file."""
    with suppress(OSError):
        descriptor = stream.fileno()
        if os.name == "posix" and not stat.S_ISREG(os.fstat(descriptor).st_mode):
            import fcntl

            with suppress(OSError, AttributeError):
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BUFFER_BYTES)
            return descriptor
    return None


@contextmanager
def _translate_io_errors(name: str) -> Iterator[None]:
    try:
        yield
    except IsADirectoryError:
        raise DataError(f"{name} is a directory. Name a file.") from None
    except FileNotFoundError:
        raise DataError(f"no file named {name}.") from None
    except EOFError, zlib.error:
        raise DataError(f"{name} is a gzip file that is corrupt or truncated.") from None
    except OSError as error:
        raise DataError(f"cannot read {name}: {error.strerror or error}.") from None
