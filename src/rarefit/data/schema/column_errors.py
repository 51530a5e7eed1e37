"""Errors for columns that cannot be parsed, with the options that resolve them."""

import re
from collections.abc import Sequence
from string.templatelib import Template

import numpy as np

from rarefit.arrays import Bools, Ints
from rarefit.data.parsers.dates import DATE_REGEX, TIME_OF_DAY
from rarefit.data.parsers.parse_format import ParseFormat
from rarefit.data.parsers.units import DURATION
from rarefit.data.table.table import Table
from rarefit.errors import DataError, OptionRef, Text
from rarefit.messages import format_count, quote_value

_MAX_LISTED_VALUES = 5
_MAX_LISTED_COLUMNS = 50


class ColumnError(DataError):
    """An error in one column.

    `flags` are command-line arguments that resolve it without dropping the column, if any do.
    """

    def __init__(self, message: Text, *hints: Text, flags: tuple[str, ...] = ()) -> None:
        super().__init__(message, *hints)
        self.flags = flags


class MismatchError(ColumnError):
    """The cells in `mask` parse, but their unit or time zone may differ from that in training."""

    def __init__(
        self, table: Table, column_index: int, mask: Bools, reason: str, hint: Text
    ) -> None:
        self.rows, self.reason = np.flatnonzero(mask), reason
        super().__init__(f"{table.describe_cell(column_index, self.rows[0])} {reason}.", hint)

    def __reduce__(self) -> tuple[type[ColumnError], tuple[Text, ...]]:
        return ColumnError, (self.message_template, *self.hint_templates)


def combine_errors(errors: Sequence[DataError], source: str) -> DataError:
    """Merge the column errors of the table named `source`, grouped by identical hints.

    The messages of each group are followed by its hints on one indented line. Each original hint
    stays a separate template, so that a front end can drop or replace it.
    """
    if len(errors) == 1:
        return errors[0]
    errors_by_hint: dict[str, list[DataError]] = {}
    for error in errors[:_MAX_LISTED_COLUMNS]:
        errors_by_hint.setdefault(error.hint, []).append(error)
    parts: list[Text] = []
    for group in errors_by_hint.values():
        lines = Template("\n" if parts else "")
        for error in group:
            lines += t"{_remove_prefix(error.message_template, f'{source} ')}\n"
        # Hints are joined with a space, which completes the indent of two.
        parts += [lines + t" ", *group[0].hint_templates]
    if omitted := errors[_MAX_LISTED_COLUMNS:]:
        parts.append(f"\nThere are {len(omitted):,} more, which rarefit inspect --json lists.")
    return DataError(f"{format_count(len(errors), 'column')} of {source} cannot be read:", *parts)


def _remove_prefix(text: Text, prefix: str) -> Text:
    """Remove `prefix` from a plain string. A template is returned unchanged."""
    return text.removeprefix(prefix) if isinstance(text, str) else text


def describe_expected_type(kind: str, parse_format: ParseFormat) -> str:
    """Return a phrase such as "a date" for the cells of a numeric or date column."""
    if kind != "numeric":
        return "a time of day" if parse_format == TIME_OF_DAY else "a date"
    if parse_format.unit == DURATION:
        return "a duration"
    noun = "a number or a range" if parse_format.has_ranges else "a number"
    return f"{noun} in {quote_value(parse_format.unit)}" if parse_format.unit else noun


def list_invalid_values(table: Table, column_index: int, rows: Ints) -> list[str]:
    """Return the distinct values in `rows`, or [] if there are too many to list in a message."""
    distinct = table.columns[column_index].get_distinct()
    codes = np.unique(distinct.codes[rows])
    if len(codes) > _MAX_LISTED_VALUES:
        return []
    return [distinct.values[code].as_py() for code in codes]


def describe_invalid_cells(table: Table, column_index: int, rows: Ints, expected: str) -> str:
    """Return a sentence that locates the first of `rows` and counts the others."""
    other_count = len(rows) - 1
    suffix = ""
    if other_count:
        suffix = ", nor is 1 more cell" if other_count == 1 else f", nor are {other_count:,} more"
    return f"{table.describe_cell(column_index, rows[0])} is not {expected}{suffix}."


def build_missing_hint(values: Sequence[str], cell_count: int) -> Template:
    """Return the hint to treat `values`, which occur in `cell_count` cells, as missing."""
    pronoun = "it" if cell_count == 1 else "them"
    return t"To treat {pronoun} as missing, pass {OptionRef('missing', *values)}."


def build_ignore_hint(column_name: str) -> Template:
    return t"To skip the column, pass {OptionRef('ignore', column_name)}."


def build_invalid_cell_error(
    table: Table, column_index: int, rows: Ints, kind: str, expected: str, extra_hint: Text = ""
) -> ColumnError:
    """Return the error for `rows` of a numeric or date column whose type was inferred."""
    name = table.names[column_index]
    pronoun = "it" if len(rows) == 1 else "them"
    if values := list_invalid_values(table, column_index, rows):
        hint = build_missing_hint(values, len(rows))
        flags = tuple(argument for value in values for argument in ("--missing", value))
    elif kind == "numeric":
        hint = t"To treat {pronoun} as missing, pass {OptionRef('numeric', name)}."
        flags = ("--numeric", name)
    else:
        hint, flags = build_ignore_hint(name), ()
    return ColumnError(
        describe_invalid_cells(table, column_index, rows, expected),
        f"Correct {pronoun}.",
        extra_hint,
        hint,
        t"To read the column as categorical, pass {OptionRef('categorical', name)}.",
        flags=flags,
    )


def build_type_mismatch_error(
    table: Table, column_index: int, rows: Ints, kind: str, parse_format: ParseFormat
) -> ColumnError:
    """Return the error for `rows` of a column whose type is fixed by a trained model."""
    cell = table.columns[column_index].get_cell(rows[0]).strip()
    hints: list[Text] = ["Correct it." if len(rows) == 1 else "Correct them."]
    if values := list_invalid_values(table, column_index, rows):
        hints.append(build_missing_hint(values, len(rows)))
    if kind == "numeric" and re.fullmatch(r"[-+]?[\d.,]+", cell):
        hints.append(t"If the file has another decimal mark, pass {OptionRef('decimal')}.")
    elif kind == "date" and parse_format != TIME_OF_DAY and re.fullmatch(DATE_REGEX, cell):
        hints.append(t"If the file has another date order, pass {OptionRef('date-order')}.")
    elif kind == "date" and re.fullmatch(r"[\d.,]+", cell):
        hints = [
            "Write it as a date or a Unix time.",
            "In a spreadsheet, format the column as dates.",
        ]
    if kind == "numeric" and not (parse_format.unit or parse_format.has_ranges):
        expected = "a finite number"
    else:
        expected = describe_expected_type(kind, parse_format)
    if parse_format.order and parse_format != TIME_OF_DAY:
        expected += f" in the order {parse_format.order}"
    return ColumnError(describe_invalid_cells(table, column_index, rows, expected), *hints)
