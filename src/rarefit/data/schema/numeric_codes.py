"""Detection of numeric codes: integers that are categories, whose order has no meaning."""

import re

import numpy as np
import pyarrow.compute as pc

from rarefit.arrays import Floats
from rarefit.data import arrow_arrays
from rarefit.data.parsers.numbers import MISSING_TOKENS
from rarefit.data.parsers.text import canonicalize_text
from rarefit.data.schema.column_names import (
    has_fused_code_suffix,
    is_code_name,
    is_measurement_name,
    is_numbered_thing_name,
)
from rarefit.data.schema.targets import sort_labels
from rarefit.data.table.column import Column

_SAMPLE_SIZE = 200
# The conditions for detecting codes from their values alone.
_MIN_ROW_COUNT, _MIN_CODE_COUNT = 200, 20
_MIN_ROWS_PER_CODE = 3  # on average
_MIN_LONG_CODE, _MIN_LONG_CODE_SHARE = 10_000, 0.75
_MIN_TIE_RATIO = 20  # row pairs with equal values, divided by pairs whose values differ by 1
_MIN_NAMED_TIE_RATIO = 5  # likewise, if the name may end in a code suffix
_TIME_RANGES = (
    (190001, 210012),  # yyyyMM
    (19000101, 21001231),  # yyyyMMdd
    (36526, 50000),  # spreadsheet serial days
    (1e9, 2.2e9),  # Unix seconds
    (1e12, 2.2e12),  # Unix milliseconds
)


def are_postcodes(column: Column) -> bool:
    """Return whether all values are digit strings of one length, some with a leading zero."""
    first_cells = column.cells[:3].to_pylist()
    if not all(re.fullmatch(r"\s*(\d{4,}|\??)\s*", cell) for cell in first_cells):
        return False
    if not arrow_arrays.to_mask(pc.starts_with(pc.ascii_ltrim_whitespace(column.cells), "0")).any():
        return False
    values = column.get_distinct().values
    digit_count = max(4, len(values[0].as_py()))
    return bool(arrow_arrays.match_pattern(values, rf"\d{{{digit_count}}}").all())


def are_codes(name: str, values: Floats) -> bool:
    """Return whether `values` are integer codes, by the column `name` or by their distribution."""
    sample = values[:: len(values) // _SAMPLE_SIZE + 1]
    has_code_name, names_thing = is_code_name(name), is_numbered_thing_name(name)
    if (sample % 1 > 0).any():
        return False
    if not (has_code_name or names_thing or (sample >= _MIN_LONG_CODE).any()):
        return False
    numbers = values[~np.isnan(values)]
    if not len(numbers) or (numbers != np.floor(numbers)).any():
        return False
    if has_code_name:
        return bool(numbers.min() < 0 or numbers.max() > 1)  # a binary flag stays numeric
    if names_thing and _may_number_things(numbers):
        return True
    has_code_suffix = has_fused_code_suffix(name)
    return not is_measurement_name(name) and _has_code_distribution(numbers, has_code_suffix)


def _may_number_things(numbers: Floats) -> bool:
    """Return False for flags, amounts, and counts, which become rarer as they rise from 0."""
    codes, counts = np.unique(numbers, return_counts=True)
    if len(codes) < 3 or codes[0] < -1 or len(numbers) < _MIN_ROWS_PER_CODE * len(codes):
        return False
    is_count = codes[0] == 0 and (np.diff(counts[:5]) < 0).all()
    return not (is_count or (codes % 5 == 0).all())


def _has_code_distribution(numbers: Floats, has_code_suffix: bool) -> bool:
    """Return whether the integers are long, and tie far more often than measurements would."""
    if len(numbers) < _MIN_ROW_COUNT or numbers.min() < 0:
        return False
    if (numbers >= _MIN_LONG_CODE).mean() < _MIN_LONG_CODE_SHARE:
        return False
    codes, counts = np.unique(numbers, return_counts=True)
    if not _MIN_CODE_COUNT <= len(codes) <= len(numbers) / _MIN_ROWS_PER_CODE or are_times(codes):
        return False
    if codes[-1] >= 2**53:  # not exact in float64
        return False
    gaps = np.diff(codes)
    if (codes % 5 == 0).mean() > 0.5 or np.gcd.reduce(gaps.astype(np.int64)) > 1:
        return False  # prices and limits are round, and sensor readings are quantized
    # Two measurements are about as likely to differ by 1 as to be equal.
    equal_pair_count = counts @ (counts - 1.0)
    adjacent_pair_count = (counts[1:] * counts[:-1])[gaps == 1].sum()
    if has_code_suffix:
        return bool(equal_pair_count >= _MIN_NAMED_TIE_RATIO * adjacent_pair_count)
    # Codes are issued in runs, whereas shared amounts, such as a town's population, are dispersed.
    run_length = max(10, len(codes) // 20)
    has_dense_run = (codes[run_length:] <= 1.02 * codes[:-run_length]).any()
    is_clustered = has_dense_run or (gaps <= 2).mean() >= 0.1
    return bool(equal_pair_count >= _MIN_TIE_RATIO * adjacent_pair_count and is_clustered)


def are_times(sorted_values: Floats) -> bool:
    """Return whether all values lie in the range of one numeric date format, such as 20240131."""
    return any(low <= sorted_values[0] and sorted_values[-1] <= high for low, high in _TIME_RANGES)


def list_code_categories(column: Column) -> list[str]:
    """Return the sorted codes, each in its most frequent spelling, without tokens such as NA."""
    counts = column.get_distinct().count_values()
    rarest_first = sorted(counts.keys() - MISSING_TOKENS, key=lambda text: (counts[text], text))
    return sort_labels(list({canonicalize_text(text): text for text in rarest_first}.values()))
