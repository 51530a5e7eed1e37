"""The syntax and declared column types of a file, and the size limits for all formats."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rarefit.data.table.arrow_types import DataType, find_common_type
from rarefit.data.table.format_traits import FormatTraits
from rarefit.errors import DataError, OptionRef, Text
from rarefit.messages import quote_value

MAX_COLUMNS = 20_000
MAX_RECORD_BYTES = 16 << 20
MAX_UNCOMPRESSED_BYTES = 1 << 30
MAX_CLASSES = 1_000
ORIGIN, SOURCE_ROW = "_origin", "_source_row"  # the columns that resample --provenance adds

_CSV_TRAITS = FormatTraits()


@dataclass(frozen=True)
class Attribute:
    """The type that a file declares for a column."""

    kind: str  # numeric, nominal, string, date or unknown
    values: tuple[str, ...] = ()  # the categories of a nominal attribute
    pattern: str = ""  # the Java date pattern of a date attribute
    arrow_type: DataType = None  # in Parquet, Excel or JSON Lines, if all cells have one type
    has_empty_default: bool = False  # whether '' is declared first, so that sparse rows omit it

    def merge(self, other: Attribute) -> Attribute:
        """Combine with the same column's attribute in another block, whose type may differ."""
        kinds = {self.kind, other.kind}
        fallback_kind = "string" if "string" in kinds else "unknown"
        kind = self.kind if len(kinds) == 1 else fallback_kind
        arrow_type = find_common_type(self.arrow_type, other.arrow_type)
        return replace(self, kind=kind, arrow_type=arrow_type)


_UNDECLARED = Attribute("unknown")


@dataclass(frozen=True)
class Dialect:
    """What is needed to parse a file's cells, and to write rows in the same syntax."""

    format: str = "csv"  # csv, arff, parquet, xlsx, jsonl or frame
    delimiter: str = ","
    quoting: bool = True  # False if quotes are ordinary characters
    header: bool = True
    line_end: str = "\n"
    encoding: str = "utf-8"  # utf-8-sig if the file begins with a byte order mark
    # The verbatim header with its line end. In ARFF, everything before the first row.
    header_text: str = ""
    # The user's overrides. Where one is None, the schema has a value for each column.
    decimal: str | None = None
    date_order: str | None = None
    timezone: str | None = None
    missing_tokens: tuple[str, ...] = ()  # the user's tokens for a missing value
    attributes: tuple[Attribute, ...] = ()  # one for each column; empty in CSV
    inputs: tuple[str, ...] = ()  # the column names after KEEL's @inputs
    outputs: tuple[str, ...] = ()  # the column names after KEEL's @outputs
    has_keel_syntax: bool = False  # in the header; other ARFF readers reject it
    traits: FormatTraits = _CSV_TRAITS  # of `format`

    def get_attribute(self, column_index: int) -> Attribute:
        return self.attributes[column_index] if self.attributes else _UNDECLARED


def get_default_name(column_index: int) -> str:
    """Return the name of an unnamed column: column_1 for index 0."""
    return f"column_{column_index + 1}"


def validate_names(names: Sequence[str], location: str, hint: Text = "") -> tuple[str, ...]:
    """Return `names` with default names for the empty ones.

    Raise DataError, prefixed with `location`, for more than MAX_COLUMNS names or for a duplicate.
    `hint` replaces the default hints for a duplicate, which suit a header line.
    """
    if len(names) > MAX_COLUMNS:
        raise DataError(
            f"{location}: {len(names):,} columns, but rarefit reads at most {MAX_COLUMNS:,}.",
            "Each row should be one sample, and each column one feature.",
        )
    complete_names = tuple(name or get_default_name(index) for index, name in enumerate(names))
    for name, count in Counter(complete_names).items():
        if count > 1:
            first = complete_names.index(name)
            second = complete_names.index(name, first + 1)
            raise DataError(
                f"{location}: columns {first + 1} and {second + 1} "
                f"are both named {quote_value(name)}.",
                hint or "Rename one of them.",
                "" if hint else t"If this line is data, pass {OptionRef('header', False)}.",
            )
    return complete_names
