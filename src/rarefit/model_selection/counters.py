"""Detect a counter, such as a receipt number, that orders the rows of a table with no date.

A table sorted by a measurement also has a rising column, so row order alone is not evidence.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefit.arrays import Bools, Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.data.schema import column_names
from rarefit.data.schema.schema import Field, Schema
from rarefit.data.schema.type_inference import parse_column
from rarefit.data.table.table import Table

_MIN_ROW_COUNT = 100
_SAMPLE_SIZE, _TEMPLATE_SAMPLE_SIZE = 400, 50
_MIN_PRESENT_SHARE = 0.8  # of the labeled rows, that have a value
_MIN_CONCORDANCE = 0.97  # the share of lagged differences that have the same sign
_MAX_TAIL_WIDTH = 0.11  # of the range; 0.045 for a uniform distribution and 0.18 for a normal one
_MIN_UNIQUE_SHARE = 0.97  # below which a serial number identifies repeating entities, not rows
_MAX_AUC = 0.7  # from which a sorted column is a predictor rather than a counter
_CHI_SQUARE_LIMITS = {4: 16.3, 12: 31.3, 48: 82.7}  # by the number of blocks, for p = 0.001
_SEQUENCE_WORD = re.compile(r"seq(no|nr|num|id)?|sequence|counter")
_EVENT_WORD = re.compile(
    r"(order|invoice|ticket|claim|transaction|trans|txn|tx|receipt|booking|payment|application"
    r"|appointment|encounter|shipment|auth|authori[sz]ation|event|request|incident|purchase|sale"
    r"|visit|batch)(id|no)?"
)


def is_event_name(name: str) -> bool:
    """Return True for `order_id` or `receipt`, and False for `id`, `row` or `store_id`."""
    return any(map(_EVENT_WORD.fullmatch, column_names.split_words(name)))


def is_in_row_order(values: Floats) -> bool:
    """Return whether `values` rise or fall down the rows, apart from local jitter."""
    sample = values[:: len(values) // _SAMPLE_SIZE + 1]
    lag = max(len(sample) // 8, 1)
    differences = sample[lag:] - sample[:-lag]
    return bool(
        len(differences)
        and max(np.mean(differences > 0), np.mean(differences < 0)) >= _MIN_CONCORDANCE
    )


def has_uniform_tails(values: Floats) -> bool:
    """Return False if the extremes are sparse, as those of most measurements are."""
    lowest, low, high, highest = np.quantile(values, [0.005, 0.05, 0.95, 0.995])
    return bool(max(low - lowest, highest - high) < _MAX_TAIL_WIDTH * (highest - lowest))


def find_counter(table: Table, schema: Schema, rows: Ints, y: Ints) -> tuple[int, Floats] | None:
    """Return the counter's column index and its value in every row of `table`.

    `rows` are the table indices of the labeled rows, and `y` their class codes.
    """
    if len(rows) < _MIN_ROW_COUNT:
        return None
    is_rare, candidates = y != np.bincount(y).argmax(), []
    for index, field in enumerate(schema.columns):
        if field.role not in ("feature", "id") or field.is_binary or field.is_personal:
            continue
        if field.unit or column_names.is_measurement_name(field.name):
            continue
        if (values := _read_integers(table, index, field, rows)) is None:
            continue
        is_present = ~np.isnan(values[rows])
        if is_present.mean() <= _MIN_PRESENT_SHARE:
            continue
        if _is_counter(field, values[rows][is_present], is_rare[is_present]):
            candidates.append((field.role == "id", index, values))
    if not candidates:
        return None
    # A feature is preferred to an id, and then the leftmost column.
    _, index, values = min(candidates, key=lambda candidate: candidate[:2])
    return index, values


def _read_integers(table: Table, index: int, field: Field, rows: Ints) -> Floats | None:
    """Return None unless the column has many distinct integers, with or without a prefix."""
    if field.kind == "numeric":
        values = parse_column(table, index, field.kind, field.parse_format).values
        sampled_values = values[rows[:: len(rows) // _SAMPLE_SIZE + 1]]
        is_varied = len(np.unique(sampled_values)) >= _MIN_ROW_COUNT // 2
        return values if is_varied and not (sampled_values % 1 > 0).any() else None
    if field.kind == "date" or 0 < len(field.categories) < _MIN_ROW_COUNT // 2:
        return None
    return read_prefixed_integers(table, index, rows)


def read_prefixed_integers(table: Table, index: int, rows: Ints) -> Floats | None:
    """Read the digits of texts such as INV-000123. Return None unless `rows` share a template."""
    column, sample = table.columns[index], rows[:: len(rows) // _TEMPLATE_SAMPLE_SIZE + 1]
    cells = {column.get_cell(row).strip() for row in sample} - {""}
    templates = {re.sub(r"\d+", "0", cell) for cell in cells}
    if len(templates) != 1 or "0" not in templates.pop():
        return None
    # Several varying numbers sort by their digits only as in 2024-Q1, and not as in Q1-2024.
    has_one_prefix = len({re.sub(r"\d+\D*$", "", cell) for cell in cells}) == 1
    starts_with_year = all(re.match(r"\D*(19|20)\d\d\D", cell) for cell in cells)
    if not (has_one_prefix or (starts_with_year and len(set(map(len, cells))) == 1)):
        return None
    digits = pc.replace_substring_regex(arrow_arrays.combine_chunks(column.cells), r"\D+", "")
    is_empty = arrow_arrays.get_lengths(digits) == 0
    numbers = arrow_arrays.to_numpy(
        pc.cast(arrow_arrays.select_where(is_empty, "0", digits), pa.float64()), np.float64
    )
    return np.where(is_empty | np.isinf(numbers), np.nan, numbers)


def _is_counter(field: Field, values: Floats, is_rare: Bools) -> bool:
    """Combine the evidence of the name, the row order and the distribution of `values`."""
    is_sequence = any(map(_SEQUENCE_WORD.fullmatch, column_names.split_words(field.name)))
    is_event_id = is_event_name(field.name) and bool(column_names.score_id_name(field.name))
    is_ordered = is_in_row_order(values)
    if not (is_ordered or is_sequence or is_event_id):
        return False
    distinct_count = len(np.unique(values))
    min_distinct_share = 0.1 if is_sequence or is_event_name(field.name) else 0.5
    if distinct_count < min_distinct_share * len(values):
        return False
    if column_names.is_entity_name(field.name) and distinct_count < _MIN_UNIQUE_SHARE * len(values):
        return False
    if is_sequence:
        return is_ordered or has_uniform_tails(values)
    if field.role == "feature" and field.kind == "numeric":
        if is_event_id:
            return is_ordered or _has_varying_rate(values, is_rare)
        return has_uniform_tails(values) and not _is_sorted_measurement(values, is_rare)
    # An id is not extrapolated, and may be random or only number the rows of the export. So it
    # orders the rows only if the order matters.
    is_row_number = field.kind == "numeric" and np.ptp(values) < 1.5 * distinct_count
    if is_row_number and values.min() <= 1 and not is_event_id:
        return False
    return _has_varying_rate(values, is_rare)


def _is_sorted_measurement(values: Floats, is_rare: Bools) -> bool:
    """Return True if `values` predict the label monotonically, or are sorted, tied and near 0."""
    differences = np.diff(values)
    is_sorted = (differences >= 0).all() or (differences <= 0).all()
    if is_sorted and not differences.all() and values.min() < np.ptp(values) / 2:
        return True
    ranks = np.argsort(np.argsort(values, kind="stable"))
    if is_rare.all() or not is_rare.any():
        return True
    auc = 0.5 + (ranks[is_rare].mean() - ranks[~is_rare].mean()) / len(values)
    return bool(max(auc, 1 - auc) >= _MAX_AUC)


def _has_varying_rate(values: Floats, is_rare: Bools) -> bool:
    """Test whether the class rate depends on `values`, in a table that is not sorted by class."""
    sorted_labels, rate = is_rare[np.argsort(values, kind="stable")], is_rare.mean()
    for block_count, limit in _CHI_SQUARE_LIMITS.items():
        rates = np.array([block.mean() for block in np.array_split(sorted_labels, block_count)])
        if not 0 < rate < 1 or (rates > 0.9).any() or (rates == 0).mean() > 0.25:
            return False
        if len(values) * np.mean((rates - rate) ** 2) / (rate * (1 - rate)) > limit:
            return True
    return False
