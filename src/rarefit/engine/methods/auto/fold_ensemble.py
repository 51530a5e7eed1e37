"""Fit one fold's members: boosted trees, an oblique forest, an MLP and additive models."""

from dataclasses import dataclass, replace

import numpy as np

from rarefit.arrays import Array, Bools, Floats, Ints
from rarefit.engine.learners.gradient_boosting.booster import HistogramBooster
from rarefit.engine.methods.auto import hyperparameters as hp
from rarefit.engine.methods.auto.additive import fit_additive_models
from rarefit.engine.methods.auto.importance_sampling import draw_weighted_subset
from rarefit.engine.methods.auto.mlp import fit_mlp
from rarefit.engine.methods.auto.oblique import fit_oblique_tree
from rarefit.engine.methods.auto.subsample import (
    Subsample,
    build_subsample,
    get_class_row_limit,
    get_max_rounds,
    sample_rows,
)
from rarefit.engine.predictors.blend import FoldEnsemble
from rarefit.engine.predictors.boosted_trees import BoostedTreesPredictor, assign_bins
from rarefit.engine.predictors.mlp import HIDDEN_UNITS, MLP
from rarefit.engine.predictors.oblique_forest import ObliqueForest, merge_oblique_trees
from rarefit.engine.voters.blend import compute_log_loss, compute_prior_margins
from rarefit.model_selection.splits import FoldTask
from rarefit.preprocessing.dataset import Dataset
from rarefit.preprocessing.transformer import ColumnTransformer
from rarefit.runtime.seeds import derive_seed

MEMBER_NAMES = (  # in the order of FoldEnsemble.members
    *("Boosted trees", "Oblique forest", "Neural network"),
    *("Sparse additive model", "Dense additive model"),
)
FOREST_INDEX = 1  # in FoldEnsemble.members
_MULTICLASS_MEMBER_COUNT = 3  # the additive models, which come last, are binary only


@dataclass(frozen=True, eq=False)
class UntrimmedEnsemble:
    """A fold ensemble before its boosted trees are truncated to the count chosen across folds."""

    transformer: ColumnTransformer
    boosted_trees: BoostedTreesPredictor
    forest: ObliqueForest
    mlp: MLP
    additive_models: list[BoostedTreesPredictor]
    validation_losses: list[float]  # after each boosting stage

    def build_ensemble(self, stage_count: int) -> FoldEnsemble:
        """Keep `stage_count` boosting stages, and round the parameters for storage."""
        truncated = self.boosted_trees.truncate(stage_count * hp.BOOSTING_TREES_PER_STAGE)
        boosted_trees, *additive_models = (
            replace(
                model,
                leaf_values=_round_mantissa(model.leaf_values, hp.STORED_WEIGHT_BITS),
                bin_edges=_round_mantissa(model.bin_edges, hp.STORED_BIN_EDGE_BITS),
            )
            for model in (truncated, *self.additive_models)
        )
        mlp = replace(
            self.mlp,
            input_weights=_round_mantissa(self.mlp.input_weights, hp.STORED_WEIGHT_BITS),
            hidden_weights=_round_mantissa(self.mlp.hidden_weights, hp.STORED_WEIGHT_BITS),
        )
        return FoldEnsemble(self.transformer, (boosted_trees, self.forest, mlp, *additive_models))


def get_effort_factor(dataset: Dataset) -> float:
    """Return less than 1 if every feature is text, since the linear models then do the work."""
    is_text_only = len(dataset.text_columns) == len(dataset.x.cardinalities)
    return hp.TEXT_ONLY_EFFORT if is_text_only else 1.0


def get_prior_weights(dataset: Dataset) -> Floats:
    """Return the prior blend weight of each member of a fold ensemble."""
    is_dated = dataset.times is not None
    weights = np.array(hp.BLEND_DATED_PRIOR_WEIGHTS if is_dated else hp.BLEND_PRIOR_WEIGHTS)
    return weights if dataset.n_classes == 2 else weights[:_MULTICLASS_MEMBER_COUNT]


