"""Random over- and undersampling of a table of any size, in several passes over the input.

The first pass counts the classes, and later passes write the rows. The output equals that of the
in-memory implementation.
"""

import io
import logging
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from rarefit.arrays import Ints
from rarefit.data.parsers.parquet_rows import ParquetRows
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.inference import infer_schema
from rarefit.data.schema.schema import Schema
from rarefit.data.table.table import Table
from rarefit.engine.samplers.random import RandomSampler
from rarefit.errors import DataError, UsageError
from rarefit.io.formats import FORMATS, is_typed_format
from rarefit.io.reader import stream_table
from rarefit.io.row_limit import check_row_count
from rarefit.io.sampling import read_within_budget
from rarefit.io.source_files import Source, describe_source, is_pipe
from rarefit.io.typed_writer import infer_output_columns
from rarefit.messages import format_count
from rarefit.runtime.files import get_paths
from rarefit.runtime.parallel import report_progress
from rarefit.runtime.seeds import derive_seed
from rarefit.training.loading import count_input_classes
from rarefit.workflows.resample.job import ResampleJob
from rarefit.workflows.resample.output import ResampleWriter, split_row_blocks

logger = logging.getLogger(__name__)

SAMPLE_MEMORY_BYTES = 100 << 20  # for the sample from which the column types are inferred
_COPY_BUFFER_BYTES = 1 << 20

# A block, the index of its first row in the input, and each row's number of output occurrences.
type _SampledBlock = tuple[Table, int, Ints]


def resample_stream(job: ResampleJob, sampler: RandomSampler) -> None:
    """Run `job` in bounded memory, or in memory if the whole table fits in the first sample."""
    with _open_rewindable(job.source) as rewind_source:

        def read_blocks(parquet_rows: ParquetRows | None = None) -> Iterator[Table]:
            source, ignore = rewind_source(), job.column_options.ignore
            return stream_table(source, job.read_options, ignore=ignore, parquet_rows=parquet_rows)

        sample, sample_info = read_within_budget(
            read_blocks(), job.column_options, SAMPLE_MEMORY_BYTES, job.seed, verbatim=True
        )
        is_parquet_copy = job.is_parquet_copy(sample)
        if sample_info is None:
            if is_parquet_copy:  # read again, to fill `job.parquet_rows`
                sample = replace(job, source=rewind_source()).read_input()
            job.run_in_memory(sample)
            return
        parquet_rows = ParquetRows(streaming=True) if is_parquet_copy else None
        if parquet_rows is not None:
            job = replace(job, parquet_rows=parquet_rows)
            next(read_blocks(parquet_rows))  # stores the file's schema in `parquet_rows`

        schema = infer_schema(sample, job.column_options, allow_tie=True, sample_info=sample_info)
        mapping = ColumnMapping(schema, sample, is_training_table=True)
        input_counts = count_input_classes(mapping, sample_info)
        output_counts = sampler.get_class_sizes(input_counts)
        # The sample may lack a category, or the one value that decides a column's type.
        output_format, output_columns = job.get_output_format(sample), None
        check_row_count(output_format, int(output_counts.sum()))
        is_converted = output_format != sample.dialect.format
        if output_format and is_converted and FORMATS[output_format].declares_categories:
            schema = _add_unsampled_categories(schema, read_blocks())
        if is_typed_format(output_format) and not is_parquet_copy:
            output_columns = infer_output_columns(read_blocks(), schema)

        def sample_blocks(progress_label: str) -> Iterator[_SampledBlock]:
            blocks = read_blocks(parquet_rows)
            return _sample_blocks(job, sampler, blocks, mapping, input_counts, progress_label)

        with job.open_output(job.output_path, sample, schema, output_columns) as writer:
            del sample
            for block, offset, occurrences in sample_blocks("Rows"):
                writer.write_input_rows(block, np.flatnonzero(occurrences), "original", offset)
            if (output_counts > input_counts).any():
                _write_duplicates(writer, sample_blocks("Duplicates"))
    retained_counts = np.minimum(input_counts, output_counts)
    job.log_class_counts(
        schema,
        input_counts,
        retained_counts=retained_counts,
        duplicate_counts=output_counts - retained_counts,
        synthetic_counts=np.zeros_like(retained_counts),
    )


