"""Any rarefit method as a scikit-learn classifier."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from rarefit.api import inputs
from rarefit.api.class_order import apply_class_order, choose_class_order
from rarefit.api.parameters import build_column_options, build_training_config
from rarefit.api.pickling import prepare_for_pickling
from rarefit.arrays import Array, Floats, Ints
from rarefit.data.schema.options import ColumnOptions
from rarefit.engine.methods.registry import DEFAULT_METHOD
from rarefit.errors import DataError, UsageError
from rarefit.models.batches import (
    ColumnNames,
    attach_labels,
    build_history_inputs,
    check_batch,
    parse_column_names,
)
from rarefit.models.drift import DriftReference
from rarefit.models.history.arguments import read_related_tables
from rarefit.models.model import Model
from rarefit.models.python_errors import render_options_as_keywords
from rarefit.models.rate_monitor import needs_capacity_check
from rarefit.models.row_batch import RowBatch
from rarefit.models.score_reference import select_positive_score
from rarefit.runtime.blas import limit_blas_threads
from rarefit.runtime.files import StrPath
from rarefit.runtime.parallel import ParallelConfig, use_parallel_config
from rarefit.training.preparation import prepare_training_set
from rarefit.training.result import TrainingResult
from rarefit.training.threshold_config import ThresholdConfig
from rarefit.training.trainer import train_model
from rarefit.training.training_set import LabeledTable


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier for arrays, and for data frames with string columns and missing values.

    `method` has the syntax of `--method`. The keyword parameters are the options of `train` with
    the same names, except that `allow_blank` is an option of `predict`. `n_jobs=None` uses every
    core. `estimator` is a scikit-learn classifier that replaces the learner of `method`.

    With `entity`, the scoring methods need `history`: the earlier rows, with their labels in a
    column named as `y` was, or `target` if it had no name. They also need the `related` tables of
    `fit`. Each is a data frame or a path, or a list of them.
    """

    # Pickles store these attributes by name, so renaming one breaks those of earlier releases.
    _fitted: TrainingResult | Model  # a Model after unpickling
    _order: Ints  # for each of the model's classes, its index in `classes_`
    _has_estimator = False  # whether `_fitted` holds clones of an `estimator`

    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        random_state: Any = 0,
        n_jobs: int | None = None,
        *,
        estimator: Any = None,
        positive: Any = None,
        optimize: str | None = None,
        min_recall: float | None = None,
        min_precision: float | None = None,
        capacity: str | float | None = None,
        cost: str | None = None,
        calibrate: bool = False,
        monotone: ColumnNames | Mapping[str, str] = None,
        estimate: bool = False,
        by: ColumnNames = None,
        weight: str | None = None,
        time: str | None = None,
        label_delay: str | timedelta | int | None = None,
        entity: ColumnNames = None,
        related_time: str | None = None,
        group: str | None = None,
        ids: ColumnNames = None,
        ignore: ColumnNames = None,
        feature: ColumnNames = None,
        categorical: ColumnNames = None,
        numeric: ColumnNames = None,
        text: ColumnNames = None,
        allow_blank: ColumnNames = None,
    ) -> None:
        self.method = method
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.estimator = estimator
        self.positive = positive
        self.optimize = optimize
        self.min_recall = min_recall
        self.min_precision = min_precision
        self.capacity = capacity
        self.cost = cost
        self.calibrate = calibrate
        self.monotone = monotone
        self.estimate = estimate
        self.by = by
        self.weight = weight
        self.time = time
        self.label_delay = label_delay
        self.entity = entity
        self.related_time = related_time
        self.group = group
        self.ids = ids
        self.ignore = ignore
        self.feature = feature
        self.categorical = categorical
        self.numeric = numeric
        self.text = text
        self.allow_blank = allow_blank

    @render_options_as_keywords()
    def fit(
        self, X: Any, y: Any, groups: Any = None, *, sample_weight: Any = None, related: Any = None
    ) -> Self:
        """Fit the model. Rows with the same value in `groups` stay on one side of every split.

        `related` has tables to join on `entity`. The keys of a dict name their features.
        """
        # A failed fit must not leave the previous model paired with the new columns and classes.
        self.__dict__.pop("_fitted", None)
        inputs.validate_parameters(self)
        config, column_options = build_training_config(self), build_column_options(self)
        self._has_estimator = self.estimator is not None
        with use_parallel_config(ParallelConfig(self.n_jobs)), limit_blas_threads():
            labeled = self._load_rows(X, y, groups, column_options, config.threshold_config)
            if sample_weight is not None:
                weights = inputs.validate_sample_weight(sample_weight, len(labeled.dataset))
                labeled = replace(labeled, dataset=labeled.dataset.scale_weights(weights))
            training_set = prepare_training_set(
                labeled,
                column_options,
                uses_validation=config.uses_validation,
                allow_separation=True,
                related=read_related_tables(related),
            )
            del labeled  # release the Arrow table before training
            self._fitted = train_model(training_set, config)
        return self

    def predict_proba(
        self, X: Any, *, history: Any = None, related: Any = None, allow_blank: ColumnNames = None
    ) -> Floats:
        """Return a column of scores for each of `classes_`.

        `allow_blank` overrides the constructor's for this call, here and in the methods below.
        """
        return self._score_rows(X, history, related, allow_blank)[:, np.argsort(self._order)]

    @render_options_as_keywords()
    def predict(
        self, X: Any, *, history: Any = None, related: Any = None, allow_blank: ColumnNames = None
    ) -> Array:
        """Return each row's label. With a tuned threshold it need not have the highest score."""
        with use_parallel_config(ParallelConfig(self.n_jobs)):
            batch = self._read_batch(X, history, related, allow_blank, read_costs=True)
            predicted = self._fitted.pipeline.predict_batch(batch).predicted
        if needs_capacity_check(self._fitted.metadata, len(predicted)):
            self._model.check_capacity(batch.raw, predicted)
        return self.classes_[self._order[predicted]]

    def positive_score(
        self, X: Any, *, history: Any = None, related: Any = None, allow_blank: ColumnNames = None
    ) -> Floats:
        """Return the positive class's score, whichever column of `predict_proba` that is."""
        scores = self._score_rows(X, history, related, allow_blank)
        return select_positive_score(scores, self._fitted.metadata.class_counts)

    def explain(
        self,
        X: Any,
        *,
        raising: bool = False,
        history: Any = None,
        related: Any = None,
        allow_blank: ColumnNames = None,
    ) -> Any:
        """Return a data frame of each row's reasons, as `predict --explain` writes them."""
        return self._call_model(
            Model.explain, X, allow_blank, raising=raising, history=history, related=related
        )

    def compute_contributions(
        self,
        X: Any,
        *,
        split_derived: bool = False,
        history: Any = None,
        related: Any = None,
        allow_blank: ColumnNames = None,
    ) -> Any:
        """Return a data frame of how much each input column raises each row's score.

        These are the numbers in the reasons of `explain`. History features are summed into their
        entity's column or, with `split_derived`, get columns of their own.
        """
        keywords = {"split_derived": split_derived, "history": history, "related": related}
        return self._call_model(Model.compute_contributions, X, allow_blank, **keywords)

    def compute_drift(
        self, X: Any, *, history: Any = None, related: Any = None, allow_blank: ColumnNames = None
    ) -> dict[str, Any]:
        """Return the drift of the columns and scores of `X`, as `predict --drift` writes it."""
        return self._call_model(
            Model.compute_drift, X, allow_blank, history=history, related=related
        )

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, history: Any = None, related: Any = None
    ) -> float:
        """Return the accuracy. History features use `y` too, once the label delay has passed."""
        check_is_fitted(self, "_fitted")
        rows = attach_labels(self._fitted.schema, X, y)
        predicted = self.predict(rows, history=history, related=related)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def save(self, path: StrPath) -> None:
        """Write the model file that `rarefit predict` and `rarefit.load` read."""
        check_is_fitted(self, "_fitted")
        if self._has_estimator:
            raise UsageError(
                "a model with estimator= cannot be saved as a model file. That file holds only "
                "arrays, so that loading it never runs code, whereas a scikit-learn estimator can "
                "only be stored as a pickle, which can.",
                'To use rarefit predict, choose a built-in learner, as in method="rdpvr:forest".',
                "For your own use, pickle this Classifier with joblib.dump.",
            )
        self._model.save(path)

    @property
    def threshold_(self) -> float | None:
        return self._model.threshold_

    @property
    def estimate_(self) -> dict[str, Any] | None:
        return self._model.estimate_

    @property
    def feature_importances_(self) -> Floats:
        return self._model.feature_importances_

    @property
    def _model(self) -> Model:
        """The full model. Its importances and drift reference are computed on first access."""
        check_is_fitted(self, "_fitted")
        with use_parallel_config(ParallelConfig(self.n_jobs)):
            return self._fitted.model if isinstance(self._fitted, TrainingResult) else self._fitted

    def _load_rows(
        self, rows: Any, y: Any, groups: Any, options: ColumnOptions, config: ThresholdConfig
    ) -> LabeledTable:
        """Validate and encode the arguments of `fit`, and set `classes_` and `_order`."""
        if y is None:
            raise DataError("Classifier requires y to be passed, but the target y is None.")
        labels = inputs.to_label_array(y, warn=True)
        class_indices, self.classes_ = inputs.encode_labels(labels)
        if labels.dtype.kind not in "biu":
            with inputs.wrap_validation_errors():
                check_classification_targets(labels)
        segment_columns = parse_column_names(self.by)
        labeled = inputs.validate_fit_input(
            self,
            rows,
            class_indices,
            [str(label) for label in self.classes_],
            groups,
            options,
            needs_table=bool(segment_columns) or config.has_row_costs,
            float32_as_decimal=True,
        ).add_auxiliary_columns(config, segment_columns)
        self._order = choose_class_order(labeled, y, self.classes_, self.positive)
        labeled = apply_class_order(labeled, self._order, self.classes_, getattr(y, "name", None))
        if options.entities:
            return inputs.append_label_column(labeled, self.classes_, class_indices)
        return labeled

    def _call_model(
        self, method: Callable[..., Any], rows: Any, allow_blank: ColumnNames, **keywords: Any
    ) -> Any:
        """Call a `method` of `Model` on `rows`, with the training data's column names."""
        model = self._model
        allow_blank = self.allow_blank if allow_blank is None else allow_blank
        with use_parallel_config(ParallelConfig(self.n_jobs)):
            frame = inputs.to_named_frame(self, rows, model.schema)
            return method(model, frame, allow_blank=allow_blank, **keywords)

    @render_options_as_keywords()
    def _score_rows(
        self, rows: Any, history: Any, related: Any, allow_blank: ColumnNames
    ) -> Floats:
        """Return the scores in the model's class order."""
        with use_parallel_config(ParallelConfig(self.n_jobs)):
            batch = self._read_batch(rows, history, related, allow_blank, read_costs=False)
            return self._fitted.pipeline.predict_proba(batch.raw, batch.texts)

    def _read_batch(
        self, rows: Any, history: Any, related: Any, allow_blank: ColumnNames, *, read_costs: bool
    ) -> RowBatch:
        """Encode `rows`, and check them for missing columns."""
        if "_fitted" not in vars(self):  # check_is_fitted takes as long as scoring a row
            check_is_fitted(self, "_fitted")
        schema, pipeline = self._fitted.schema, self._fitted.pipeline
        costs = pipeline.decision.costs if read_costs else None
        allow_blank = self.allow_blank if allow_blank is None else allow_blank
        history_inputs = build_history_inputs(schema, history, related, allow_blank)
        batch = inputs.validate_predict_input(self, rows, schema, costs, history_inputs)
        check_batch(schema, pipeline, batch, allow_blank, self._get_statistics)
        return batch

    def _get_statistics(self) -> tuple[DriftReference, Floats]:
        model = self._model
        return model.drift_reference, model.metadata.feature_importances

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_fitted" not in state:
            return state
        return state | {"_fitted": prepare_for_pickling(self._model, self._has_estimator)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore `state`, with defaults for the parameters that an older pickle lacks."""
        super().__setstate__(vars(Classifier()) | state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags
