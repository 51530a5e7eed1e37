"""Reading of a table in any format. Text is split at record boundaries and parsed on threads."""

import codecs
import logging
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from rarefit.data.parsers.parquet_rows import ParquetRows
from rarefit.data.schema.schema import Schema
from rarefit.data.table.dialect import MAX_RECORD_BYTES, Dialect
from rarefit.data.table.table import Table
from rarefit.errors import DataError
from rarefit.io.column_selection import select_nonempty_indices
from rarefit.io.error_recovery import RecoveringLayout
from rarefit.io.footer_detection import drop_labeled_totals, drop_totals_row
from rarefit.io.formats import DEFAULT_FORMAT, FORMATS, Format
from rarefit.io.layout import Block, Layout, RecordSpan, RejectedRecord, check_record_sizes
from rarefit.io.memory import guard_memory
from rarefit.io.options import ReadOptions
from rarefit.io.pipe_monitor import PipeMonitor
from rarefit.io.read_request import ReadRequest, RowGroupFilter
from rarefit.io.source import TextStream, count_lines, open_source
from rarefit.io.source_files import Source, SourceFile, describe_source, is_single_file, list_files
from rarefit.messages import format_count
from rarefit.runtime.files import get_paths
from rarefit.runtime.parallel import get_thread_count

logger = logging.getLogger(__name__)

_DEFAULT_OPTIONS = ReadOptions()
_FIRST_READ_BYTES = 256 << 10
_MAX_HEAD_BYTES = 32 * MAX_RECORD_BYTES
_MAX_PARSER_THREADS = 4
_DOS_END_OF_FILE = b"\x1a"  # control-Z

# Receives a block's rejected records, and the number of its rows, before that block is yielded.
type RejectHandler = Callable[[Sequence[RejectedRecord], int], None]


def read_table(
    source: Source,
    options: ReadOptions = _DEFAULT_OPTIONS,
    *,
    ignore: Sequence[str] = (),
    parquet_rows: ParquetRows | None = None,
    columns: Collection[str] | None = None,
) -> Table:
    """Read all of `source`. See `stream_table`."""
    blocks = stream_table(
        source, options, ignore=ignore, parquet_rows=parquet_rows, columns=columns
    )
    return drop_totals_row(Table.concat(list(guard_memory(source, blocks))))


def stream_table(
    source: Source | TextStream,
    options: ReadOptions = _DEFAULT_OPTIONS,
    schema: Schema | None = None,
    *,
    keep_all_rows: bool = False,
    on_reject: RejectHandler | None = None,
    ignore: Sequence[str] = (),
    parquet_rows: ParquetRows | None = None,
    columns: Collection[str] | None = None,
    row_group_filter: RowGroupFilter | None = None,
    mark_idle: bool = False,
    by_line: bool = False,
    expected_keys: Sequence[str] = (),
) -> Iterator[Table]:
    """Yield the input in blocks of a few megabytes or, from a slow pipe, as its rows arrive.

    There is at least one block, and a block is empty only if the table has no rows.

    - `source` is a file, "-" for standard input, a directory, or a sequence of these. Several files
      are one table, with the column order and the dialect of the first.
      An open `TextStream` is accepted too.
    - `schema`, a model's, supplies the default dialect and the names that identify a header.
    - `keep_all_rows` keeps empty rows and possible totals, so that output rows match input rows.
    - `on_reject` receives the records that cannot be parsed, which otherwise raise DataError.
    - `ignore` names columns that may have uncalculated formulas, like those `schema` does not use.
    - `parquet_rows` also receives the rows of a single Parquet file, with their stored types.
    - `columns` names the columns to read, ignoring case and separators. Absent ones are omitted. A
      file without a header keeps all its columns, and one with no match keeps one. Parquet
      columns then have their Arrow array in `Column.stored`, and are formatted only on demand.
    - `row_group_filter` skips the Parquet row groups for which it returns False. It is called for
      the timestamp, date, int64 and float64 columns that have statistics.
    - `mark_idle` also yields one empty block, after the first rows, once a pipe proves slow.
    - `by_line`, with `schema` and `on_reject`, makes each line but the header a row or a reject.
    - `expected_keys` are columns of piped JSON Lines, even if its first lines lack them.
    """
    missing = tuple(dict.fromkeys((*options.missing, *(schema.missing_tokens if schema else ()))))
    request = ReadRequest(
        dialect=Dialect(
            decimal=options.decimal,
            date_order=options.date_order,
            timezone=options.timezone,
            missing_tokens=missing,
        ),
        options=options,
        schema=schema,
        keep_all_rows=keep_all_rows,
        rejects_invalid_rows=on_reject is not None,
        ignore=ignore,
        parquet_rows=parquet_rows,
        columns=columns,
        row_group_filter=row_group_filter,
        pipe_monitor=PipeMonitor() if mark_idle else None,
        by_line=by_line,
        expected_keys=expected_keys,
    )
    if isinstance(source, TextStream):
        tables = _stream_file(source, request, on_reject)
    elif is_single_file(source):
        tables = _stream_file(get_paths(source)[0], request, on_reject)
    else:
        tables = _stream_files(source, replace(request, parquet_rows=None), on_reject)
    yield from _drop_empty_tables(tables, request.pipe_monitor)