def _sample_blocks(
    job: ResampleJob,
    sampler: RandomSampler,
    blocks: Iterator[Table],
    mapping: ColumnMapping,
    class_counts: Ints,
    progress_label: str,
) -> Iterator[_SampledBlock]:
    """Draw each row's number of occurrences. Every pass makes the same draws."""
    draw = sampler.start_draw(class_counts, derive_seed(job.seed, 0))
    labeled_count, remaining_counts, offset = int(class_counts.sum()), class_counts.copy(), 0
    changed_error = DataError(f"{describe_source(job.source)} changed while it was read.")
    for block in blocks:
        report_progress(progress_label, labeled_count - int(remaining_counts.sum()), labeled_count)
        y = mapping.encode_labels(block)
        is_labeled = y >= 0
        remaining_counts -= np.bincount(y[is_labeled], minlength=len(class_counts))
        if (remaining_counts < 0).any():
            raise changed_error
        occurrences = np.zeros(len(block), np.int64)
        occurrences[is_labeled] = draw.draw_counts(y[is_labeled])
        yield block, offset, occurrences
        offset += len(block)
    report_progress(progress_label, 1, 1)
    if remaining_counts.any():
        raise changed_error
    if unlabeled_count := offset - labeled_count:
        logger.warning("Skipped %s with no label.", format_count(unlabeled_count, "row"))


def _write_duplicates(writer: ResampleWriter, blocks: Iterator[_SampledBlock]) -> None:
    """Write every occurrence of a row after its first, without materializing them all at once."""
    for block, offset, occurrences in blocks:
        cumulative_counts = np.maximum(occurrences - 1, 0).cumsum()
        for chunk in split_row_blocks(int(cumulative_counts[-1]), block):
            rows = np.searchsorted(cumulative_counts, np.arange(chunk.start, chunk.stop), "right")
            writer.write_input_rows(block, rows, "copy", offset)


def _add_unsampled_categories(schema: Schema, blocks: Iterator[Table]) -> Schema:
    """Add the categories in `blocks` to `schema`, for a header that must declare them all."""
    fields = list(schema.columns)
    categorical_indices = [
        index for index, field in enumerate(fields) if field.categories and field.role != "target"
    ]
    if not categorical_indices:
        return schema
    for block in blocks:
        for index in categorical_indices:
            field, texts = fields[index], block.columns[index].get_distinct().to_list()
            new_categories = [text for text in texts if field.lookup.find(text) < 0]
            fields[index] = replace(field, categories=(*field.categories, *new_categories))
    return replace(schema, columns=tuple(fields))


@contextmanager
def _open_rewindable(source: Source) -> Iterator[Callable[[], Source]]:
    """Yield a function that rewinds `source` and returns the name to read it by.

    A pipe is spooled to memory or a temporary file, which replaces `sys.stdin` meanwhile.
    """
    paths = get_paths(source)
    # The reader reports a standard input that is closed.
    pipe_paths = [path for path in paths if is_pipe(path) and (path != "-" or sys.stdin)]
    if not pipe_paths:
        yield lambda: source
        return
    pipe_path, *other_pipe_paths = pipe_paths
    if other_pipe_paths:
        raise UsageError(
            "random sampling reads its input several times, so only one path can be a pipe.",
            "Save the others as files.",
        )
    with ExitStack() as stack:
        pipe = sys.stdin.buffer if pipe_path == "-" else stack.enter_context(open(pipe_path, "rb"))
        max_memory_bytes = SAMPLE_MEMORY_BYTES // 8
        head = pipe.read(max_memory_bytes)
        spool: IO[bytes] = io.BytesIO(head)
        if len(head) == max_memory_bytes:
            spool = stack.enter_context(TemporaryFile())
            spool.write(head)
            shutil.copyfileobj(pipe, spool, _COPY_BUFFER_BYTES)
        stack.callback(setattr, sys, "stdin", sys.stdin)
        sys.stdin = stack.enter_context(io.TextIOWrapper(spool))

        def rewind_source() -> Source:
            spool.seek(0)
            return ["-" if path == pipe_path else path for path in paths]

        yield rewind_source
