"""Distill `auto`'s blend (the teacher) into a student that predicts many times faster.

1. Hold out some real rows, generate synthetic rows from the rest, and label them with the teacher.
2. Fit an MLP, then boosted trees on its residuals, to the synthetic rows and the other real ones.
3. Estimate the student's loss of average precision and ROC AUC on held-out rows.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.learners.gradient_boosting.symmetric import SymmetricBooster
from rarefit.engine.methods.auto import student_hyperparameters as hp
from rarefit.engine.methods.auto.augmentation import compute_input_limits
from rarefit.engine.methods.auto.features import fit_member_features
from rarefit.engine.methods.auto.hyperparameters import INDICATOR_VALUE
from rarefit.engine.methods.auto.mlp import Regularization, TrainingExamples, train_mlp
from rarefit.engine.methods.auto.student_validation import (
    StudentValidator,
    get_output_probabilities,
)
from rarefit.engine.methods.auto.transfer_set import (
    compute_sampling_weights,
    draw_distillation_rows,
)
from rarefit.engine.predictors.blend import BlendPredictor
from rarefit.engine.predictors.mlp import HIDDEN_UNITS, MLP
from rarefit.engine.predictors.student import (
    NO_TREES,
    StudentPredictor,
    SymmetricTrees,
    scale_student_inputs,
)
from rarefit.preprocessing.categorical import UNSEEN_CODE, OneHotEncoder, build_indicators
from rarefit.preprocessing.dataset import Dataset
from rarefit.preprocessing.numeric import AsinhScaler, Imputer
from rarefit.preprocessing.transformer import ColumnTransformer
from rarefit.runtime.parallel import thread_map


def distill_ensemble(
    teacher: BlendPredictor,
    dataset: Dataset,
    oof_margins: Floats,
    fold_indices: Ints,
    tree_count: int,
    seed: int,
) -> tuple[StudentPredictor, StudentValidator]:
    """Return a student, and the validator that estimates its loss.

    `fold_indices` gives, for each row, a fold ensemble that never saw it. `tree_count`, the boosted
    trees per fold ensemble, scales the number of synthetic rows.
    """
    rng, config = np.random.default_rng(seed), _choose_student_config(dataset)
    transformer, scaling = _fit_student_features(teacher, dataset, rng)

    def scale_rows(raw: Floats) -> Array:
        return scale_student_inputs(transformer.transform(raw), scaling).T

    synthetic_count = _choose_synthetic_row_count(dataset, transformer.width, tree_count, config)
    rows = draw_distillation_rows(
        dataset, oof_margins, synthetic_count, config.neighbor_fraction, scale_rows, rng
    )
    targets = _label_rows(teacher, dataset, rows.train_rows, config.labeling_ensembles)
    scaled, (network_rng, booster_rng) = scale_rows(rows.train_rows).T, rng.spawn(2)
    # The network is fitted on one thread, so the validator and the bins are prepared beside it.
    tasks: list[Callable[[], Any]] = [
        partial(_fit_network, scaled, targets, config, network_rng),
        partial(StudentValidator.from_rows, teacher, dataset, fold_indices, rows, config),
        partial(_create_boosters, scaled, targets, booster_rng),
    ]
    network, validator, boosters = thread_map(operator.call, tasks)
    student = StudentPredictor(transformer, scaling, network, NO_TREES)
    margins = student.predict_margins(rows.train_rows)
    del rows, tasks  # frees memory
    return _boost_student(student, boosters, margins, targets, validator, config), validator


def _choose_synthetic_row_count(
    dataset: Dataset, width: int, tree_count: int, config: hp.StudentConfig
) -> int:
    max_count = hp.DISTILL_MAX_AUGMENTATION * len(dataset)
    count = np.clip(hp.DISTILL_ROWS_PER_TREE * tree_count, len(dataset), max_count)
    count = np.clip(count, *config.synthetic_row_range)
    return min(int(count), hp.DISTILL_MAX_CELLS // max(width, len(dataset.x.cardinalities)))


def _choose_student_config(dataset: Dataset) -> hp.StudentConfig:
    if dataset.n_classes > 2:
        return hp.MULTICLASS_STUDENT
    is_small = len(dataset) < hp.LARGE_TABLE_ROWS
    if dataset.x.cardinalities.any():
        return hp.SMALL_CATEGORICAL_STUDENT if is_small else hp.CATEGORICAL_STUDENT
    return hp.SMALL_TABLE_STUDENT if is_small else hp.NUMERIC_STUDENT


def _label_rows(teacher: BlendPredictor, dataset: Dataset, raw: Floats, group_size: int) -> Floats:
    """Return the margins of a different group of fold ensembles for each part of `raw`.

    At equal cost, many rows labeled by a few fold ensembles beat a few rows labeled by all. But
    with categories, the differences between fold ensembles are the main limit on fidelity.
    """
    ensembles = teacher.fold_ensembles
    group_count = -(-len(ensembles) // group_size)
    groups = [
        replace(teacher, fold_ensembles=ensembles[i::group_count]) for i in range(group_count)
    ]
    parts = zip(groups, np.array_split(raw, group_count), strict=True)
    return np.vstack([group.predict_margins(dataset.x.with_values(part)) for group, part in parts])


def _fit_student_features(
    teacher: BlendPredictor, dataset: Dataset, rng: np.random.Generator
) -> tuple[ColumnTransformer, Floats]:
    """Fit the members' features, but only impute the numeric ones, since the student scales them.

    Also return the student's `scaling_parameters`.
    """
    source_indices = [ensemble.transformer.source_indices for ensemble in teacher.fold_ensembles]
    features = np.unique(np.concatenate(source_indices))
    all_indices, seed = np.arange(len(dataset)), int(rng.integers(2**32))
    sample_indices = rng.permutation(all_indices)[: hp.STUDENT_FEATURE_SAMPLE_ROWS]
    transformer, _ = fit_member_features(
        dataset, features, all_indices, sample_indices, seed, hp.STUDENT_INDICATOR_MIN_FRACTION
    )
    scaler, *encoders = transformer.transformers
    assert isinstance(scaler, AsinhScaler)
    median, spread, _, scale = scaler.scaling_parameters
    indicators, width = _build_state_indicators(dataset, features, transformer.width)
    scaling = np.array([[0], [1], [-np.inf], [np.inf]]).repeat(width, axis=1)
    multiplier = scale / spread
    with np.errstate(over="ignore"):
        limits = (compute_input_limits(dataset.x)[:, scaler.input_indices] - median) * multiplier
    scaling[:, scaler.output_indices] = median, multiplier, *limits
    imputer = Imputer(scaler.input_indices, scaler.output_indices, median)
    return ColumnTransformer((imputer, *encoders, indicators), width), scaling


def _build_state_indicators(
    dataset: Dataset, features: Ints, first_column: int
) -> tuple[OneHotEncoder, int]:
    """Return indicators of unseen and of missing categories, and the next free column.

    For the members, these states are mostly the absence of any indicator, which a student learns
    poorly from few rows. They share a column if `dataset` has no missing value of the feature.
    """
    entries, width = [], first_column
    for feature in features[dataset.x.cardinalities[features] > 0].tolist():
        has_missing = int(np.isnan(dataset.x.raw[:, feature]).any())
        entries += [(feature, UNSEEN_CODE, width), (feature, np.nan, width + has_missing)]
        width += 1 + has_missing
    return build_indicators(entries, INDICATOR_VALUE), width


def _fit_network(
    scaled: Array, targets: Floats, config: hp.StudentConfig, rng: np.random.Generator
) -> MLP:
    """Fit an MLP to the margins in `targets`. `scaled` has shape (columns, rows)."""
    weights = compute_sampling_weights(targets)
    order = rng.choice(len(targets), config.epochs * len(targets), p=weights / weights.sum())
    probabilities = get_output_probabilities(targets).copy()
    examples = TrainingExamples(scaled.T.copy(), probabilities, weights.mean() / weights, order)
    return train_mlp(
        examples,
        targets.shape[1],
        HIDDEN_UNITS,
        Regularization(hp.STUDENT_WEIGHT_DECAY, hp.STUDENT_DROPOUT, np.zeros(len(scaled))),
        rng,
        has_second_layer=config.has_second_layer,
        learning_rate=hp.STUDENT_LEARNING_RATE,
    )


def _create_boosters(
    scaled: Array, targets: Floats, rng: np.random.Generator
) -> list[SymmetricBooster]:
    """Return a booster per output, with finer bins among the rows of the highest margins."""
    top_margins = targets[:, -1]
    strata = (top_margins > np.quantile(top_margins, hp.STUDENT_BINNING_QUANTILE)) * 1
    return SymmetricBooster(scaled, strata, rng).spawn_boosters(targets.shape[1])


def _boost_student(
    student: StudentPredictor,
    boosters: list[SymmetricBooster],
    margins: Floats,
    targets: Floats,
    validator: StudentValidator,
    config: hp.StudentConfig,
) -> StudentPredictor:
    """Add trees to `student` until they stop helping. `margins` are its own, and are updated."""
    validation_features, previous_error = student.transformer.transform(validator.raw), np.inf
    for stage in range(1, config.max_stages + 1):
        student = replace(
            student, trees=student.trees.concat(_fit_stage(boosters, margins, targets))
        )
        if stage < config.min_stages - 1:
            continue
        validation_margins = student.predict_transformed_margins(validation_features)
        synthetic_margins, _ = validator.split_margins(validation_margins)
        synthetic_targets, _ = validator.split_margins(validator.teacher_margins)
        residuals, hessians = _compute_residuals(synthetic_margins, synthetic_targets)
        error = (hessians * residuals**2).sum()
        if error >= previous_error * (1 - hp.STUDENT_MIN_GAIN):
            break
        if stage >= config.target_stages and validator.is_accurate(validation_margins):
            break
        previous_error = error
    return student


def _fit_stage(
    boosters: list[SymmetricBooster], margins: Floats, targets: Floats
) -> SymmetricTrees:
    """Grow one stage of trees with each output's booster, and add their values to `margins`."""
    residuals, hessians = _compute_residuals(margins, targets)
    remainders = residuals.T.astype(np.float32, order="C")
    tree_count = hp.STUDENT_TREES_PER_STAGE if len(boosters) == 1 else hp.MULTICLASS_TREES_PER_STAGE

    def fit_output(output: int) -> SymmetricTrees:
        return boosters[output].add_trees(tree_count, remainders[output], hessians[:, output])

    trees = SymmetricTrees.interleave_outputs(thread_map(fit_output, range(len(boosters))))
    margins += residuals - remainders.T
    return trees


def _compute_residuals(margins: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Return `targets - margins`, and the larger log-loss Hessian at the two, smoothed."""
    student, teacher = map(get_output_probabilities, (margins, targets))
    hessians = np.maximum(student * (1 - student), teacher * (1 - teacher))
    residuals = targets - margins
    if margins.shape[1] > 1:  # a shift of all of a row's logits has no effect
        residuals -= (residuals * (student + teacher) / 2).sum(axis=1, keepdims=True)
    return residuals, hessians + hp.STUDENT_HESSIAN_SMOOTHING * hessians.mean(axis=0) + 1e-12