def _stream_files(
    source: Source, request: ReadRequest, on_reject: RejectHandler | None
) -> Iterator[Table]:
    from rarefit.io.file_union import InputFile, is_regular_file, stream_union

    inputs = []
    for file in list_files(source, warn=True):
        if not is_regular_file(file):
            inputs.append(InputFile(file, None))
        elif format_name := _detect_format(file, request.options):
            inputs.append(InputFile(file, format_name))
    if not inputs:
        raise DataError(f"{describe_source(source)} has only empty files.")
    # The files must agree in every column, which only Parquet's footers show without reading it.
    late_selection = None
    if any(entry.format != Format.PARQUET for entry in inputs):
        late_selection, request = request.columns, replace(request, columns=None)

    def read_file(file_index: int) -> Iterator[Table]:
        file = inputs[file_index].file

        def reject_records(records: Sequence[RejectedRecord], row_count: int) -> None:
            assert on_reject is not None
            labeled = [row._replace(file_index=file_index, file_name=file.name) for row in records]
            on_reject(labeled, row_count)

        return _stream_file(file.path, request, reject_records if on_reject else None)

    tables = stream_union(describe_source(source), inputs, read_file, request)
    if late_selection is None:
        return tables
    return (_select_columns(table, late_selection) for table in tables)


def _detect_format(file: SourceFile, options: ReadOptions) -> str | None:
    """Return the format of a regular file, or None if it has nothing but whitespace."""
    with open_source(file.path, options.encoding) as stream:
        if not isinstance(stream, TextStream):
            return stream.format
        head = b""
        while True:
            head += stream.read(max(_FIRST_READ_BYTES, len(head)))
            data = head.removeprefix(codecs.BOM_UTF8)
            if data.strip():
                if name := _sniff_text_format(data, stream.is_exhausted, options):
                    return name
            elif stream.is_exhausted:
                return None
            if len(data) > _MAX_HEAD_BYTES:
                return DEFAULT_FORMAT  # reading it reports the error


def _stream_file(
    file: str | TextStream, request: ReadRequest, on_reject: RejectHandler | None
) -> Iterator[Table]:
    open_file = partial(open_source, encoding=request.options.encoding, by_line=request.by_line)
    with nullcontext(file) if isinstance(file, TextStream) else open_file(file) as stream:
        if isinstance(stream, TextStream):
            if request.by_line and on_reject:
                from rarefit.io.line_detection import open_lines

                stream, layout, data, first_line = open_lines(stream, request, on_reject)
            else:
                layout, data, first_line = _detect_layout(stream, request)
                layout = RecoveringLayout(layout, stream.name) if on_reject else layout
            spec = FORMATS[layout.dialect.format]
            spans = _iter_record_spans(stream, layout, data, first_line, request.pipe_monitor)
            blocks = _parse_in_parallel(spans)
        else:
            spec = FORMATS[stream.format]
            blocks = spec.reader(stream, request.with_format(stream.format))
        tables = _report_skipped_rows(blocks, stream.name, on_reject)
        if spec.traits.is_free_form and not request.by_line:
            tables = drop_labeled_totals(tables, request.schema, request.keep_all_rows)
        if request.columns is not None:
            tables = (_select_columns(table, request.columns) for table in tables)
        yield from _drop_empty_tables(tables, request.pipe_monitor)


def _select_columns(table: Table, names: Collection[str]) -> Table:
    if not table.dialect.header:
        return table
    return table.select_columns(select_nonempty_indices(table.names, names))


