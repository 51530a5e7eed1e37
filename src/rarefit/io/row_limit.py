"""The row limit of an output format, checked before any row is written if the count is known."""

import os
from contextlib import suppress

from rarefit.errors import DataError
from rarefit.io.formats import FORMATS
from rarefit.io.source_files import Source, list_files

OTHER_FORMAT_HINT = "Write CSV or Parquet instead."


def check_row_count(output_format: str | None, row_count: int) -> None:
    """Raise DataError if `output_format` cannot hold `row_count` rows."""
    limit = FORMATS[output_format].max_rows if output_format else None
    if limit is not None and row_count > limit:
        raise DataError(
            f"a sheet holds {limit:,} rows below its header, and there are at least {row_count:,}.",
            OTHER_FORMAT_HINT,
        )


def check_input_row_count(output_format: str, source: Source) -> None:
    """Check an output with one row for each row of `source`, whose Parquet files state theirs."""
    if FORMATS[output_format].max_rows is None:
        return
    import pyarrow as pa
    import pyarrow.parquet as pq

    row_count = 0
    for file in list_files(source):
        if os.path.isfile(file.path):
            with suppress(pa.ArrowException, OSError):  # another format, or the reader's to report
                row_count += pq.read_metadata(file.path).num_rows
    check_row_count(output_format, row_count)
