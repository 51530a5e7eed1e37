"""Find markers: values of one feature that occur almost only in positive rows.

A marker, such as a cancellation date that only churners have, is evidence of target leakage.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Array, Bools, Floats
from rarefit.data.schema.schema import Field, Schema
from rarefit.messages import quote_value
from rarefit.model_selection.duplicates import hash_rows
from rarefit.preprocessing.dataset import Dataset
from rarefit.training.separation import subsample_evenly

_SCREENING_ROW_COUNT = 1000  # per class
_MIN_ROW_COUNT, _MIN_RECALL = 3, 0.02
_MIN_DEFAULT_SHARE = 0.9  # of the negative rows, for a value to be the column's default
_MIN_PRECISION = 0.95
_MIN_FILLED_PRECISION = 0.9  # an amount, date or text that is otherwise empty
_MAX_STATUS_COUNT = 12  # distinct values; a column with more is a measurement or an entity id
# The odds ratios that a legitimate feature may well have, and the log likelihood ratio against
# them (p of about 0.001) from which a marker is significant.
_PLAUSIBLE_ODDS_RATIO, _PLAUSIBLE_FILLED_ODDS_RATIO, _MIN_LOG_RATIO = 20.0, 5.0, 7.0


@dataclass(frozen=True, eq=False)
class Marker:
    """A set of values of one feature, which "marks" the rows that have any of them."""

    field: Field
    is_covered: Bools  # for each positive row, whether it is marked
    description: str  # of the marked values, to follow "<column> is"
    has_default: bool  # whether negative rows share one value, and any other marks a row
    is_filled: bool  # whether the column is missing or 0 by default, and otherwise varies
    is_significant: bool  # whether its precision is beyond that of a strong legitimate feature

    @property
    def recall(self) -> float:
        return float(self.is_covered.mean())


def find_markers(dataset: Dataset, schema: Schema, is_positive: Bools) -> Iterator[Marker]:
    """Yield the marker with the highest recall of each feature that has one."""
    raw = dataset.x.raw
    weights = dataset.sample_weight
    negatives, positives = (
        raw[subsample_evenly(np.flatnonzero(mask), _SCREENING_ROW_COUNT)].T
        for mask in (~is_positive, is_positive)
    )
    odds = float(weights[is_positive].sum() / weights[~is_positive].sum())
    for index, field in enumerate(schema.features):
        markers = []
        for values, is_inverted in _propose_rules(negatives[index], positives[index], field, odds):
            is_marked = _match_values(raw[:, index], values) != is_inverted
            is_covered = is_marked[is_positive]
            if is_covered.sum() < max(_MIN_ROW_COUNT, _MIN_RECALL * len(is_covered)):
                continue
            has_many_values = len(np.unique(raw[is_marked, index])) > 2 and not field.categories
            is_filled = is_inverted and bool(
                np.isnan(values[0]) or (has_many_values and not values[0])
            )
            min_precision = _MIN_FILLED_PRECISION if is_filled else _MIN_PRECISION
            if weights @ (is_marked & is_positive) >= min_precision * (weights @ is_marked):
                is_significant = _test_precision(raw, is_marked, is_positive, is_filled)
                description = _describe_values(field, values, is_inverted)
                markers.append(
                    Marker(field, is_covered, description, is_inverted, is_filled, is_significant)
                )
        if markers:
            yield max(markers, key=lambda marker: marker.recall)


def _propose_rules(
    negatives: Floats, positives: Floats, field: Field, odds: float
) -> Iterator[tuple[Floats, bool]]:
    """Yield values that may mark positives, and whether it is their absence that does.

    `negatives` and `positives` are samples of one column, so each rule must be verified on all
    rows. `odds` are those of the positive class.
    """
    values, codes = np.unique(np.concatenate([negatives, positives]), return_inverse=True)
    negative_shares, positive_shares = (
        np.bincount(class_codes, minlength=len(values)) / len(class_codes)
        for class_codes in np.split(codes, [len(negatives)])
    )
    default_code = negative_shares.argmax()
    other_negatives, other_positives = (
        1 - negative_shares[default_code],
        1 - positive_shares[default_code],
    )
    if (
        negative_shares[default_code] >= _MIN_DEFAULT_SHARE
        and other_positives > 5 * other_negatives
    ):
        yield values[[default_code]], True
    # On a legitimate scale, risk rises by steps: some values are mostly but not purely positive.
    positive_mass = odds * positive_shares
    precisions = positive_mass / (positive_mass + negative_shares)
    is_graded = positive_shares[(precisions > 0.5) & (precisions < _MIN_PRECISION)].sum() >= 0.05
    is_status = len(values) <= _MAX_STATUS_COUNT and not is_graded
    is_eligible = is_status | np.isnan(values) | (positive_shares >= 0.8)
    if not field.categories:
        is_eligible |= values == 0
    is_eligible &= positive_shares * len(positives) >= _MIN_ROW_COUNT
    is_eligible &= negative_shares <= 0.1 * positive_shares
    if (is_exclusive := is_eligible & (negative_shares == 0)).sum() > 1:
        yield values[is_exclusive], False
    for code in np.flatnonzero(is_eligible):
        yield values[[code]], False


def _match_values(column: Floats, values: Floats) -> Bools:
    matches: Array = np.isin(column, values)
    return matches | np.isnan(column) if np.isnan(values).any() else matches


def _test_precision(raw: Floats, is_marked: Bools, is_positive: Bools, is_filled: bool) -> bool:
    """Test the precision of `is_marked` against a plausible odds ratio. Duplicates count once."""
    true_count, false_count = (
        len(np.unique(hash_rows(raw[is_marked & mask]))) for mask in (is_positive, ~is_positive)
    )
    ratio = _PLAUSIBLE_FILLED_ODDS_RATIO if is_filled else _PLAUSIBLE_ODDS_RATIO
    odds = ratio * is_positive.sum() / (~is_positive).sum()
    expected, observed = odds / (1 + odds), true_count / (true_count + false_count)
    log_ratio = true_count * math.log(observed / expected)
    if false_count:
        log_ratio += false_count * math.log((1 - observed) / (1 - expected))
    return bool(observed > expected and log_ratio >= _MIN_LOG_RATIO)


def _describe_values(field: Field, values: Floats, is_inverted: bool) -> str:
    if np.isnan(values[0]):
        return "filled in" if is_inverted else "missing"
    if field.is_personal or field.kind in ("date", "text"):
        return "other than its usual value" if is_inverted else "set to particular values"
    names = [
        "missing"
        if np.isnan(value)
        else quote_value(field.display_categories[int(value)])
        if field.categories
        else f"{value:g}"
        for value in values
    ]
    return f"other than {names[0]}" if is_inverted else " or ".join(names)