def _detect_layout(stream: TextStream, request: ReadRequest) -> tuple[Layout, bytes, int]:
    """Return the layout, the bytes already read past the header, and their first line number."""
    head = b""
    while True:
        head += stream.read(max(_FIRST_READ_BYTES, len(head)))
        data = head.removeprefix(codecs.BOM_UTF8)
        has_bom = stream.encoding.startswith("utf-8") and len(data) < len(head)
        encoding = "utf-8-sig" if has_bom else stream.encoding.removesuffix("-sig")
        check_record_sizes(data, 1, stream.name)
        if name := _sniff_text_format(data, stream.is_exhausted, request.options):
            result = FORMATS[name].reader(data, stream, request.with_format(name, encoding))
            if result is not None:
                layout, offset = result
                return layout, data[offset:], 1 + count_lines(data[:offset])
        if len(data) > _MAX_HEAD_BYTES:
            raise DataError(f"{stream.name} has no table in its first {len(data) >> 20} MB.")


def _sniff_text_format(data: bytes, is_final: bool, options: ReadOptions) -> str | None:
    """Return the format of the text that starts with `data`, or None if more data is needed."""
    needs_more_data = False
    for name, spec in FORMATS.items():
        if spec.sniffer is not None:
            if is_match := spec.sniffer(data, is_final, options):
                return name
            needs_more_data |= is_match is None
    return None if needs_more_data else DEFAULT_FORMAT


def _iter_record_spans(
    stream: TextStream, layout: Layout, data: bytes, first_line: int, monitor: PipeMonitor | None
) -> Iterator[RecordSpan | None]:
    """Yield spans of complete records, and None before each read that may block."""
    block_size = layout.get_block_size(data)
    if len(data) < block_size and not stream.is_exhausted and stream.is_ready(0):
        data += stream.read(block_size - len(data))
    while True:
        if stream.is_exhausted:
            yield layout.split_block(data.removesuffix(_DOS_END_OF_FILE), first_line, True)
            return
        span = layout.split_block(data, first_line, False)
        if span.size:
            yield span
        if monitor and stream.is_pipe and not monitor.is_slow:
            if not monitor.wait_for_data(stream):
                yield None
                monitor.is_slow = True
                yield from (layout.split_block(b"", first_line, True), None)
        elif (monitor and monitor.is_slow) or not stream.is_ready():
            yield None
        stream.wait_until_ready()
        chunk = monitor.read(stream, block_size) if monitor else stream.read(block_size)
        data = data[span.size :] + chunk
        first_line += span.line_count


def _parse_in_parallel(spans: Iterator[RecordSpan | None]) -> Iterator[Block]:
    """Yield the parsed spans in order, prefetching on threads. None flushes the queue."""
    thread_count = min(get_thread_count(), _MAX_PARSER_THREADS)
    if thread_count == 1:
        yield from (span.parse() for span in spans if span is not None)
        return
    pending: deque[Future[Block]] = deque()
    with ThreadPoolExecutor(thread_count, "rarefit-read") as pool:
        for span in chain(spans, [None]):
            if span is not None:
                pending.append(pool.submit(span.parse))
            while len(pending) > (0 if span is None else thread_count):
                yield pending.popleft().result()


def _report_skipped_rows(
    blocks: Iterator[Block], source: str, on_reject: RejectHandler | None
) -> Iterator[Table]:
    """Yield each block's table, pass on its rejects, and finally log what was skipped."""
    skipped_counts: Counter[str] = Counter()
    side_note_count, first_side_note = 0, ""
    for block in blocks:
        skipped_counts += block.skipped_counts
        if on_reject:
            on_reject(block.rejects, len(block.table))
        if block.side_note_rows:
            side_note_count += len(block.side_note_rows)
            first_side_note = first_side_note or block.table.describe_row(block.side_note_rows[0])
        yield block.table
    if side_note_count:
        logger.warning(
            "Skipped unnamed cells beside the table in %s (the first: %s).",
            format_count(side_note_count, "row"),
            first_side_note,
        )
    for row_type, count in sorted(skipped_counts.items()):
        logger.info("%s: skipped %s.", source, format_count(count, row_type))


def _drop_empty_tables(tables: Iterator[Table], monitor: PipeMonitor | None) -> Iterator[Table]:
    """Yield the tables that have rows or, if none has, the last empty one.

    One more empty table, after the first rows, marks that `monitor` has found the pipe slow.
    """
    last_empty, has_rows = None, False
    for table in tables:
        if len(table):
            has_rows = True
            yield table
        else:
            last_empty = table
        if has_rows and monitor and monitor.is_slow:
            monitor = None
            yield table.take(np.arange(0))
    if last_empty is not None and not has_rows:
        yield last_empty
