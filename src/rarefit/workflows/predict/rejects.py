"""The rejects file, which receives unreadable rows so that the other rows can be scored."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from rarefit.arrays import Ints
from rarefit.data.table.table import Table
from rarefit.errors import DataError, GateError
from rarefit.io.cell_formatting import format_cells
from rarefit.io.csv.writer import format_csv_header
from rarefit.io.error_recovery import get_error_cause
from rarefit.io.layout import RejectedRecord
from rarefit.io.output_columns import INTEGER, OutputColumn, Sink
from rarefit.messages import format_count
from rarefit.workflows.predict.answers import AnswerWriter

logger = logging.getLogger(__name__)

REJECT_COLUMNS = (
    OutputColumn("line", INTEGER),
    OutputColumn("cause", is_generated=True),
    OutputColumn("record", is_generated=True),
)
_LINE_BITS = 40


class RejectWriter:
    """Writes the records that the reader or the model's schema rejects, in line order.

    It also passes them to `answers`, each as soon as every earlier row has been answered.
    """

    def __init__(self, write: Sink, path: str, answers: AnswerWriter | None = None) -> None:
        self._write, self._path, self._answers = write, path, answers
        self._pending: list[RejectedRecord] = []
        self._first_reject: RejectedRecord | None = None
        self._written_count = 0
        self._open_row_count = 0  # rows that have been read, but neither written nor rejected
        self.is_finished, self.answers_every_line = False, answers is not None

    def add_records(self, records: Sequence[RejectedRecord], row_count: int) -> None:
        """Receive a block's rejects from the reader, and the number of its rows."""
        self._pending += records
        self._open_row_count += row_count
        self.release_rows(0)

    def reject_rows(self, table: Table, causes: Mapping[int, str]) -> Table:
        """Reject the rows that have a cause, by row index, and return the others."""
        if not causes:
            return table
        self._pending += [_build_reject(table, row, cause) for row, cause in causes.items()]
        self.release_rows(len(causes))
        return drop_rows(table, causes)

    def count_preceding(self, table: Table) -> Ints:
        """Return the number of rejected records before each row of the next scored `table`."""
        self._pending.sort(key=_get_position)
        origin = table.get_origin()
        file_indices = 0 if origin.file_indices is None else origin.file_indices.astype(np.int64)
        positions = (file_indices << _LINE_BITS) + origin.lines
        pending_before = np.searchsorted(list(map(_get_position, self._pending)), positions)
        preceding_counts = self._written_count + pending_before
        self._flush_records(int(pending_before.max(initial=0)))
        return preceding_counts

    def release_rows(self, row_count: int) -> None:
        """Mark `row_count` rows as done. Once all are, write every pending record."""
        self._open_row_count -= row_count
        if not self._open_row_count:
            self._flush_all()

    def finish_file(self, source: str, scored_row_count: int) -> None:
        """Write the remaining records and log a warning, or raise DataError if all are rejected."""
        self._flush_all()
        self.is_finished = True
        if self._first_reject is None:
            return
        first = self._first_reject
        example = f"{first.file_name} line {first.line}: {first.cause}".lstrip()
        if not scored_row_count:
            raise DataError(
                f"no row of {source} can be read (the first: {example}).",
                f"{self._path} lists them all.",
            )
        rows = format_count(self._written_count, "unreadable row")
        logger.warning("Wrote %s to %s (the first: %s).", rows, self._path, example)

    def _flush_all(self) -> None:
        self._pending.sort(key=_get_position)
        self._flush_records(len(self._pending))
        if self._answers:
            self._answers.write_errors()

    def _flush_records(self, count: int) -> None:
        """Write the first `count` pending records."""
        records, self._pending = self._pending[:count], self._pending[count:]
        if records:
            lines, texts = [row.line for row in records], [row.record for row in records]
            causes = [row.description for row in records]
            self._write([format_cells(np.array(lines)), format_cells(causes), format_cells(texts)])
            self._first_reject = self._first_reject or records[0]
            self._written_count += count
            if self._answers:
                self._answers.queue_errors(records)


def drop_rows(table: Table, rows: Collection[int]) -> Table:
    return table.take(np.delete(np.arange(len(table)), list(rows))) if rows else table


def find_causes_by_bisection(
    table: Table, find_causes: Callable[[Table], dict[int, str]]
) -> dict[int, str]:
    """Return `find_causes(table)`, plus the rows for which it raises an error instead."""
    try:
        return find_causes(table)
    except (DataError, GateError) as error:
        if len(table) <= 1:
            return dict.fromkeys(range(len(table)), get_error_cause(error))
    causes: dict[int, str] = {}
    for rows in np.array_split(np.arange(len(table)), 2):
        half_causes = find_causes_by_bisection(table.take(rows), find_causes)
        causes |= {int(rows[row]): cause for row, cause in half_causes.items()}
    return causes


def _get_position(reject: RejectedRecord) -> int:
    """Return a sort key that orders records by file and then by line."""
    return (reject.file_index << _LINE_BITS) + reject.line


def _build_reject(table: Table, row: int, cause: str) -> RejectedRecord:
    origin = table.get_origin()
    reject = RejectedRecord(int(origin.lines[row]), cause, _format_record(table, row))
    if origin.file_indices is None:
        return reject
    file_index = int(origin.file_indices[row])
    return reject._replace(file_index=file_index, file_name=origin.files[file_index].name)


def _format_record(table: Table, row: int) -> str:
    """Return the row's original text or, if the input is a binary format, the row as CSV."""
    records = table.get_origin().records
    if records is None:
        return format_csv_header(table.get_row(row)).decode().rstrip("\r\n")
    return str(records[row].as_py()).rstrip("\r\n")
