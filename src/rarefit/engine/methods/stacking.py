"""Stacking (Wolpert 1992): the out-of-fold margins of linear token models become features.

A row's margin comes from models that were trained without its fold. If another fold is held out for
validation, the margins must exclude that fold too, so one model is fitted per pair of excluded
folds. New rows get the mean margin of all models.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from rarefit.arrays import Array, Bools, Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.engine.learners.sparse_logistic import fit_sparse_logistic
from rarefit.engine.methods.base import FitResult
from rarefit.engine.predictors.base import Predictor
from rarefit.engine.predictors.stacked import StackedPredictor, replace_text_with_length
from rarefit.model_selection.splits import assign_unstratified_folds
from rarefit.preprocessing.count_encoder import CountEncoder
from rarefit.preprocessing.dataset import Dataset, FeatureMatrix, SplitStrategy
from rarefit.preprocessing.group_deviations import GroupDeviations
from rarefit.preprocessing.hashing import HashedLinearModel
from rarefit.preprocessing.pairwise import PairwiseFeatures
from rarefit.preprocessing.text import TextHasher
from rarefit.preprocessing.token_corpus import TokenCorpus
from rarefit.runtime.parallel import make_slices, thread_map
from rarefit.runtime.seeds import derive_seed

_INNER_FOLD_COUNT = 5
_TEXT_PRIOR_VARIANCE = 8.0  # of the text models' weights
_TEXT_MODEL_BYTES = 1_400_000  # for all text columns of a binary model
_MAX_SIZE_MULTIPLE = 4  # that budget grows with the output count, up to this factor
_MAX_OUTPUTS = 32
_OUTPUTS_PER_CLASS = 4  # if there are more than _MAX_OUTPUTS classes

# A transformer and its output.
type _ExtraFeatures = tuple[CountEncoder | PairwiseFeatures | GroupDeviations, Floats]


@dataclass(frozen=True, eq=False)
class StackedFeatures:
    """Linear models, and their margins for the rows of one dataset.

    Each entry of `linear_models` is the average of several fold models.
    """

    fold_indices: Ints  # (rows,)
    training_mask: Bools  # (folds, fold models): whether the model was trained on the fold
    linear_models: tuple[HashedLinearModel, ...]
    margins: tuple[Array, ...]  # one (rows, fold models) array per output of each linear model
    output_count: int  # class outputs per linear model; a count feature may follow them
    extra_features: tuple[_ExtraFeatures, ...] = ()

    def add_features(
        self,
        dataset: Dataset,
        count_encoded_columns: list[int],
        pairs: PairwiseFeatures | None,
        group_pairs: Ints,
    ) -> Self:
        """Return a copy with count encodings, `pairs` and group deviations as `extra_features`."""
        extra_features: list[_ExtraFeatures] = []
        is_training_fold = self.training_mask.any(axis=1)
        if count_encoded_columns:
            encoding = CountEncoder.fit_transform(
                dataset.x,
                count_encoded_columns,
                self.fold_indices,
                is_training_fold,
                _has_independent_rows(dataset),
            )
            extra_features.append(encoding)
        if pairs:
            extra_features.append((pairs, pairs.transform(dataset.x.raw)))
        if len(group_pairs):
            train_raw = dataset.x.raw[is_training_fold[self.fold_indices]]
            deviations = GroupDeviations.fit(train_raw, dataset.x.cardinalities, group_pairs)
            extra_features.append((deviations, deviations.transform(dataset.x.raw)))
        return replace(self, extra_features=tuple(extra_features))

    def truncate(self, model_count: int) -> Self:
        """Keep the first `model_count` linear models."""
        models = self.linear_models[:model_count]
        column_count = sum(len(model.weight_scales) for model in models)
        return replace(self, linear_models=models, margins=self.margins[:column_count])

    def get_oof_margins(self, held_out_fold: int | None = None) -> Floats:
        """Average the fold models that exclude both a row's fold and `held_out_fold`.

        The result has shape (columns, rows).
        """
        is_eligible = ~self.training_mask
        if held_out_fold is not None:
            is_eligible &= ~self.training_mask[held_out_fold]
        oof_margins = np.zeros((len(self.margins), len(self.fold_indices)))
        for fold_index, model_mask in enumerate(is_eligible):
            if model_mask.any():
                row_indices = np.flatnonzero(self.fold_indices == fold_index)
                for column, margins in zip(oof_margins, self.margins, strict=True):
                    column[row_indices] = margins[row_indices][:, model_mask].mean(axis=1)
        return oof_margins

    def append_features(self, dataset: Dataset, held_out_fold: int | None = None) -> Dataset:
        """Append the out-of-fold margins and `extra_features`, and replace text by its length."""
        if not (self.linear_models or self.extra_features):
            return dataset
        raw = np.column_stack(
            [
                replace_text_with_length(dataset.x, dataset.text_columns),
                *self.get_oof_margins(held_out_fold),
                *(values for _, values in self.extra_features),
            ]
        )
        added_count = raw.shape[1] - len(dataset.x.cardinalities)
        cardinalities = np.pad(dataset.x.cardinalities, (0, added_count))
        return replace(dataset, x=FeatureMatrix(raw, cardinalities), text_columns=())

    def wrap_predictor(self, predictor: Predictor, dataset: Dataset) -> Predictor:
        """Adapt `predictor`, fitted to the output of `append_features`, to the original columns."""
        if not (self.linear_models or self.extra_features):
            return predictor
        text_columns = np.array(dataset.text_columns, np.int64)
        transformers = tuple(transformer for transformer, _ in self.extra_features)
        encoder = self.append_features(dataset).x.encoder
        return StackedPredictor(text_columns, self.linear_models, transformers, encoder, predictor)


def build_text_corpora(dataset: Dataset) -> list[TokenCorpus]:
    """Hash each text column. Hash buckets are allotted by the square root of its total length."""
    output_count, x = len(_build_output_codes(dataset.n_classes)), dataset.x
    text_lengths = [
        arrow_arrays.get_lengths(x.texts[x.raw[:, column]]).astype(np.int64)
        for column in dataset.text_columns
    ]
    root_sizes = np.sqrt([lengths.sum() + 1 for lengths in text_lengths])
    # A bucket takes one byte per output, plus one.
    total_buckets = _TEXT_MODEL_BYTES * min(output_count, _MAX_SIZE_MULTIPLE) / (output_count + 1)
    bucket_limits = total_buckets * root_sizes / root_sizes.sum()
    hashers = (
        TextHasher.from_text_sizes(column, lengths, int(limit))
        for column, lengths, limit in zip(
            dataset.text_columns, text_lengths, bucket_limits, strict=True
        )
    )
    return [TokenCorpus.from_matrix(hasher, _TEXT_PRIOR_VARIANCE, x) for hasher in hashers]


def fit_stacked_features(
    dataset: Dataset,
    corpora: Sequence[TokenCorpus],
    fold_indices: Ints,
    training_mask: Bools,
    seed: int,
) -> StackedFeatures:
    """Fit a logistic regression per corpus, output and column of `training_mask`."""
    weights = dataset.sample_weight
    weights = weights / weights.mean()
    output_codes = _build_output_codes(dataset.n_classes)

    def fit_output(task: tuple[TokenCorpus, Bools]) -> tuple[Floats, Array]:
        corpus, is_positive_class = task
        problem = corpus.bags, corpus.training_idf, is_positive_class[dataset.y], weights
        settings = fold_indices, training_mask, corpus.prior_variance, seed
        is_text = isinstance(corpus.hasher, TextHasher)  # count ratios do not help crosses
        return fit_sparse_logistic(*problem, *settings, use_count_ratios=is_text)

    results = thread_map(
        fit_output, [(corpus, code) for corpus in corpora for code in output_codes]
    )
    linear_models, margins = [], []
    for corpus, span in zip(corpora, make_slices(len(results), len(output_codes)), strict=True):
        coefficients = [output_coefficients for output_coefficients, _ in results[span]]
        margins += [output_margins for _, output_margins in results[span]]
        if corpus.has_count_feature:
            bucket_values, row_values = corpus.compute_count_feature(
                fold_indices, training_mask.any(axis=1), _has_independent_rows(dataset)
            )
            coefficients.append(bucket_values)
            margins.append(np.broadcast_to(row_values[:, None], margins[-1].shape))
        linear_models.append(corpus.quantize_weights(np.column_stack(coefficients)))
    return StackedFeatures(
        fold_indices, training_mask, tuple(linear_models), tuple(margins), len(output_codes)
    )


def build_leave_two_out_mask(fold_count: int) -> Bools:
    """Return a (folds, models) training mask in which each model excludes one pair of folds."""
    pairs = np.array(list(combinations(range(fold_count), 2)))
    return (np.arange(fold_count)[:, None, None] != pairs).all(axis=2)


def fit_inner_stack(
    dataset: Dataset, corpora: Sequence[TokenCorpus], train_indices: Ints, seed: int
) -> StackedFeatures:
    """Cross-fit on `train_indices`. The other rows form an extra fold that no model trains on."""
    rng = np.random.default_rng(seed)
    inner_folds = assign_unstratified_folds(dataset, train_indices, _INNER_FOLD_COUNT, rng)
    fold_indices = np.full(len(dataset), _INNER_FOLD_COUNT)
    fold_indices[train_indices] = inner_folds[train_indices]
    leave_one_out = ~np.eye(_INNER_FOLD_COUNT, dtype=np.bool_)
    training_mask = np.vstack([leave_one_out, np.zeros(_INNER_FOLD_COUNT, np.bool_)])
    return fit_stacked_features(dataset, corpora, fold_indices, training_mask, seed)


def fit_with_text(
    fit: Callable[[Dataset, int], FitResult], dataset: Dataset, seed: int
) -> FitResult:
    """Call `fit`, which needs numeric features, with stacked margins for the text columns."""
    corpora, stacking_seed = build_text_corpora(dataset), derive_seed(seed, _INNER_FOLD_COUNT)
    stacked = fit_inner_stack(dataset, corpora, np.arange(len(dataset)), stacking_seed)
    result, selection_rates = fit(stacked.append_features(dataset), seed), None
    if result.selection_rates is not None:
        # A text column takes the highest selection rate of the features derived from it.
        width = len(dataset.x.cardinalities)
        selection_rates, margin_rates = np.split(result.selection_rates.copy(), [width])
        margins_per_column = len(margin_rates) // len(dataset.text_columns)
        np.maximum.at(
            selection_rates, np.repeat(dataset.text_columns, margins_per_column), margin_rates
        )
    # Drop `oof_scores`: the held-out labels leak into the training rows' stacked margins.
    return FitResult(
        stacked.wrap_predictor(result.predictor, dataset),
        selection_rates=selection_rates,
        member_count=result.member_count,
    )


def _has_independent_rows(dataset: Dataset) -> bool:
    return dataset.split_strategy is SplitStrategy.STRATIFIED


def _build_output_codes(class_count: int) -> Bools:
    """Return an (outputs, classes) mask of the classes that are positive for each output."""
    if class_count <= _MAX_OUTPUTS:
        return np.eye(class_count, dtype=np.bool_)[int(class_count == 2) :]
    # Too many classes for one-vs-rest, so each is positive for a random subset of the outputs.
    ranks = np.random.default_rng(0).random((_MAX_OUTPUTS, class_count)).argsort(axis=0)
    return ranks < _OUTPUTS_PER_CLASS
