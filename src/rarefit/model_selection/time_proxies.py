"""Detect features that move with time, so that new rows have values that training never saw."""

import re
from collections.abc import Sequence

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.data.schema.schema import Field

_SAMPLE_SIZE = 4000
_MIN_ROW_COUNT = 60
_LAG_SHARE = 0.25  # of the rows, between a row and the earlier one that it is compared with
_MIN_CONCORDANCE = 0.6  # three equal steps give 0.67, and a flag that switches once 0.33
_MAX_DISCORDANCE = 0.03
# The share of rows whose category existed one lag earlier, relative to shuffled rows. Successive
# periods of equal length give 0.67 for two, 0.33 for three and 0 for four or more.
_LOW_PERSISTENCE, _MODERATE_PERSISTENCE = 0.4, 0.9
_MIN_REPEAT_COUNT = 50
# Of the rows, with the category of the row before. Periods are consecutive, whereas short-lived
# products or districts overlap, and stay informative for the next rows.
_MIN_RUN_SHARE = 0.8
_PERIOD_CODE = re.compile(
    r"[^\W\d]{0,9}\d?[ _/-]?(19|20)\d\d([ _/-]?[^\W\d]{1,9}\d{0,2}|[_/-]\d{1,4})?|FY ?\d\d"
)


def find_time_proxies(
    raw: Floats, fields: Sequence[Field], times: Floats
) -> tuple[list[str], list[str]]:
    """Return the names of the time proxies, and of other columns that gain new categories.

    A time proxy is a number that rises or falls with `times`, or a category that is new in every
    period. `raw` has one column for each of `fields`.
    """
    proxies: list[str] = []
    turnover: list[str] = []
    if len(times) < _MIN_ROW_COUNT:
        return proxies, turnover
    sample = np.random.default_rng(0).choice(len(times), min(len(times), _SAMPLE_SIZE), False)
    sample = sample[np.argsort(times[sample], kind="stable")]
    sorted_times, lag = times[sample], int(_LAG_SHARE * len(sample))
    later_indices = lag + np.flatnonzero(sorted_times[lag:] > sorted_times[:-lag])
    if not len(later_indices):
        return proxies, turnover
    for field, column in zip(fields, raw[sample].T, strict=True):
        if field.kind == "numeric" and not field.is_binary:
            if _is_monotone(column[later_indices] - column[later_indices - lag]):
                proxies.append(field.name)
        elif field.kind == "categorical":
            persistence = _compute_persistence(column, sorted_times, later_indices, lag)
            is_successive = np.mean(column[1:] == column[:-1]) >= _MIN_RUN_SHARE
            if persistence <= _LOW_PERSISTENCE:
                (proxies if is_successive else turnover).append(field.name)
            elif is_successive and persistence <= _MODERATE_PERSISTENCE:
                turnover.append(field.name)
    return proxies, turnover


def is_period_code(field: Field) -> bool:
    """Return whether every category names a period, as 2013B, 2024-Q1 and Fall 2023 do."""
    return bool(field.categories) and all(map(_PERIOD_CODE.fullmatch, field.categories))


def _is_monotone(differences: Floats) -> bool:
    """Return whether most `differences` have one sign, and almost none has the other."""
    present = differences[~np.isnan(differences)]
    if 2 * len(present) < len(differences):
        return False
    discordance, concordance = sorted((np.mean(present > 0), np.mean(present < 0)))
    return bool(concordance >= _MIN_CONCORDANCE and discordance <= _MAX_DISCORDANCE)


def _compute_persistence(codes: Floats, times: Floats, later_indices: Ints, lag: int) -> float:
    """Count the `later_indices` whose category is at least `lag` rows old, relative to chance.

    `codes` and `times` are in time order. Return 1 if too few categories repeat to tell.
    """

    def count_repeats(column: Floats) -> int:
        _, first_indices, inverse = np.unique(column, return_index=True, return_inverse=True)
        is_old = times[first_indices[inverse[later_indices]]] <= times[later_indices - lag]
        return int(np.count_nonzero(is_old & ~np.isnan(column[later_indices])))

    # Missing values stay in place, so that a column that was introduced late has no turnover.
    shuffled, is_present = codes.copy(), ~np.isnan(codes)
    shuffled[is_present] = np.random.default_rng(0).permutation(codes[is_present])
    expected_count = count_repeats(shuffled)
    if expected_count < min(_MIN_REPEAT_COUNT, len(codes) / 5):
        return 1.0
    return count_repeats(codes) / expected_count