def fit_fold_ensemble(dataset: Dataset, task: FoldTask, effort: float = 1) -> UntrimmedEnsemble:
    """Fit every member to the training rows of `task`.

    Its validation rows are used only for early stopping of the boosted trees. `effort` scales the
    forest's tree count and the MLP's sample count.
    """
    train_indices, validation_indices, seed = task
    sample = build_subsample(dataset, train_indices, derive_seed(seed, 0))
    booster, losses = _fit_booster(sample, dataset, validation_indices, derive_seed(seed, 1))
    feature_weights = _compute_feature_weights(booster.feature_gains)
    forest = _fit_forest(
        sample, feature_weights, get_max_rounds(dataset), effort, derive_seed(seed, 2)
    )
    is_categorical = dataset.x.cardinalities[sample.transformer.source_indices] > 0
    mlp = _fit_mlp_member(sample, is_categorical, feature_weights, effort, derive_seed(seed, 3))
    additive_models = []
    if sample.class_count == 2:
        additive_models = fit_additive_models(
            sample.x, sample.y, sample.weights, derive_seed(seed, 4)
        )
    return UntrimmedEnsemble(
        sample.transformer, booster.predictor, forest, mlp, additive_models, losses
    )


def predict_boosted_margins(dataset: Dataset, task: FoldTask) -> Floats:
    """Fit only the boosted trees, and return their margins for the validation rows of `task`."""
    train_indices, validation_indices, seed = task
    sample = build_subsample(dataset, train_indices, derive_seed(seed, 0))
    booster, _ = _fit_booster(sample, dataset, validation_indices, derive_seed(seed, 1))
    return booster.predictor.predict_margins(
        sample.transformer.transform(dataset.x.raw[validation_indices])
    )


def _round_mantissa(values: Array, bits: int) -> Array:
    mantissas, exponents = np.frexp(values)
    return np.ldexp(np.rint(mantissas * 2**bits), exponents - bits)


