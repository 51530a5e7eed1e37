"""The drift of scored rows from training: of their columns, scores and predicted positive rate."""

from typing import Any

import numpy as np

from rarefit.arrays import Floats
from rarefit.data.schema.schema import Schema
from rarefit.models.drift import DriftReference
from rarefit.models.metadata import TrainingMetadata
from rarefit.models.rate_monitor import RateMonitor
from rarefit.models.row_batch import Predictions
from rarefit.models.score_reference import (
    select_positive_score,
)

_MISSING, _UNSEEN = 0, 1  # the rows of the result of `compute_missing_rates`


class DriftMonitor:
    """Accumulates histograms of batches, in constant memory.

    `threshold` is one that replaces the model's decision rule, if any does.
    """

    def __init__(
        self,
        schema: Schema,
        reference: DriftReference,
        metadata: TrainingMetadata,
        threshold: float | None = None,
    ) -> None:
        self._schema, self._reference, self._class_counts = schema, reference, metadata.class_counts
        self.rates = RateMonitor(schema, reference.scores, metadata, threshold)
        self._bin_counts = np.zeros_like(reference.bin_counts)
        score_bin_count = len(reference.scores.held_out_rates) if reference.scores else 0
        self._score_counts = np.zeros(score_bin_count)

    def add_batch(self, raw: Floats, predictions: Predictions) -> None:
        self.rates.add_batch(raw, predictions.predicted)
        self._bin_counts += self._reference.count_bins(raw)
        if score_reference := self._reference.scores:
            scores = select_positive_score(predictions.scores, self._class_counts)
            self._score_counts += score_reference.count_bins(scores)

    def build_report(self) -> dict[str, Any]:
        """Return the JSON document of `--drift`. A value without a reference is None."""
        reference, fields = self._reference, self._schema.required_features
        drift = reference.compute_drift(self._bin_counts)
        training_rates = reference.compute_missing_rates()
        batch_rates = reference.compute_missing_rates(self._bin_counts)
        order = np.argsort(-drift[: len(fields)], kind="stable").tolist()

        def format_rates(kind: int, feature_indices: list[int]) -> dict[str, Any]:
            return {
                fields[index].name: {
                    "training": float(training_rates[kind, index]),
                    "batch": float(batch_rates[kind, index]),
                }
                for index in feature_indices
            }

        return {
            "rows": self.rates.row_count,
            "score_drift": reference.scores and reference.scores.compute_drift(self._score_counts),
            "positive_rate": self.rates.build_report(),
            "drift": {fields[index].name: float(drift[index]) for index in order},
            "blank": format_rates(_MISSING, order),
            "unknown": format_rates(_UNSEEN, [i for i in order if fields[i].categories]),
        }
