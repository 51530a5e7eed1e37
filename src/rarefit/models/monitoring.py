"""Checks that a scored batch has the columns and the entities that the model depends on."""

import logging
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from rarefit.arrays import Bools, Floats
from rarefit.data.schema.schema import Schema
from rarefit.data.table.table import Table
from rarefit.errors import GateError, OptionRef
from rarefit.messages import format_count, format_list, quote_value
from rarefit.models.drift import DriftReference
from rarefit.models.postprocessing.costs import MisclassificationCosts
from rarefit.models.postprocessing.entity_effects import EntityEffects

logger = logging.getLogger(__name__)

MIN_BATCH_ROWS = 200  # from which an all-missing column is an error
MIN_CHECKED_ROWS = 20  # from which a mostly missing column is a warning
MAX_NAMED_COLUMNS = 10  # in one message
_MAX_TRAINING_MISSING_RATE = 0.5  # a column that was missing this often in training is not checked
_MIN_MISSING_RATE_INCREASE = 0.5  # for a warning
_MIN_RELATIVE_COVERAGE = 0.25
# A column with one value in this fraction of the rows may matter too rarely to have an importance.
_NEAR_CONSTANT_FRACTION = 0.9


def check_missing_columns(
    schema: Schema,
    reference: DriftReference,
    importances: Floats,
    missing_counts: Floats,
    row_count: int,
    exempt_columns: Collection[str],
    costs: MisclassificationCosts | None = None,
    missing_cost_counts: Iterable[int] = (0, 0),
) -> None:
    """Raise GateError if a column that the model uses has no usable value; warn if it has few.

    `missing_counts` is the result of `count_missing`. `missing_cost_counts` counts the missing
    values in each column of `costs`.
    """
    training_rates = reference.compute_missing_rates()
    batch_rates = missing_counts / max(row_count, 1)
    unusable_counts = missing_counts[0] + missing_counts[1] * reference.has_fixed_categories
    is_checked = _select_checked_features(reference, importances)

    empty_columns = dict.fromkeys(
        _find_empty_cost_columns(costs, missing_cost_counts, row_count, exempt_columns), "missing"
    )
    sparse_columns = {}
    for index, field in enumerate(schema.required_features):
        if not is_checked[index] or field.name in exempt_columns:
            continue
        batch_rate, training_rate = batch_rates[0, index], training_rates[0, index]
        if unusable_counts[index] == row_count >= MIN_BATCH_ROWS:
            causes = zip(("missing", "unknown"), missing_counts[:, index], strict=True)
            empty_columns[field.name] = " or ".join(cause for cause, count in causes if count)
        elif (
            batch_rate - training_rate >= _MIN_MISSING_RATE_INCREASE
            and row_count >= MIN_CHECKED_ROWS
        ):
            sparse_columns[field.name] = (
                f"{batch_rate:.0%} of the rows, against {training_rate:.0%} in training"
            )

    if sparse_columns:
        name, *other_names = sparse_columns
        suffix = f" Likewise {format_list(other_names)}." if other_names else ""
        logger.warning("%s is missing in %s.%s", quote_value(name), sparse_columns[name], suffix)
    if empty_columns:
        name, *other_names = empty_columns
        suffix = f" Likewise {format_list(other_names)}." if other_names else ""
        option = OptionRef("allow-blank", *list(empty_columns)[:MAX_NAMED_COLUMNS])
        raise GateError(
            f"{quote_value(name)} is {empty_columns[name]} in all {row_count:,} rows, but the "
            f"model uses it and it had values in training.{suffix}",
            "Check the data source.",
            t"To score without it, pass {option}.",
        )


class EmptyRowCounter:
    """Counts the rows without any feature value, which are scored to keep the output aligned."""

    def __init__(self, schema: Schema) -> None:
        self._feature_count = len(schema.input_schema.required_features)
        self._row_count, self._first_location = 0, ""

    def add_batch(self, table: Table, raw: Floats) -> None:
        if self._feature_count < 2:  # a single missing value is not an empty row
            return
        rows = np.flatnonzero(np.isnan(raw[:, 0]))
        rows = rows[np.isnan(raw[rows, : self._feature_count]).all(axis=1)]
        if len(rows) and not self._row_count:
            self._first_location = table.describe_row(int(rows[0]))
        self._row_count += len(rows)

    def log_warning(self) -> None:
        if self._row_count:
            logger.warning(
                "%s had no value in any feature, and got the score of missing values. The first "
                "is %s.",
                format_count(self._row_count, "row"),
                self._first_location,
            )


def check_entity_coverage(
    schema: Schema, entity_effects: EntityEffects, known_entity_count: int, row_count: int
) -> None:
    """Warn if far fewer rows have a known entity than the model's estimate assumes."""
    if row_count < MIN_BATCH_ROWS:
        return
    coverage, expected_coverage = known_entity_count / row_count, entity_effects.expected_coverage
    if coverage < expected_coverage * _MIN_RELATIVE_COVERAGE:
        logger.warning(
            "%s of the rows have a %s that the model knows, and its estimate assumes %s. "
            "Check that the ids are spelled as in training.",
            f"{coverage:.0%}",
            quote_value(schema.features[entity_effects.key_index].name),
            f"{expected_coverage:.0%}",
        )


def _select_checked_features(reference: DriftReference, importances: Floats) -> Bools:
    """Return a mask of the features that may affect scores, and mostly had values in training."""
    mode_fractions = reference.bin_counts.max(axis=1) / reference.bin_counts.sum(axis=1)
    is_near_constant = (mode_fractions > _NEAR_CONSTANT_FRACTION) & (mode_fractions < 1)
    was_populated = reference.compute_missing_rates().sum(axis=0) < _MAX_TRAINING_MISSING_RATE
    return ((importances > 0) | is_near_constant) & was_populated


def _find_empty_cost_columns(
    costs: MisclassificationCosts | None,
    missing_counts: Iterable[int],
    row_count: int,
    exempt_columns: Collection[str],
) -> Iterator[str]:
    """Yield the cost columns that are missing in every row, and warn of those missing in some."""
    if costs is None:
        return
    for name, default_cost, missing_count in zip(
        costs.columns, costs.default_costs, missing_counts, strict=True
    ):
        if name is None or name in exempt_columns or not missing_count:
            continue
        if missing_count == row_count >= MIN_BATCH_ROWS:
            yield name
        else:
            logger.warning(
                "%s had no %s, and got the default cost %g.",
                format_count(int(missing_count), "row"),
                quote_value(name),
                default_cost,
            )
