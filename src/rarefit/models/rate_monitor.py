"""The predicted positive rate of scored rows, against that of training and the capacity."""

import logging
from functools import partial
from threading import Lock

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.data.schema.schema import Schema
from rarefit.messages import quote_value
from rarefit.metrics.stability import compute_rate_drift
from rarefit.models.metadata import TrainingMetadata
from rarefit.models.monitoring import MIN_CHECKED_ROWS
from rarefit.models.score_reference import ScoreReference, get_negative_class

logger = logging.getLogger(__name__)

_MAX_CAPACITY_DRIFT = 0.2  # a factor of 1.5
_WINDOW_POSITIVES = 100  # expected in a window, so that a factor of 1.5 is five standard errors


class RateMonitor:
    """Counts the positive predictions of batches.

    `threshold` is one that replaces the model's decision rule, if any does.
    """

    def __init__(
        self,
        schema: Schema,
        reference: ScoreReference | None,
        metadata: TrainingMetadata,
        threshold: float | None = None,
    ) -> None:
        self._schema, self._reference, self._metadata = schema, reference, metadata
        self._threshold = threshold
        self.capacity = _get_capacity(metadata) if threshold is None else None
        self.row_count = self._positive_count = 0
        self._checked_count = self._matched_count = 0  # against the training rows' fingerprints

    def add_predictions(self, predicted: Ints) -> None:
        """Like `add_batch`, for rows that were not trained on."""
        negative_class = get_negative_class(self._metadata.class_counts)
        self.row_count += len(predicted)
        self._positive_count += int(np.count_nonzero(predicted != negative_class))

    def add_batch(self, raw: Floats, predicted: Ints) -> None:
        self.add_predictions(predicted)
        if self._reference and (fingerprints := self._metadata.fingerprints):
            features = raw[:, : len(self._schema.input_schema.required_features)]
            is_checked, is_matched = fingerprints.match_rows(features, predicted)
            self._checked_count += int(is_checked.sum())
            self._matched_count += int(is_matched.sum())

    def build_report(self) -> dict[str, float | None]:
        """Return the `positive_rate` of `--drift`. A value that is not known is None."""
        held_out = self._find_held_out_rate()
        return {
            "training": held_out[0] if held_out else None,
            "batch": self._positive_count / self.row_count if self.row_count else None,
            "drift": self._compute_drift(),
        }

    def is_off_capacity(self) -> bool:
        """Return whether the rate is far from the model's capacity, beyond sampling noise.

        The comparison is with the held-out rate, since a capacity counts sample weights.
        """
        if not self.capacity or self.row_count < MIN_CHECKED_ROWS:
            return False
        return (self._compute_drift() or 0) > _MAX_CAPACITY_DRIFT

    def check_capacity(self) -> None:
        """Warn if `is_off_capacity`."""
        if self.is_off_capacity():
            logger.warning(
                "%s of the %s rows are predicted %s, but the model's capacity is %s. Check the "
                "data source, or retrain on recent rows.",
                format_rate(self._positive_count / self.row_count),
                f"{self.row_count:,}",
                quote_value(self._schema.classes[1]),
                self.capacity,
            )

    def _compute_drift(self) -> float | None:
        if not (held_out := self._find_held_out_rate()):
            return None
        rate, held_out_count = held_out
        expected_rates = [rate]
        if self._reference and self._threshold is None:
            expected_rates = self._list_expected_rates(self._reference)
        return min(
            compute_rate_drift(expected, held_out_count, self._positive_count, self.row_count)
            for expected in expected_rates
        )

    def _list_expected_rates(self, reference: ScoreReference) -> list[float]:
        """Return the rates that rows without drift may have under the final model."""
        rate, in_sample_rate = reference.positive_rate, reference.in_sample_positive_rate
        counts = self._metadata.class_counts
        base_rate = 1 - counts[get_negative_class(counts)] / sum(counts)
        # Overfitting moves the rate toward the base rate. A move away from it shows that the final
        # model decides unlike the models of the folds.
        other_rates = [in_sample_rate] if (in_sample_rate - rate) * (base_rate - rate) < 0 else []
        if self._matched_count and (fingerprints := self._metadata.fingerprints):
            # Rows that were trained on have the in-sample rate.
            matched_share = self._matched_count / self._checked_count
            trained_share = min(matched_share / fingerprints.coverage, 1)
            rate += trained_share * (in_sample_rate - rate)
        return [rate, *other_rates]

    def _find_held_out_rate(self) -> tuple[float, float] | None:
        """Return the predicted positive rate of the held-out rows and their number, if known."""
        reference, metadata = self._reference, self._metadata
        if reference:
            return reference.get_positive_rate(self._threshold), reference.row_count
        # A model of format 1 or 2 may have the rate in its estimate.
        if not metadata.estimate or metadata.weight_column or self._threshold is not None:
            return None
        counts = metadata.estimate.confusion.sum(axis=0)
        rate = 1 - counts[get_negative_class(metadata.class_counts)] / counts.sum()
        return float(rate), float(min(counts.sum(), sum(metadata.training_class_counts)))


class WindowedCapacityMonitor:
    """Checks consecutive windows of an unbounded stream against the capacity. It is thread-safe.

    The arguments are those of `RateMonitor`. A window has at least `min_batch_count` batches.
    """

    def __init__(
        self,
        schema: Schema,
        reference: ScoreReference | None,
        metadata: TrainingMetadata,
        threshold: float | None = None,
        min_batch_count: int = 1,
    ) -> None:
        self._build_window = partial(RateMonitor, schema, reference, metadata, threshold)
        self._window, self._lock = self._build_window(), Lock()
        rate = self._window.capacity and self._window.build_report()["training"]
        self._min_row_count = max(_WINDOW_POSITIVES / rate, MIN_CHECKED_ROWS) if rate else None
        self._min_batch_count, self._batch_count = min_batch_count, 0
        self._was_off_capacity = False

    def add_predictions(self, predicted: Ints) -> None:
        """Warn if `predicted` completes a window that is off the capacity, unlike the last one."""
        if self._min_row_count is None:
            return
        with self._lock:
            window = self._window
            window.add_predictions(predicted)
            self._batch_count += 1
            if window.row_count < self._min_row_count or self._batch_count < self._min_batch_count:
                return
            is_off_capacity = window.is_off_capacity()
            if is_off_capacity and not self._was_off_capacity:
                logger.warning(
                    "%s of the last %s rows are predicted positive, but the model's capacity is "
                    "%s. Check the data source, or retrain on recent rows.",
                    format_rate(window.build_report()["batch"] or 0),
                    f"{window.row_count:,}",
                    window.capacity,
                )
            self._window, self._batch_count = self._build_window(), 0
            self._was_off_capacity = is_off_capacity


def needs_capacity_check(metadata: TrainingMetadata, row_count: int) -> bool:
    """Return whether `RateMonitor.check_capacity` can warn about `row_count` rows."""
    return row_count >= MIN_CHECKED_ROWS and _get_capacity(metadata) is not None


def _get_capacity(metadata: TrainingMetadata) -> str | None:
    """Return the capacity, such as "2%", from an objective such as "alerts for 2% of rows"."""
    return metadata.objective.split()[2] if metadata.objective.startswith("alerts for ") else None


def format_rate(rate: float) -> str:
    """Format `rate` as a percentage with up to 3 significant digits."""
    return np.format_float_positional(100 * rate, 3, fractional=False, trim="-") + "%"
