"""The names and types of an output's columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.table import arrow_types

TEXT, INTEGER, FLOAT = pa.string(), pa.int64(), pa.float64()
# A number in JSON or a spreadsheet. Other cells of a numeric column are written as text.
NUMBER_PATTERN = r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?"
_OPTIONAL_INTEGER_PATTERN = r"(?:0|-?[1-9]\d{0,17})?"
PRECHECK_ROWS = 64  # a pattern is tried on this many cells first, to fail fast

type Sink = Callable[[Sequence[StringArray]], None]  # writes a block: one array per output column


@dataclass(frozen=True)
class OutputColumn:
    name: str
    type: arrow_types.DataType = TEXT
    values: tuple[str, ...] = ()  # every possible value, if they are known
    is_generated: bool = False  # whether rarefit generated the text, so CSV escapes formulas in it


def build_label_column(name: str, labels: Sequence[str]) -> OutputColumn:
    """Describe a column of class labels. It is integer or boolean if all `labels` are."""
    if are_integers(arrow_arrays.from_strings(labels)):
        return OutputColumn(name, INTEGER, tuple(labels))
    arrow_type = pa.bool_() if set(labels) == {"true", "false"} else TEXT
    return OutputColumn(name, arrow_type, tuple(labels))


def are_integers(cells: StringArray) -> bool:
    """Return whether every cell is empty or an integer whose text round-trips through int64."""
    return all(
        arrow_arrays.match_pattern(subset, _OPTIONAL_INTEGER_PATTERN).all()
        for subset in (cells[:PRECHECK_ROWS], cells)
    )
