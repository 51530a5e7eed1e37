"""Rescaling of numbers that have a unit either in training or in the scored table, but not both.

`12.5%` may have become 12.5 or 0.125, and `36 months` 36 or 3. The magnitudes of the training
column determine the scale. Where they are inconclusive, MismatchError is raised.
"""

import numpy as np

from rarefit.arrays import Bools, Floats
from rarefit.data.parsers import units
from rarefit.data.parsers.parse_format import ParseFormat
from rarefit.data.schema.column_errors import MismatchError
from rarefit.data.schema.schema import Field
from rarefit.data.table.table import Table
from rarefit.messages import quote_value

_SAMPLE_SIZE = 2000
MIN_MEDIAN_COUNT = 20  # the sample size from which a median is compared with that in training
_PERCENT_TOLERANCE = 5  # a ratio of medians; the two scales of a percentage differ by 100
_CURRENCY_TOLERANCE = 30  # the other scales of an amount are cents and thousands
_UNIT_TOLERANCE = 1.5  # under the 1.6 of miles to kilometers
_MAX_MEDIAN_FRACTION = 2  # a column with a higher median does not hold fractions


def measure_magnitudes(values: Floats) -> tuple[float, ...]:
    """Return the minimum, median and maximum nonzero absolute value of a sample, to 3 digits."""
    absolute_values = np.abs(values[:: len(values) // _SAMPLE_SIZE + 1])
    absolute_values = np.sort(
        absolute_values[absolute_values > 0]
        if (absolute_values > 0).any()
        else np.abs(values[np.abs(values) > 0])
    )
    if not len(absolute_values):
        return ()
    return tuple(
        min(float(f"{absolute_values[index]:.3g}"), 1e300)
        for index in (0, len(absolute_values) // 2, -1)
    )


def is_scale_certain(field: Field, value: float) -> bool:
    """Return whether one number without a unit is certainly in the unit of `field`."""
    if not (field.unit and abs(value) > 0):
        return True
    if not field.magnitudes:  # in bundle formats 1 and 2, a possible fraction gets a warning
        return field.unit != units.PERCENT or abs(value) >= 1
    return _choose_exponent(np.array([abs(value)]), field, field.unit) == 0


def is_scale_fixed(field: Field) -> bool:
    """Return whether numbers without a unit need no check, however many there are."""
    return not field.unit or (not field.magnitudes and field.unit != units.PERCENT)


class UnitMatcher:
    """Rescales the blocks of one stream. The first block with evidence fixes a column's scale."""

    def __init__(self) -> None:
        self._exponents: dict[str, int] = {}

    def rescale_values(
        self, table: Table, index: int, field: Field, parse_format: ParseFormat, values: Floats
    ) -> Floats:
        """Return `values`, which were parsed with `parse_format`, in the unit of `field`."""
        if not (parse_format.unit and field.magnitudes):
            return values
        is_unitless = _find_unitless_numbers(table, index, parse_format)
        needs_scaling = (is_unitless if field.unit else ~is_unitless) & (np.abs(values) > 0)
        if not needs_scaling.any():
            return values
        block_exponent = _choose_exponent(np.abs(values[needs_scaling]), field, parse_format.unit)
        exponent = self._exponents.get(field.name, block_exponent)
        if exponent is None or block_exponent not in (None, exponent):
            raise _build_scale_error(
                table, index, field, parse_format.unit, needs_scaling, exponent is not None
            )
        self._exponents[field.name] = exponent
        if not exponent:
            return values
        return np.where(needs_scaling, _shift_decimal_point(values, exponent), values)


def check_percent_scale(table: Table, index: int, field: Field, values: Floats) -> None:
    """Raise if a training column mixes percentages with numbers that may be fractions."""
    is_unitless = _find_unitless_numbers(table, index, field.parse_format) & (np.abs(values) > 0)
    if is_unitless.any() and (magnitudes := measure_magnitudes(values[~is_unitless])):
        _, median, maximum = magnitudes
        is_fraction = is_unitless & (np.abs(values) <= _get_fraction_limit(maximum))
        if 2 * is_fraction.sum() > is_unitless.sum() and median > _MAX_MEDIAN_FRACTION:
            reason = "has no percent sign, unlike other cells, and may be a fraction"
            hint = "Write every cell as a percentage, or every cell as a fraction."
            raise MismatchError(table, index, is_fraction, reason, hint)


def _find_unitless_numbers(table: Table, index: int, parse_format: ParseFormat) -> Bools:
    column = table.columns[index]
    if column.parse_plain_numbers() is not None:
        return np.ones(len(column), np.bool_)
    masks = [column.get_patterns().find_unitless(mark) for mark in parse_format.decimal or ".,"]
    return np.any(masks, axis=0)


def _choose_exponent(absolute_values: Floats, field: Field, unit: str) -> int | None:
    """Return the power of ten that converts to the training scale, or None if uncertain."""
    minimum, median, maximum = field.magnitudes
    quartiles = np.sort(absolute_values)[np.arange(1, 4) * len(absolute_values) // 4].tolist()
    lower_quartile, sample_median, upper_quartile = quartiles
    is_large_sample = len(absolute_values) >= MIN_MEDIAN_COUNT

    def is_near_median(value: float, tolerance: float) -> bool:
        return median / tolerance <= value <= median * tolerance

    is_median_in_iqr = lower_quartile <= median <= upper_quartile
    if unit == units.SCALED:  # 45k is 45,000 in any column
        return 0
    if units.is_currency(unit):
        is_consistent = is_median_in_iqr or is_near_median(sample_median, _CURRENCY_TOLERANCE)
        return 0 if is_consistent or not is_large_sample else None
    if unit != units.PERCENT:
        if is_large_sample:
            is_consistent = is_median_in_iqr or is_near_median(sample_median, _UNIT_TOLERANCE)
        else:
            is_consistent = minimum / _UNIT_TOLERANCE <= sample_median <= maximum * _UNIT_TOLERANCE
        return 0 if is_consistent else None

    percent_exponent = 2 if field.unit else -2  # from fractions to percentages, or the reverse
    for exponent in (0, percent_exponent) if is_large_sample else ():
        if is_near_median(sample_median * 10.0**exponent, _PERCENT_TOLERANCE):
            return exponent
    if field.unit:
        return 0 if sample_median > _get_fraction_limit(maximum) else None
    if median > _MAX_MEDIAN_FRACTION:
        return 0
    return percent_exponent if sample_median > 2 * maximum else None


def _get_fraction_limit(maximum: float) -> float:
    """Return the largest plausible fraction in a column whose percentages reach `maximum`."""
    return max(maximum, min(100, 10 * maximum)) / 100


def _shift_decimal_point(values: Floats, exponent: int) -> Floats:
    """Multiply by 10**exponent, rounded to 15 digits so that 0.07 gives 7 and not 7.000...01."""
    distinct, codes = np.unique(values * 10.0**exponent, return_inverse=True)
    return np.array([float(f"{value:.15g}") for value in distinct.tolist()])[codes]


def _build_scale_error(
    table: Table, index: int, field: Field, unit: str, mask: Bools, has_changed: bool
) -> MismatchError:
    minimum, _, maximum = field.magnitudes
    training_range = f"{minimum:g} to {maximum:g}"
    if has_changed:
        reason = "is on another scale than the earlier rows: one is a fraction, one a percentage"
    elif field.unit:
        reason = (
            "has no unit and may be on another scale: "
            f"training had {training_range} in {quote_value(unit)}"
        )
    else:
        reason = (
            f"is in {quote_value(unit)} and may be on another scale: "
            f"training had {training_range}, no unit"
        )
    hint = (
        f"Write each number as text with its unit, {quote_value(unit)}, as in the training table."
        if field.unit
        else "Write the numbers without a unit, on the scale of the training table."
    )
    return MismatchError(table, index, mask, reason, hint)
