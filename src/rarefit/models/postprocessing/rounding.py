"""Thresholds that agree with scores as `predict` writes them, rounded to SCORE_DECIMALS."""

import math

SCORE_DECIMALS = 6
_SCALE = 10.0**SCORE_DECIMALS
_MIN_SIGNIFICANT_DIGITS, _MAX_DIGITS = 3, 17


def widen_to_written_scores(threshold: float) -> float:
    """Return the lowest score that is written as `threshold` or more.

    A `threshold` with more than SCORE_DECIMALS decimals is returned unchanged.
    """
    if round(threshold, SCORE_DECIMALS) != threshold or threshold <= 0:
        return threshold
    units = round(threshold * _SCALE)
    lowest = (units - 0.5) / _SCALE
    while round(lowest * _SCALE) < units:  # an exact half rounds to the even neighbor
        lowest = math.nextafter(lowest, 1)
    return lowest


def round_midpoint(lower: float, upper: float) -> float:
    """Return a short decimal near the middle of (`lower`, `upper`], to be printed in full.

    It separates the two scores after `widen_to_written_scores` too.
    """
    midpoint = (lower + upper) / 2
    for digits in range(_MIN_SIGNIFICANT_DIGITS, _MAX_DIGITS):
        rounded = float(f"{midpoint:.{digits}g}")
        is_central = abs(rounded - midpoint) <= (upper - lower) / 4
        if is_central and lower < widen_to_written_scores(rounded) and rounded <= upper:
            return rounded
    return midpoint if midpoint > lower else upper
