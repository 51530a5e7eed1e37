"""Writing of generated columns, such as predictions, in any format."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import IO

from rarefit.data.arrow_arrays import StringArray
from rarefit.io.formats import FORMATS
from rarefit.io.output_columns import OutputColumn, Sink


def open_sink(
    stream: IO[bytes], output_format: str, output_columns: Sequence[OutputColumn]
) -> AbstractContextManager[Sink]:
    """Open a sink that takes blocks of cells, formatted as by `arrow_types.format_array`.

    If the `with` block raises, the file is left unfinalized, so that it does not look complete.
    """
    return FORMATS[output_format].sink(stream, output_columns)


@contextmanager
def open_text_sink(
    stream: IO[bytes], header: bytes, format_block: Callable[[Sequence[StringArray]], bytes]
) -> Iterator[Sink]:
    """Open a sink that defers `header` to the first block, so an early error writes nothing."""
    pending_header = header

    def write_block(columns: Sequence[StringArray]) -> None:
        nonlocal pending_header
        lines = format_block(columns) if len(columns[0]) else b""
        data, pending_header = pending_header + lines, b""
        stream.write(data)

    yield write_block
    stream.write(pending_header)
