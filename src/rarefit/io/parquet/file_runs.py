"""Runs of small Parquet files with one schema, which are far faster to convert as one file."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rarefit.io.formats import Format
from rarefit.io.source import BinaryFile, open_source
from rarefit.io.source_files import SourceFile

_MAX_FILE_BYTES = 128 << 10
# Of a file's rows times its uncompressed bytes, which bounds its size with dictionaries decoded.
_MAX_DECODED_BYTES = 128 << 20
_MAX_RUN_BYTES = 4 << 20  # uncompressed


@dataclass(eq=False)
class FileRun:
    """Consecutive files from the index `start` on. Only a run of several is merged."""

    start: int
    key: Any = None  # the schema and the partition columns of small files, and None for others
    row_offsets: list[int] = field(default_factory=lambda: [0])  # of each small file, and the end
    byte_count: int = 0

    @property
    def file_count(self) -> int:
        return max(len(self.row_offsets) - 1, 1)


def find_file_runs(files: Sequence[SourceFile]) -> list[FileRun]:
    """Group the Parquet `files`, reading only the footers of the small ones."""
    runs: list[FileRun] = []
    for index, file in enumerate(files):
        schema, row_count, byte_count = _read_small_footer(file)
        key = None if schema is None else (schema, [name for name, _ in file.partition])
        if not (key and runs and key == runs[-1].key and runs[-1].byte_count < _MAX_RUN_BYTES):
            runs.append(FileRun(index, key))
        runs[-1].row_offsets.append(runs[-1].row_offsets[-1] + row_count)
        runs[-1].byte_count += byte_count
    return runs


def merge_files(files: Sequence[SourceFile], run: FileRun) -> BinaryFile | None:
    """Return the rows of `run` as one file in memory, or None if one of its files is corrupt."""
    files, buffer = files[run.start : run.start + run.file_count], io.BytesIO()
    try:
        table = pa.concat_tables(_iter_tables(files)).unify_dictionaries().combine_chunks()
        pq.write_table(table, buffer, compression="none")
    except pa.ArrowException, OSError, UnicodeError:
        return None
    is_complete = len(table) == run.row_offsets[-1]
    return BinaryFile(files[0].name, Format.PARQUET, buffer) if is_complete else None


def _iter_tables(files: Sequence[SourceFile]) -> Iterator[Any]:
    for file in files:
        reader = pa.BufferReader(_read_head(file))
        yield pq.ParquetFile(reader, page_checksum_verification=True).read(use_threads=False)


def _read_small_footer(file: SourceFile) -> tuple[Any, int, int]:
    """Return the schema, the rows and the uncompressed bytes; None, 0 and 0 unless it is small."""
    if len(content := _read_head(file)) <= _MAX_FILE_BYTES:
        with suppress(pa.ArrowException, OSError, UnicodeError):  # the reader reports it
            metadata = pq.read_metadata(pa.BufferReader(content))
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            byte_count = sum(group.total_byte_size for group in groups)
            if metadata.num_rows * byte_count <= _MAX_DECODED_BYTES:
                return metadata.schema.to_arrow_schema(), metadata.num_rows, byte_count
    return None, 0, 0


def _read_head(file: SourceFile) -> bytes:
    """Return all bytes of a small file, and more than _MAX_FILE_BYTES of any other."""
    with open_source(file.path, None) as stream:
        assert isinstance(stream, BinaryFile)
        return stream.file.read(_MAX_FILE_BYTES + 1)
