"""Select the rows and features that one fold ensemble is trained on.

On a long or wide table, the selection is guided by a pilot: a small boosted model, fitted to a
sample of the same training rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.learners.gradient_boosting.booster import HistogramBooster
from rarefit.engine.methods.auto import hyperparameters as hp
from rarefit.engine.methods.auto.features import fit_member_features
from rarefit.engine.methods.auto.importance_sampling import subsample_classes
from rarefit.engine.optimization import margins_to_proba
from rarefit.preprocessing.dataset import Dataset
from rarefit.preprocessing.transformer import ColumnTransformer
from rarefit.runtime.parallel import make_slices
from rarefit.runtime.seeds import derive_seed

# Batch sizes that bound memory.
_BATCH_ROWS = 2048
_BATCH_COLUMNS = 100


@dataclass(frozen=True, eq=False)
class Subsample:
    """Sampled training rows, already transformed."""

    transformer: ColumnTransformer
    x: Floats
    y: Ints
    class_count: int
    weights: Floats  # sample weight / sampling probability
    row_indices: Ints  # in the dataset

    @property
    def class_counts(self) -> Ints:
        return np.bincount(self.y, minlength=self.class_count)


def build_subsample(dataset: Dataset, train_indices: Ints, seed: int) -> Subsample:
    """Sample `train_indices`, with hardness sampling if long and feature selection if wide."""
    features, row_limit = _screen_features(dataset, train_indices), get_class_row_limit(dataset)
    is_long = np.bincount(dataset.y[train_indices]).max() > hp.HARDNESS_SAMPLING_RATIO * row_limit
    is_wide = len(features) > hp.FEATURE_SELECTION_WIDTH
    hardness = None
    if is_long or is_wide:
        # A tree evaluates only some of a wide table's features, and each needs several trials.
        extra_trees = len(features) // hp.PILOT_FEATURES_PER_EXTRA_TREE if is_wide else 0
        sample, pilot = _fit_pilot(
            dataset, features, train_indices, hp.PILOT_TREES + extra_trees, seed
        )
        if is_wide:
            source_indices = sample.transformer.source_indices
            gains = np.bincount(source_indices, pilot.feature_gains, len(dataset.x.cardinalities))
            features = np.sort(np.argsort(-gains, kind="stable")[: hp.SELECTED_FEATURE_COUNT])
        if is_long:
            hardness = _compute_hardness(dataset, train_indices, sample.transformer, pilot)
    return _draw_subsample(
        dataset, features, train_indices, row_limit, derive_seed(seed, 1), hardness
    )


def predict_pilot_scores(dataset: Dataset, seed: int) -> tuple[Ints, Floats]:
    """Fit a pilot to a binary dataset. Return its training row indices and their probabilities."""
    features = _list_non_text_features(dataset)
    sample, pilot = _fit_pilot(dataset, features, np.arange(len(dataset)), hp.PILOT_TREES, seed)
    return sample.row_indices, margins_to_proba(pilot.predictor.predict_margins(sample.x))[:, 1]


def fit_weighted_pilot(
    dataset: Dataset, train_indices: Ints, seed: int
) -> Callable[[Floats], Floats]:
    """Fit a pilot that honors the sample weights. Return its function from raw rows to margins."""
    sample, pilot = _fit_pilot(
        dataset,
        _list_non_text_features(dataset),
        train_indices,
        hp.PILOT_TREES,
        seed,
        dataset.sample_weight,
    )
    predictor = pilot.predictor
    return lambda raw: predictor.predict_margins(sample.transformer.transform(raw))


def get_max_rounds(dataset: Dataset) -> int:
    """Return how many times `rounds=auto` may repeat the k-fold split."""
    row_cost = len(dataset) * (hp.TEXT_ROW_COST if dataset.text_columns else 1)
    return min(hp.MAX_ROUNDS, hp.ROUND_ROW_BUDGET // row_cost + 1)


def get_class_row_limit(dataset: Dataset) -> int:
    """Return the maximum number of training rows per class."""
    sorted_counts, width = np.sort(dataset.class_counts), len(dataset.x.cardinalities)
    if width > hp.FEATURE_SELECTION_WIDTH:
        width = hp.SELECTED_FEATURE_COUNT
    minority_count = int(sorted_counts[:-1].sum())
    ratio_limit = max(hp.SUBSAMPLE_MIN_ROWS, hp.SUBSAMPLE_MAJORITY_RATIO * minority_count)
    row_budget = min(
        hp.SUBSAMPLE_MAX_ROWS,
        hp.SUBSAMPLE_MAX_CELLS // width,
        max(hp.SUBSAMPLE_MIN_ROWS, hp.SUBSAMPLE_MAX_MARGINS // len(sorted_counts)),
    )
    # The budget that small classes leave unused is divided among the larger ones.
    remaining_budgets = row_budget - sorted_counts.cumsum() + sorted_counts
    budget_limits = remaining_budgets // np.arange(len(sorted_counts), 0, -1)
    return min(ratio_limit, int(budget_limits.max()))


def sample_rows(
    dataset: Dataset,
    row_indices: Ints,
    class_row_limit: int,
    seed: int,
    hardness: Floats | None = None,
) -> tuple[Ints, Floats]:
    """Apply `subsample_classes` to `row_indices`. The weights include the sample weights."""
    rng = np.random.default_rng(seed)
    selected, weights = subsample_classes(dataset.y[row_indices], class_row_limit, rng, hardness)
    row_indices = row_indices[selected]
    if dataset.weights is not None:
        weights = weights * dataset.weights[row_indices]
    return row_indices, weights


def _list_non_text_features(dataset: Dataset) -> Ints:
    return np.setdiff1d(np.arange(len(dataset.x.cardinalities)), dataset.text_columns)


def _fit_pilot(
    dataset: Dataset,
    features: Ints,
    train_indices: Ints,
    tree_count: int,
    seed: int,
    weights: Floats | None = None,
) -> tuple[Subsample, HistogramBooster]:
    """Fit to a class-balanced sample. `weights` has an element for each row of `dataset`."""
    row_limit = max(hp.PILOT_ROWS // dataset.n_classes, 1)
    sample = _draw_subsample(dataset, features, train_indices, row_limit, derive_seed(seed, 0))
    pilot = HistogramBooster(
        sample.x,
        sample.y,
        sample.class_count,
        np.ones(len(sample.y)) if weights is None else weights[sample.row_indices],
        seed,
        depth=hp.PILOT_DEPTH,
        rate=hp.PILOT_LEARNING_RATE,
    )
    pilot.add_trees(tree_count)
    return sample, pilot


def _screen_features(dataset: Dataset, train_indices: Ints) -> Ints:
    """Return up to PILOT_MAX_FEATURES features, by their fraction of between-class variance."""
    cardinalities = dataset.x.cardinalities
    if len(cardinalities) <= hp.PILOT_MAX_FEATURES:
        return np.arange(len(cardinalities))
    row_indices = train_indices[:: len(train_indices) // hp.PILOT_ROWS + 1]
    row_indices = row_indices[np.argsort(dataset.y[row_indices], kind="stable")]
    _, starts, counts = np.unique(dataset.y[row_indices], return_index=True, return_counts=True)
    explained_variance = np.empty(len(cardinalities))
    for batch in make_slices(len(cardinalities), _BATCH_COLUMNS):
        x = np.arcsinh(np.nan_to_num(dataset.x.raw[row_indices, batch]))
        x -= x.mean(axis=0)
        between_class = (np.add.reduceat(x, starts) ** 2 / counts[:, None]).sum(axis=0)
        explained_variance[batch] = between_class / np.maximum((x**2).sum(axis=0), 1e-300)
    # The mean of more than two category codes is meaningless, so those features rank first.
    ranking = np.argsort(-explained_variance - (cardinalities > 2), kind="stable")
    return np.sort(ranking[: hp.PILOT_MAX_FEATURES])


def _draw_subsample(
    dataset: Dataset,
    features: Ints,
    train_indices: Ints,
    class_row_limit: int,
    seed: int,
    hardness: Floats | None = None,
) -> Subsample:
    row_indices, weights = sample_rows(dataset, train_indices, class_row_limit, seed, hardness)
    transformer, x = fit_member_features(
        dataset, features, train_indices, row_indices, derive_seed(seed, 0)
    )
    return Subsample(
        transformer, x, dataset.y[row_indices], dataset.n_classes, weights, row_indices
    )


def _compute_hardness(
    dataset: Dataset, row_indices: Ints, transformer: ColumnTransformer, pilot: HistogramBooster
) -> Floats:
    """Return 1 minus the pilot's probability of each row's actual class."""
    predictor, hardness = pilot.predictor, np.empty(len(row_indices))
    for batch in make_slices(len(row_indices), _BATCH_ROWS):
        rows = row_indices[batch]
        scores = margins_to_proba(
            predictor.predict_margins(transformer.transform(dataset.x.raw[rows]))
        )
        hardness[batch] = 1 - scores[np.arange(len(scores)), dataset.y[rows]]
    return hardness
