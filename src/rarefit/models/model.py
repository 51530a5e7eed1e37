"""A trained model: what `rarefit.load` and `joblib.load` return."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.data.parsers.text import CategoryLookup
from rarefit.data.schema.label_types import parse_labels
from rarefit.data.schema.schema import Field, Schema
from rarefit.errors import DataError, UsageError, check_stored_model
from rarefit.messages import format_list, quote_value
from rarefit.models import bundle
from rarefit.models.batches import (
    ColumnNames,
    EncodedTable,
    attach_labels,
    build_history_inputs,
    check_batch,
    encode_table,
    get_input_names,
    read_batch,
)
from rarefit.models.drift import DriftReference
from rarefit.models.drift_monitor import DriftMonitor
from rarefit.models.metadata import TrainingMetadata
from rarefit.models.pipeline import InferencePipeline
from rarefit.models.postprocessing.costs import MisclassificationCosts
from rarefit.models.python_errors import render_options_as_keywords
from rarefit.models.rate_monitor import RateMonitor, needs_capacity_check
from rarefit.models.row_batch import RowBatch
from rarefit.models.score_reference import select_positive_score
from rarefit.runtime.files import StrPath


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An immutable fitted classifier. Its methods take `rows` as a data frame or an array.

    A model with history features also needs `history`, the earlier rows with their labels, or
    `related`, the tables that training joined. Each is a data frame or a path, or a list of them.
    """

    schema: Schema
    pipeline: InferencePipeline
    drift_reference: DriftReference
    metadata: TrainingMetadata

    @property
    def classes_(self) -> Array:
        """The labels of `predict_proba`'s columns. If there are two, the positive one is second."""
        return self._labels.copy()

    @render_options_as_keywords()
    def predict_proba(
        self,
        rows: Any,
        *,
        history: Any = None,
        related: Any = None,
        allow_blank: ColumnNames = None,
    ) -> Floats:
        """Return a column of scores for each of `classes_`.

        `allow_blank` names the columns that may be missing or unseen in every row.
        """
        batch = self._read_batch(rows, None, history, related, allow_blank)
        return self.pipeline.predict_proba(batch.raw, batch.texts)

    @render_options_as_keywords()
    def predict(
        self,
        rows: Any,
        *,
        history: Any = None,
        related: Any = None,
        allow_blank: ColumnNames = None,
    ) -> Array:
        """Return each row's label. With a tuned threshold it need not have the highest score."""
        batch = self._read_batch(rows, self.pipeline.decision.costs, history, related, allow_blank)
        predicted = self.pipeline.predict_batch(batch).predicted
        if needs_capacity_check(self.metadata, len(predicted)):
            self.check_capacity(batch.raw, predicted)
        return self._labels[predicted]

    def positive_score(
        self,
        rows: Any,
        *,
        history: Any = None,
        related: Any = None,
        allow_blank: ColumnNames = None,
    ) -> Floats:
        """Return the positive class's score or, if multiclass, 1 minus the majority class's."""
        scores = self.predict_proba(rows, history=history, related=related, allow_blank=allow_blank)
        return select_positive_score(scores, self.metadata.class_counts)

    @render_options_as_keywords()
    def explain(
        self,
        rows: Any,
        *,
        raising: bool = False,
        history: Any = None,
        related: Any = None,
        allow_blank: ColumnNames = None,
    ) -> Any:
        """Return a data frame of each row's reasons, as `predict --explain` writes them.

        With `raising`, the reasons are the values that raised the score, as with `--top`.
        """
        import pandas as pd

        from rarefit.models.explain.reasons import REASON_COLUMNS, Explainer

        table, mapping, batch = self._read_table(rows, history, related, allow_blank)
        explainer = Explainer(
            self.schema, self.pipeline, self.drift_reference, self.metadata, raising
        )
        predictions = self.pipeline.predict_batch(batch)
        reasons = explainer.explain_table(mapping, table, batch.raw, predictions)
        columns = dict(zip(REASON_COLUMNS, reasons, strict=True))
        return pd.DataFrame(columns, rows.index if isinstance(rows, pd.DataFrame) else None)

    @render_options_as_keywords()
    def compute_contributions(
        self,
        rows: Any,
        *,
        split_derived: bool = False,
        history: Any = None,
        related: Any = None,
        allow_blank: ColumnNames = None,
    ) -> Any:
        """Return a data frame of how much each of `feature_names_in_` raises each row's score.

        These are the numbers in the reasons of `explain`. Derived features are summed as in
        `feature_importances_` or, with `split_derived`, get columns of their own.
        """
        import pandas as pd

        from rarefit.models.explain.contributions import compute_feature_effects, sum_by_column

        batch = self._read_table(rows, history, related, allow_blank).batch
        background_values = self.drift_reference.background_values
        effects = compute_feature_effects(self.pipeline, batch, background_values)
        names = [
            field.name if split_derived else self._get_input_name(field)
            for field in self.schema.features
        ]
        frame = sum_by_column(effects, names, get_input_names(self.schema))
        return frame.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else frame

    @render_options_as_keywords()
    def compute_drift(
        self,
        rows: Any,
        *,
        history: Any = None,
        related: Any = None,
        allow_blank: ColumnNames = None,
    ) -> dict[str, Any]:
        """Return the drift of the columns and scores of `rows`, as `predict --drift` writes it.

        A column of missing values is reported, not an error.
        """
        inputs = build_history_inputs(self.schema, history, related, allow_blank)
        batch = read_batch(self.schema, rows, self.pipeline.decision.costs, inputs)
        monitor = DriftMonitor(self.schema, self.drift_reference, self.metadata)
        monitor.add_batch(batch.raw, self.pipeline.predict_batch(batch))
        return monitor.build_report()

    @property
    def threshold_(self) -> float | None:
        """The lowest score at which the positive class is predicted.

        None for a multiclass model, or if a cost column gives each row its own threshold.
        """
        if len(self.schema.classes) > 2 or self.pipeline.decision.costs:
            return None
        threshold = self.pipeline.decision.threshold
        return 0.5 if threshold is None else threshold

    @property
    def estimate_(self) -> dict[str, Any] | None:
        """The expected performance on new data, as `train --json` reports it."""
        return self.metadata.estimate.to_json() if self.metadata.estimate else None

    @property
    def feature_names_in_(self) -> Array:
        """The names of the training table's columns, except the target."""
        return np.array(get_input_names(self.schema), object)

    @property
    def feature_importances_(self) -> Floats:
        """The normalized permutation importance of each of `feature_names_in_`.

        That of a derived feature counts for its entity column, or for the key of its lookup table.
        """
        importances = dict.fromkeys(get_input_names(self.schema), 0.0)
        values = self.metadata.feature_importances
        for field, value in zip(self.schema.features, values, strict=True):
            importances[self._get_input_name(field)] += value
        return np.array(list(importances.values()))

    def to_sklearn(
        self, *, history: Any = None, related: Any = None, allow_blank: ColumnNames = None
    ) -> Any:
        """Return a fitted scikit-learn classifier with this model's scores and sorted classes."""
        from rarefit.models.sklearn_adapter import FrozenClassifier

        return FrozenClassifier(self, allow_blank, history, related)

    def fit(self, rows: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Do nothing, like scikit-learn's `FrozenEstimator`. Use `Classifier` to retrain."""
        return self

    def score(
        self,
        rows: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        history: Any = None,
        related: Any = None,
        allow_blank: ColumnNames = None,
    ) -> float:
        """Return the accuracy, which is scikit-learn's default score for a classifier."""
        rows = attach_labels(self.schema, rows, y)
        predicted = self.predict(rows, history=history, related=related, allow_blank=allow_blank)
        labels, label_indices = np.unique(np.ravel(y).astype(str), return_inverse=True)
        if len(label_indices) != len(predicted):
            raise DataError(f"y has {len(label_indices):,} labels; expected {len(predicted):,}.")
        class_indices = [self._find_class(label) for label in labels.tolist()]
        actual = self._labels[class_indices][label_indices]
        return float(np.average(predicted == actual, weights=sample_weight))

    def save(self, path: StrPath) -> None:
        """Write the model file that `rarefit predict` and `rarefit.load` read."""
        bundle.save_bundle(self, path)

    def check_capacity(self, raw: Floats, predicted: Ints) -> None:
        """Warn if the positive rate of the encoded rows `raw` is far from the capacity."""
        monitor = RateMonitor(self.schema, self.drift_reference.scores, self.metadata)
        monitor.add_batch(raw, predicted)
        monitor.check_capacity()

    def validate(self) -> None:
        """Raise BundleError unless the parts of a loaded model are consistent."""
        feature_count, class_count = len(self.schema.cardinalities), len(self.schema.classes)
        check_stored_model(self.schema.is_valid(), "Schema has inconsistent columns or classes")
        self.metadata.validate(feature_count, class_count)
        self.drift_reference.validate(feature_count)
        costs = self.pipeline.decision.costs
        check_stored_model(
            not costs or (class_count == 2 and costs.is_valid(self.schema)),
            "MisclassificationCosts needs 2 classes, and 2 costs that are constants or numeric "
            "columns",
        )
        self.pipeline.validate(self.schema.features, class_count)

    def _get_input_name(self, field: Field) -> str:
        if not (field.is_derived and (spec := self.schema.history)):
            return field.name
        if field.aggregate:
            return field.aggregate.entity or spec.own.time_column
        return spec.related[field.lookup_index].join_columns[0]

    def _read_batch(
        self,
        rows: Any,
        costs: MisclassificationCosts | None,
        history: Any,
        related: Any,
        allow_blank: ColumnNames,
    ) -> RowBatch:
        """Encode and check the arguments of a scoring method."""
        inputs = build_history_inputs(self.schema, history, related, allow_blank)
        batch = read_batch(self.schema, rows, costs, inputs)
        self._check_batch(batch, allow_blank)
        return batch

    def _read_table(
        self, rows: Any, history: Any, related: Any, allow_blank: ColumnNames
    ) -> EncodedTable:
        """Like `_read_batch`, for a method that also needs the cells."""
        inputs = build_history_inputs(self.schema, history, related, allow_blank)
        encoded = encode_table(self.schema, rows, self.pipeline.decision.costs, inputs)
        self._check_batch(encoded.batch, allow_blank)
        return encoded

    def _check_batch(self, batch: RowBatch, allow_blank: ColumnNames) -> None:
        statistics = self.drift_reference, self.metadata.feature_importances
        check_batch(self.schema, self.pipeline, batch, allow_blank, lambda: statistics)

    @cached_property
    def _labels(self) -> Array:
        return parse_labels(self.schema.classes, self.schema.label_type)

    def _find_class(self, label: str) -> int:
        if (index := CategoryLookup(self.schema.classes).find(label)) >= 0:
            return index
        if CategoryLookup(self.schema.labels).find(label) >= 0:  # merged into the negative class
            return 0
        raise DataError(
            f"y has the label {quote_value(label)}, which the model does not know.",
            f"Its labels are {format_list(self.schema.labels)}.",
        )

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_tags__(self) -> Any:
        """Reject scikit-learn's tools, all of which read the tags, unless `classes_` is sorted.

        Its metrics assume that order, and would report an AUC of 0.95 as 0.05.
        """
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        if (self._labels[:-1] > self._labels[1:]).any():
            raise UsageError(
                "scikit-learn requires sorted classes_, but this model's are "
                f"{format_list(self.schema.classes)}, in that order.",
                "Pass model.to_sklearn(), which has the same scores and sorted classes_.",
            )
        input_tags = InputTags(allow_nan=True, string=True)
        return Tags("classifier", TargetTags(True), None, ClassifierTags(), input_tags=input_tags)

    def __reduce__(self) -> tuple[Any, ...]:
        return bundle.restore, (bundle.build_payload(self),)

    def __repr__(self) -> str:
        return f"<rarefit model: {self.metadata.method} on {self.metadata.source}>"


def load(path: StrPath) -> Model:
    """Load a model file. No code in it is executed, so it is safe for untrusted files."""
    return bundle.read_bundle(path)
