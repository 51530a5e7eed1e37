"""The result of type inference for one column."""

from dataclasses import dataclass

from rarefit.data.parsers.parse_format import ParseFormat
from rarefit.data.schema.column_errors import ColumnError


@dataclass(frozen=True, eq=False)
class ColumnType:
    """A column's kind and format. `error` and `warning` apply only if it becomes a feature."""

    kind: str  # numeric, categorical, date or text
    parse_format: ParseFormat = ParseFormat()  # noqa: RUF009
    error: ColumnError | None = None
    warning: tuple[str, str] | None = None  # a message and a hint
    is_unlikely_id: bool = False  # quantities, versions or free text, which are rarely ids
    allows_text_id: bool = False  # whether the cells are nonetheless short enough to be ids
    is_numeric_code: bool = False  # whether the categories are numeric ids