def _fit_booster(
    sample: Subsample, dataset: Dataset, validation_indices: Ints, seed: int
) -> tuple[HistogramBooster, list[float]]:
    """Boost with early stopping. Also return the validation loss after each stage."""
    class_count = sample.class_count
    depth = hp.BOOSTING_BINARY_DEPTH if class_count == 2 else hp.BOOSTING_MULTICLASS_DEPTH
    learning_rate = hp.BOOSTING_LEARNING_RATE * (class_count - 1) ** 0.5
    booster = HistogramBooster(
        sample.x, sample.y, class_count, sample.weights, seed, depth=depth, rate=learning_rate
    )
    row_limit = get_class_row_limit(dataset) // hp.BOOSTING_VALIDATION_DIVISOR
    row_indices, weights = sample_rows(dataset, validation_indices, row_limit, seed)
    bins = assign_bins(sample.transformer.transform(dataset.x.raw[row_indices]), booster.bin_edges)
    y, margins = dataset.y[row_indices], np.tile(booster.bias, (len(row_indices), 1))
    losses: list[float] = []
    best_stage = 0
    for stage in range(
        min(hp.BOOSTING_MAX_STAGES, hp.BOOSTING_MAX_CLASS_STAGES // class_count + 1)
    ):
        stop_stage = hp.BOOSTING_STOP_FACTOR * best_stage + hp.BOOSTING_STOP_STAGES
        if stage >= max(hp.BOOSTING_MIN_STAGES, stop_stage):
            break
        booster.add_trees(hp.BOOSTING_TREES_PER_STAGE).accumulate_margins(margins, bins)
        losses.append(compute_log_loss(margins, y, weights))
        min_gain = max(hp.BOOSTING_MIN_RELATIVE_GAIN * losses[0], hp.BOOSTING_MIN_GAIN)
        if losses[stage] < losses[best_stage] - min_gain:
            best_stage = stage
    return booster, losses


def _compute_feature_weights(gains: Floats) -> Floats:
    """Return weights that are uniform for few columns, and proportional to `gains` for many."""
    min_width, max_width = hp.FEATURE_WEIGHT_WIDTHS
    exponent = np.clip(np.log(len(gains) / min_width) / np.log(max_width / min_width), 0, 1)
    return (gains + hp.FEATURE_WEIGHT_SMOOTHING * gains.mean() + 1e-9) ** exponent


def _fit_mlp_member(
    sample: Subsample, is_categorical: Bools, feature_weights: Floats, effort: float, seed: int
) -> MLP:
    minority_count = len(sample.y) - sample.class_counts.max()
    sample_count = hp.MLP_SAMPLES_PER_MINORITY_ROW * minority_count
    sample_count *= min(1, (hp.MLP_FULL_BUDGET_CLASSES / sample.class_count) ** 0.5)
    min_samples = np.clip(hp.MLP_MIN_EPOCHS * len(sample.y), *hp.MLP_MIN_SAMPLES_RANGE)
    is_wide = sample.class_count >= hp.MLP_DOUBLE_WIDTH_CLASSES
    return fit_mlp(
        sample.x,
        sample.y,
        sample.class_count,
        sample.weights,
        seed,
        hidden_units=2 * HIDDEN_UNITS if is_wide else HIDDEN_UNITS,
        sample_count=int(effort * np.clip(sample_count, min_samples, hp.MLP_MAX_SAMPLES)),
        input_scales=np.sqrt(feature_weights / feature_weights.mean()),
        is_categorical=is_categorical,
    )


def _fit_forest(
    sample: Subsample, feature_weights: Floats, round_count: int, effort: float, seed: int
) -> ObliqueForest:
    """Fit each tree to most minority rows, and to majority rows drawn by out-of-bag error."""
    rng, y, class_count = np.random.default_rng(seed), sample.y, sample.class_count
    strata = [np.flatnonzero(y == label) for label in range(class_count)]
    subset_sizes = np.ceil(hp.FOREST_SUBSET_FRACTION * sample.class_counts).astype(np.int64)
    second_largest = np.clip(np.sort(subset_sizes)[-2], 1, hp.FOREST_MAX_MINORITY_ROWS)
    subset_sizes = np.minimum(subset_sizes, hp.FOREST_MAJORITY_RATIO * second_largest)
    is_majority = subset_sizes[y] == subset_sizes.max()

    repeats = np.round(hp.FOREST_CANDIDATE_REPEATS * feature_weights / feature_weights.mean())
    candidate_features = np.repeat(np.arange(len(feature_weights)), repeats.astype(np.int64))
    effective_width = feature_weights.sum() ** 2 / (feature_weights**2).sum()
    max_nodes = hp.FOREST_MAX_NODES // round_count
    if len(y) >= hp.FOREST_LARGE_SAMPLE_ROWS:
        max_nodes = hp.FOREST_LARGE_SAMPLE_NODES

    oob_errors = np.full(len(y), hp.FOREST_PRIOR_ERROR)
    oob_counts = np.full(len(y), hp.FOREST_PRIOR_COUNT)
    trees, node_count = [], 0
    for tree_index in range(round(effort * hp.FOREST_TREES)):
        row_weights = np.where(is_majority, hp.FOREST_BASE_ROW_WEIGHT + oob_errors / oob_counts, 1)
        row_indices = draw_weighted_subset(strata, subset_sizes, row_weights, rng)
        tree = fit_oblique_tree(
            sample.x[row_indices],
            y[row_indices],
            class_count,
            derive_seed(seed, tree_index),
            candidate_features=candidate_features,
            trial_count=int(effective_width**0.5 + 1),
            min_leaf_size=int(subset_sizes.sum()) // hp.FOREST_ROWS_PER_LEAF_SIZE + 1,
        )
        trees.append(tree)
        node_count += len(tree.split_features)
        if class_count == 2 and node_count > max_nodes:
            break
        if tree_index < hp.FOREST_HARDNESS_TREES:
            scores, is_oob = tree.predict_proba(sample.x), np.ones(len(y))
            is_oob[row_indices] = 0
            errors = abs(y - scores[:, 0]) if class_count == 2 else 1 - scores[np.arange(len(y)), y]
            oob_errors += is_oob * errors
            oob_counts += is_oob
    # The bias corrects the subsets' class prior to that of the training rows.
    class_totals = np.bincount(y, sample.weights, class_count)
    bias = compute_prior_margins(class_totals) - compute_prior_margins(subset_sizes)
    return merge_oblique_trees(trees, bias)
