"""Encoding of a table as the feature matrix and class codes of a schema."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from rarefit.arrays import Array, Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.data.parsers.dates import TIME_OF_DAY
from rarefit.data.parsers.keys import normalize_keys
from rarefit.data.parsers.numbers import (
    MISSING_TOKENS,
    NULL_TOKENS,
    ParsedColumn,
    get_missing_tokens,
)
from rarefit.data.parsers.parse_format import ParseFormat
from rarefit.data.parsers.text import (
    CategoryLookup,
    TextLookup,
    parse_boolean,
    resolve_column_index,
)
from rarefit.data.schema.column_errors import (
    ColumnError,
    MismatchError,
    build_type_mismatch_error,
    combine_errors,
    describe_expected_type,
)
from rarefit.data.schema.column_matching import match_columns
from rarefit.data.schema.decimal_marks import check_ambiguous_thousands
from rarefit.data.schema.format_matching import match_date_formats, match_number_formats
from rarefit.data.schema.schema import ENTITY_KEY, Field, Schema
from rarefit.data.schema.status_words import exclude_word_rows, tag_statuses
from rarefit.data.schema.timestamps import match_timestamps
from rarefit.data.schema.type_inference import parse_column
from rarefit.data.schema.unit_matching import UnitMatcher
from rarefit.data.table.column import Column
from rarefit.data.table.dialect import get_default_name
from rarefit.data.table.table import Table
from rarefit.data.table.text_store import NO_TEXTS, TextStore, hash_texts
from rarefit.errors import DataError, suggest_name
from rarefit.messages import format_count, format_list, quote_value
from rarefit.runtime.parallel import make_slices, thread_map

logger = logging.getLogger(__name__)

_TILE_CELL_COUNT = 1 << 16  # a tile of the matrix that fits in the CPU cache
_MAX_LISTED_COLUMNS = 20
# The tokens that pandas.read_csv converts to NaN.
_PANDAS_NA_TOKENS = {"NA", "N/A", "n/a", "None", "null", "NULL", "NaN", "nan", "#N/A", "<NA>"}


class ColumnMapping:
    """An encoder for all blocks of a stream, built from its first block, `table`.

    Pass `is_training_table=True` if `schema` was inferred from `table`, to skip format and unit
    matching. `table` must have the features, and the columns in `required_names`.
    """

    def __init__(
        self,
        schema: Schema,
        table: Table,
        is_training_table: bool = False,
        required_names: Collection[str] = (),
    ) -> None:
        self.schema = schema
        # Cell counts by column name: of unseen categories, and of non-numbers coerced to NaN.
        self.unseen_counts: Counter[str] = Counter()
        self._coerced_counts: Counter[str] = Counter()
        self._source, self._names = table.source, table.names
        self._indices = indices = match_columns(schema, table, required_names)
        self.feature_indices = [indices.get(field.name, -1) for field in schema.features]
        self.id_indices = [indices[name] for name in schema.id_names if name in indices]
        self.passthrough_indices = [
            indices[name] for name in schema.passthrough_names if name in indices
        ]
        self.target_index = indices.get(schema.target) if schema.target is not None else None
        self._label_lookup = CategoryLookup(schema.labels)
        self._parse_formats: dict[str, ParseFormat] = {}
        self._assumed_decimal_names: set[str] = set()  # fields with no evidence of a decimal mark
        self._unit_matcher: UnitMatcher | None = None
        if not is_training_table:
            parsed_schema = schema
            if schema.history:  # aggregates are computed, and so have no format
                fields = tuple(field for field in schema.columns if field.aggregate is None)
                parsed_schema = replace(schema, columns=fields)
            self._parse_formats, self._assumed_decimal_names = match_number_formats(
                parsed_schema, table, indices
            )
            self._parse_formats |= match_date_formats(parsed_schema, table, indices)
            self._unit_matcher = UnitMatcher()

    def resolve_index(self, reference: str | int) -> int:
        """Return a column's index, given its name in the schema or table, or 1-based position."""
        field_names = list(self._indices)
        if isinstance(reference, str) and (match := TextLookup(field_names).find(reference)) >= 0:
            return self._indices[field_names[match]]
        return resolve_column_index(reference, self._names, self._source)

    def get_index(self, name: str) -> int:
        """Return the index in the table of the schema column `name`."""
        return self._indices[name]

    def has_column(self, name: str) -> bool:
        """Return whether the table has the schema column `name`."""
        return name in self._indices

    def resolve_field_names(self, references: Iterable[str]) -> set[str]:
        """Return the schema names of columns that are given by name or position."""
        selected_indices = set(map(self.resolve_index, references))
        return {name for name, index in self._indices.items() if index in selected_indices}

    def get_column_name(self, column_index: int) -> str:
        """Return a column's name in the table or, if it has none there, in the schema."""
        table_name = self._names[column_index]
        if table_name != get_default_name(column_index):
            return table_name
        field_names = (name for name, index in self._indices.items() if index == column_index)
        return next(field_names, table_name)

    def encode_column(self, table: Table, field: Field) -> Floats:
        """Encode one schema column, as `encode_features` does."""
        if field.kind == ENTITY_KEY and not self.has_column(field.name):
            return np.full(len(table), np.nan)
        index = self._indices[field.name]
        if field.kind == ENTITY_KEY:
            return encode_entity_keys(table.columns[index], field)
        if field.kind == "categorical":
            return self._encode_categories(table, field)
        if field.kind == "text":
            distinct = table.columns[index].get_distinct_text(keep_nulls=not field.null_is_missing)
            return distinct.map_values(hash_texts(distinct.values), np.nan)
        parsed, parse_format = self._parse_field(table, field)
        if len(invalid_rows := parsed.invalid_indices):
            rejected_rows = _select_rejected_rows(table.columns[index], parse_format, invalid_rows)
            if len(rejected_rows):
                raise build_type_mismatch_error(
                    table, index, rejected_rows, field.kind, parse_format
                )
            counts = self.unseen_counts if field.kind == "date" else self._coerced_counts
            counts[field.name] += len(invalid_rows)
        if field.is_below_thousand and field.name in self._assumed_decimal_names:
            check_ambiguous_thousands(table, index, parsed.values)
        return parsed.values

    def find_invalid_rows(self, table: Table, extra_names: Collection[str] = ()) -> dict[int, str]:
        """Return the cause, by row index, for rows with a cell that `encode_features` rejects.

        The columns in `extra_names` are checked too, although they are not features.
        """
        causes: dict[int, str] = {}
        for field in self.schema.columns:
            is_extra = field.name in extra_names and self.has_column(field.name)
            if (field.role == "feature" or is_extra) and field.kind in ("numeric", "date"):
                for row, cause in self._find_invalid_cells(table, field).items():
                    causes.setdefault(row, cause)
        return causes

    def _find_invalid_cells(self, table: Table, field: Field) -> dict[int, str]:
        """Return the cause, by row index, for each cell that `encode_column` rejects."""
        causes: dict[int, str] = {}
        try:
            parsed, parse_format = self._parse_field(table, field)
        except MismatchError as error:
            rows, reason = error.rows, error.reason
            if len(other_rows := np.delete(np.arange(len(table)), rows)):
                other_causes = self._find_invalid_cells(table.take(other_rows), field)
                causes = {int(other_rows[row]): cause for row, cause in other_causes.items()}
        else:
            column = table.columns[self._indices[field.name]]
            rows = _select_rejected_rows(column, parse_format, parsed.invalid_indices)
            reason = f"is not {describe_expected_type(field.kind, parse_format)}"
        for row in rows.tolist():
            cell = table.columns[self._indices[field.name]].get_cell(row).strip()
            causes[row] = f"{quote_value(cell)} in column {quote_value(field.name)} {reason}"
        return causes

    def _parse_field(self, table: Table, field: Field) -> tuple[ParsedColumn, ParseFormat]:
        """Parse a numeric or date column into the unit or time zone of `field`."""
        index = self._indices[field.name]
        parse_format = self._parse_formats.get(field.name, field.parse_format)
        if field.kind == "date" and parse_format != TIME_OF_DAY:
            validate = self._unit_matcher is not None  # the training table needs no validation
            parsed = match_timestamps(table, index, field, parse_format, validate)
            return tag_statuses(table.columns[index], parsed, field.status_words), parse_format
        strict_format = replace(parse_format, coerces_invalid=False)
        parsed = parse_column(table, index, field.kind, strict_format)
        if field.is_binary and len(parsed.invalid_indices):
            parsed = parsed.fill_from(_parse_booleans(table.columns[index]))
        if self._unit_matcher:
            values = self._unit_matcher.rescale_values(
                table, index, field, parse_format, parsed.values
            )
            parsed = replace(parsed, values=values)
        return parsed, parse_format

    def get_texts(self, table: Table) -> TextStore:
        """Return the texts for the text keys in the feature matrix of `table`."""
        arrays = [
            table.columns[index].get_distinct_text(keep_nulls=not field.null_is_missing).values
            for index, field in zip(self.feature_indices, self.schema.features, strict=True)
            if field.kind == "text"
        ]
        return TextStore.from_cells(arrays) if arrays else NO_TEXTS

    def log_warnings(self) -> None:
        """Log one warning for each kind of difference from training in the rows encoded so far."""
        warn_unseen_categories(self.unseen_counts)
        if (name := self.schema.entity_key_column) and not self.has_column(name):
            logger.warning("Without %s, each row is scored as a new entity.", quote_value(name))
        _warn_by_column(self._coerced_counts, "had no number in %s, which was read as missing")

    def encode_features(self, table: Table) -> Floats:
        """Return the feature matrix, of shape (len(table), len(schema.features)).

        Dates are days since 1970, categories are codes, and texts are `TextStore` keys. A missing
        value is NaN, and an unseen category is -1.
        """
        fields, row_count = self.schema.features, len(table)
        fields_per_task = max(1, _TILE_CELL_COUNT // max(row_count, 1))

        def try_encode_column(field: Field) -> Floats | ColumnError:
            try:
                return self.encode_column(table, field)
            except ColumnError as error:
                return error

        batches = thread_map(
            lambda field_slice: list(map(try_encode_column, fields[field_slice])),
            make_slices(len(fields), fields_per_task),
        )
        results = [result for batch in batches for result in batch]
        columns = [result for result in results if isinstance(result, np.ndarray)]
        if len(columns) < len(fields):
            errors = [result for result in results if isinstance(result, ColumnError)]
            raise combine_errors(errors, table.source)
        for field, values in zip(fields, columns, strict=True):
            if field.categories and (unseen_count := np.count_nonzero(values < 0)):
                self.unseen_counts[field.name] += int(unseen_count)
        return _stack_columns(columns, row_count)

    def encode_labels(self, table: Table) -> Ints:
        """Return each row's class code, or -1 if its label is missing."""
        if self.target_index is None:
            raise DataError(
                f"{table.source} has no column {quote_value(self.schema.target or 'of labels')}, "
                "so its actual classes are not known."
            )
        distinct = table.columns[self.target_index].get_distinct(keep_nulls=True)
        codes = [self.encode_label(text) for text in distinct.to_list()]
        if None in codes:
            unknown_index = codes.index(None)
            location = table.describe_row(int((distinct.codes == unknown_index).argmax()))
            label = distinct.to_list()[unknown_index]
            raise DataError(
                f"{location}: the model does not know the label {quote_value(label)} in column "
                f"{quote_value(table.names[self.target_index])}."
                + suggest_name(label, self.schema.labels),
                f"Its labels are {format_list(self.schema.labels)}.",
            )
        return distinct.map_values(np.array(codes, np.int64), -1)

    def encode_label(self, label: str) -> int | None:
        """Return the class code of `label`: -1 for a missing-value token, None if unknown."""
        labels, positive = self.schema.labels, self.schema.positive
        index = self._label_lookup.find(label)
        if index >= 0:
            return index if positive is None else int(labels[index] == positive)
        if positive is not None and label == self.schema.classes[0]:
            return 0
        return -1 if label in MISSING_TOKENS else None

    def _encode_categories(self, table: Table, field: Field) -> Array:
        distinct = table.columns[self._indices[field.name]].get_distinct(keep_nulls=True)
        lookup, missing_code = field.lookup, np.nan
        if table.dialect.traits.is_in_memory and not field.has_missing:
            # Restore a category, such as "None", that pandas converted to NaN.
            na_categories = _PANDAS_NA_TOKENS.intersection(field.categories)
            if len(na_categories) == 1:
                missing_code = float(lookup.find(na_categories.pop()))
        codes = [encode_category(field, text) for text in distinct.to_list()]
        return distinct.map_values(codes, missing_code)


def encode_category(field: Field, text: str) -> float:
    """Return the code of a non-empty cell: NaN if it is missing, -1 if it is unseen."""
    if field.is_numeric_code and text in MISSING_TOKENS:
        return np.nan
    if field.null_is_missing and text in NULL_TOKENS and text not in field.categories:
        return np.nan  # only ARFF can declare such a category
    return field.lookup.find(text)


def encode_entity_keys(column: Column, field: Field) -> Floats:
    """Return a numeric key for each id, or NaN if missing. Case and zero padding are ignored."""
    keys = column.parse_numbers().values if field.is_numeric_code else np.full(len(column), np.nan)
    needs_text_key = ~(np.abs(keys) < 2**53)  # NaN, or not exact in float64
    if not needs_text_key.any():
        return keys
    distinct = column.get_distinct()
    texts = normalize_keys(distinct.values)
    text_keys, is_integer = hash_texts(texts), arrow_arrays.match_pattern(texts, r"[0-9]{1,15}")
    integers = pc.cast(arrow_arrays.take_rows(texts, is_integer), "float64")
    text_keys[is_integer] = arrow_arrays.to_numpy(integers, np.float64)
    text_keys[arrow_arrays.is_in(distinct.values, get_missing_tokens(()))] = np.nan
    return np.where(needs_text_key, distinct.map_values(text_keys, np.nan), keys)


def warn_unseen_categories(counts: Counter[str]) -> None:
    """Log a warning, given the number of cells with an unseen category by column name."""
    _warn_by_column(counts, "had a category in %s that training never saw")


def _warn_by_column(counts: Counter[str], predicate: str) -> None:
    """Log `predicate`, whose %s is the column with the highest count, and list the others."""
    if counts:
        (name, row_count), *others = counts.most_common()
        other_names = format_list((other for other, _ in others), _MAX_LISTED_COLUMNS)
        suffix = f" Likewise {other_names}." if others else ""
        subject = format_count(row_count, "row")
        logger.warning(f"%s {predicate}.%s", subject, quote_value(name), suffix)


def _select_rejected_rows(column: Column, parse_format: ParseFormat, invalid_rows: Ints) -> Ints:
    """Return the `invalid_rows` that are errors. The others are read as missing values."""
    if parse_format.coerces_invalid:
        return invalid_rows[:0]
    if len(invalid_rows) and (parse_format.has_ranges or parse_format.status_words):
        return exclude_word_rows(column, invalid_rows)
    return invalid_rows


def _parse_booleans(column: Column) -> ParsedColumn:
    """Parse words such as TRUE and no as 1 and 0."""
    distinct = column.get_distinct()
    values = np.array([parse_boolean(text) for text in distinct.to_list()], np.float64)
    return ParsedColumn(values, np.flatnonzero(np.isnan(values))).expand_to_rows(distinct.codes)


def _stack_columns(columns: list[Floats], row_count: int) -> Floats:
    """Return `np.column_stack(columns)`, transposed in parallel, one cache-sized tile at a time."""
    matrix = np.empty((row_count, len(columns)))

    def fill_rows(rows: slice) -> None:
        for tile in make_slices(len(columns), 64):
            matrix[rows, tile] = np.array([values[rows] for values in columns[tile]]).T

    rows_per_task = _TILE_CELL_COUNT // min(max(len(columns), 1), 32)
    thread_map(fill_rows, make_slices(row_count, rows_per_task))
    return matrix
