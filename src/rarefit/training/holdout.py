"""Held-out scores for drift monitoring, of a model whose training validated nothing."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from threading import Lock

import numpy as np

from rarefit.engine.methods.spec import MethodSpec
from rarefit.errors import RarefitError
from rarefit.model_selection.splits import make_cv_splits
from rarefit.models.pipeline import InferencePipeline
from rarefit.preprocessing.dataset import Dataset
from rarefit.training.cross_validation import (
    NEW_ENTITIES,
    OutOfFoldPredictions,
    can_hold_out,
    predict_with_refits,
)
from rarefit.training.score_alignment import align_scores
from rarefit.training.threshold_config import DEFAULT_THRESHOLD_CONFIG

_FOLD_COUNT = 5
_MAX_FIT_COUNT = 2
_SUFFICIENT_ROWS = 2000  # held out, after which no further fold is fitted
_MAX_SECONDS = 2.0  # by `MethodSpec.estimate_seconds`, so that it is the same on any machine
# A vote of this many independent members has nearly the distribution of a larger one. It is odd, to
# avoid ties.
_MAX_MEMBER_COUNT = 41
_LOG_LEVEL_LOCK = Lock()

type HoldoutFunction = Callable[[], OutOfFoldPredictions | None]


def plan_holdout(
    method_spec: MethodSpec, pipeline: InferencePipeline, dataset: Dataset, seed: int
) -> HoldoutFunction | None:
    """Return a function that scores one or two folds of `dataset`, or None if that is slow.

    `pipeline` is the final model, fitted to `dataset`.
    """
    method_spec = _limit_members(method_spec)
    fit_count = 1 if len(dataset) >= _FOLD_COUNT * _SUFFICIENT_ROWS else _MAX_FIT_COUNT
    if fit_count * method_spec.estimate_seconds(dataset) > _MAX_SECONDS:
        return None
    return partial(_predict_folds, method_spec, pipeline, dataset, seed, fit_count)


def _limit_members(method_spec: MethodSpec) -> MethodSpec:
    method, option = method_spec.method, method_spec.method.member_count_option
    if option is None:
        return method_spec
    member_count = method.settings[option]
    if isinstance(member_count, int) and member_count <= _MAX_MEMBER_COUNT:
        return method_spec
    return replace(method_spec, method=method.with_options(**{option: _MAX_MEMBER_COUNT}))


def _predict_folds(
    method_spec: MethodSpec,
    pipeline: InferencePipeline,
    dataset: Dataset,
    seed: int,
    fit_count: int,
) -> OutOfFoldPredictions | None:
    """Return None if the rows are too few to split, or for the method to fit a fold."""
    if not can_hold_out(dataset):
        return None
    splits = make_cv_splits(dataset, _FOLD_COUNT, seed)[-fit_count:]
    try:
        with _suppress_engine_messages():
            scores = predict_with_refits(method_spec, dataset, splits, seed)
    except RarefitError:
        return None
    rows = np.flatnonzero(np.any([split.test for split in splits], axis=0))
    predictions = {NEW_ENTITIES: OutOfFoldPredictions(scores, dataset.y[rows], row_indices=rows)}
    return align_scores(predictions, pipeline, dataset.x, DEFAULT_THRESHOLD_CONFIG)[NEW_ENTITIES]


@contextmanager
def _suppress_engine_messages() -> Iterator[None]:
    """Suppress the messages about a fold's fit, which would be mistaken for the final model's."""
    engine_logger = logging.getLogger("rarefit.engine")
    with _LOG_LEVEL_LOCK:
        level = engine_logger.level
        engine_logger.setLevel(logging.ERROR)
        try:
            yield
        finally:
            engine_logger.setLevel(level)
