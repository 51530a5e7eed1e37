"""`auto`'s linear models of text and of feature crosses.

Their out-of-fold margins are both stacked features for the other members and members of the blend.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.methods.auto import hyperparameters as hp
from rarefit.engine.methods.auto.cross_selection import select_count_encoded_columns, select_crosses
from rarefit.engine.methods.auto.fold_ensemble import predict_boosted_margins
from rarefit.engine.methods.auto.pair_selection import select_column_pairs
from rarefit.engine.methods.auto.subsample import get_class_row_limit, sample_rows
from rarefit.engine.methods.stacking import (
    StackedFeatures,
    build_leave_two_out_mask,
    build_text_corpora,
    fit_inner_stack,
    fit_stacked_features,
)
from rarefit.engine.optimization import blend_margins
from rarefit.engine.predictors.blend import LinearMembers
from rarefit.engine.voters.blend import compute_log_loss, count_outputs, fit_blend
from rarefit.preprocessing.dataset import Dataset, FeatureMatrix
from rarefit.preprocessing.pairwise import PairwiseFeatures
from rarefit.preprocessing.token_corpus import TokenCorpus


@dataclass(frozen=True, eq=False)
class StackingSpec:
    """The selected stacked features, in a form that can be refitted to other rows."""

    corpus_factories: list[Callable[[FeatureMatrix], TokenCorpus]]  # one per linear model
    count_encoded_columns: list[int]
    pairwise_features: PairwiseFeatures | None
    group_pairs: Ints  # (outputs, 2): the columns of each group deviation

    def fit_cross_validated(
        self, dataset: Dataset, fold_indices: Ints, seed: int
    ) -> StackedFeatures:
        """Fit the features so that any one fold can be held out."""
        corpora = [build_corpus(dataset.x) for build_corpus in self.corpus_factories]
        stacked = _fit_leave_two_out(dataset, corpora, fold_indices, seed)
        return self.add_features(stacked, dataset)

    def fit_on_rows(self, dataset: Dataset, train_indices: Ints, seed: int) -> StackedFeatures:
        """Fit the features to `train_indices` only."""
        corpora = [build_corpus(dataset.x) for build_corpus in self.corpus_factories]
        stacked = fit_inner_stack(dataset, corpora, train_indices, seed)
        return self.add_features(stacked, dataset)

    def add_features(self, stacked: StackedFeatures, dataset: Dataset) -> StackedFeatures:
        """Add the features that are not linear models to `stacked`."""
        return stacked.add_features(
            dataset, self.count_encoded_columns, self.pairwise_features, self.group_pairs
        )


def select_stacking_features(
    dataset: Dataset, fold_indices: Ints, seed: int
) -> tuple[StackingSpec, StackedFeatures]:
    """Select every text column, and the crosses and pairwise features that reduce the loss.

    Also return what `StackingSpec.fit_cross_validated` would give for the selection.
    """
    can_cross = (
        dataset.n_classes <= hp.CROSS_MAX_CLASSES
        and len(dataset.x.cardinalities) <= hp.CROSS_MAX_TABLE_WIDTH
        and len(dataset) in hp.CROSS_ROW_RANGE
    )
    hashers = select_crosses(dataset, fold_indices) if can_cross else []
    corpora = build_text_corpora(dataset)
    corpora += [
        TokenCorpus.from_matrix(hasher, hp.CROSS_PRIOR_VARIANCE, dataset.x, has_count_feature=True)
        for hasher in hashers
    ]
    stacked, count_encoded_columns = _fit_leave_two_out(dataset, corpora, fold_indices, seed), []
    if are_crosses_useful(dataset, stacked, seed):
        count_encoded_columns = select_count_encoded_columns(dataset)
    else:
        text_count = len(dataset.text_columns)
        corpora, stacked = corpora[:text_count], stacked.truncate(text_count)
    factories = [corpus.get_factory() for corpus in corpora]
    spec = StackingSpec(factories, count_encoded_columns, *select_column_pairs(dataset, seed))
    return spec, spec.add_features(stacked, dataset)


def are_crosses_useful(dataset: Dataset, stacked: StackedFeatures, seed: int) -> bool:
    """Check that blending the cross models with boosted trees cuts log loss on the last fold."""
    text_count = len(dataset.text_columns)
    if len(stacked.linear_models) == text_count:
        return False
    last_fold = int(stacked.fold_indices.max())
    is_validation, has_weight = stacked.fold_indices == last_fold, dataset.sample_weight > 0
    train_indices = np.flatnonzero(~is_validation & has_weight)
    validation_indices, weights = sample_rows(
        dataset, np.flatnonzero(is_validation & has_weight), get_class_row_limit(dataset), seed
    )
    y = dataset.y[validation_indices]
    if len(np.unique(y)) < 2:
        return False
    without_crosses = stacked.truncate(text_count).append_features(dataset, last_fold)
    task = train_indices, validation_indices, seed
    tree_margins = predict_boosted_margins(without_crosses, task)[None]
    cross_columns = _get_member_columns(stacked, dataset.n_classes)[text_count:]
    cross_margins = stacked.get_oof_margins()[:, validation_indices][cross_columns]

    def compute_blend_loss(margins: Floats) -> float:
        blend_weights, bias = fit_blend(margins, y, weights, np.eye(len(margins))[0])
        return compute_log_loss(blend_margins(margins, blend_weights, bias), y, weights)

    baseline_loss = compute_blend_loss(tree_margins)
    loss = compute_blend_loss(np.vstack([tree_margins, cross_margins.transpose(0, 2, 1)]))
    return loss < baseline_loss * (1 - hp.CROSS_MIN_RELATIVE_GAIN) - hp.CROSS_MIN_GAIN


def get_oof_linear_margins(stacked: StackedFeatures, class_count: int) -> Floats:
    """Return the linear members' out-of-fold margins, with shape (members, rows, outputs)."""
    return stacked.get_oof_margins()[_get_member_columns(stacked, class_count)].transpose(0, 2, 1)


def build_linear_members(
    stacked: StackedFeatures, dataset: Dataset, weights: Floats
) -> LinearMembers | None:
    """Build the members with positive blend `weights`. They read the appended margin columns."""
    columns = len(dataset.x.cardinalities) + _get_member_columns(stacked, dataset.n_classes)
    return LinearMembers(columns[weights > 0], weights[weights > 0]) if weights.any() else None


def _get_member_columns(stacked: StackedFeatures, class_count: int) -> Ints:
    """Return the (models, outputs) indices of the stacked margins that are blend members.

    There are none if the classes share outputs, since a member needs a margin per class.
    """
    output_count = count_outputs(class_count)
    starts = np.cumsum([0, *(len(model.weight_scales) for model in stacked.linear_models)])[:-1]
    columns = starts[:, None] + np.arange(output_count)
    return columns if stacked.output_count == output_count else columns[:0]


def _fit_leave_two_out(
    dataset: Dataset, corpora: list[TokenCorpus], fold_indices: Ints, seed: int
) -> StackedFeatures:
    training_mask = build_leave_two_out_mask(int(fold_indices.max()) + 1)
    return fit_stacked_features(dataset, corpora, fold_indices, training_mask, seed)
