"""The default method: a cross-fitted blend of trees, MLPs, additive models and linear models.

1. If the rows are dated, weight them by recency and mask the features that will not last.
2. Split the rows into folds, and fit linear models of text and feature crosses on them.
3. For each fold, fit a fold ensemble to the other folds. No feature, sample or member that scores
   a row depends on that row or its group.
4. Use the out-of-fold margins to choose the number of boosted trees and the blend weights.
5. Repeat with new folds while the out-of-fold log loss falls.
6. Distill the blend into a student, if that ranks the rows equally well.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rarefit.arrays import Floats
from rarefit.engine.components import Hyperparameter, Workload
from rarefit.engine.learners.base import Learner
from rarefit.engine.methods.auto import hyperparameters as hp
from rarefit.engine.methods.auto.blending import BlendWeights, OutOfFoldMargins
from rarefit.engine.methods.auto.compression import DISTIL_OPTION, BlendFit, compress_blend
from rarefit.engine.methods.auto.drift import DriftAdaptation, select_drift_adaptation
from rarefit.engine.methods.auto.fold_ensemble import (
    UntrimmedEnsemble,
    fit_fold_ensemble,
    get_effort_factor,
    get_prior_weights,
)
from rarefit.engine.methods.auto.linear import (
    StackingSpec,
    get_oof_linear_margins,
    select_stacking_features,
)
from rarefit.engine.methods.auto.subsample import get_class_row_limit, get_max_rounds, sample_rows
from rarefit.engine.methods.base import FitResult, Method
from rarefit.engine.methods.stacking import StackedFeatures
from rarefit.engine.optimization import margins_to_proba
from rarefit.engine.predictors.blend import FoldEnsemble
from rarefit.engine.voters.blend import compute_log_loss, count_outputs
from rarefit.errors import DataError, OptionRef
from rarefit.model_selection.splits import FoldTask, make_cv_splits, map_splits
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.jit import precompile_in_background
from rarefit.runtime.parallel import make_slices, thread_map
from rarefit.runtime.seeds import derive_seed

_BATCH_ROWS = 8192  # bounds the memory used in prediction


@dataclass(frozen=True, eq=False)
class RoundResult:
    """The models and out-of-fold margins of one k-fold split."""

    fold_ensembles: list[FoldEnsemble]
    stacking_spec: StackingSpec
    stacked: StackedFeatures
    margins: Floats  # (members, rows, outputs): the fold ensembles' members, then the linear ones
    stage_count: int  # of boosted trees

    def get_prior_weights(self, dataset: Dataset) -> Floats:
        """Return each member's prior blend weight, which is 0 for the linear members."""
        weights = get_prior_weights(dataset)
        return np.pad(weights, (0, len(self.margins) - len(weights)))


@precompile_in_background("rarefit.engine.methods.auto.jit_warmup")
def fit_auto(
    dataset: Dataset, learner: Learner, seed: int, *, rounds: int | str, distil: str
) -> FitResult:
    """Run the steps in the module docstring. `learner` is unused."""
    if dataset.weights is not None:
        dataset = replace(dataset, weights=dataset.normalized_weights)
    adaptation = select_drift_adaptation(dataset, seed)
    dataset = adaptation.transform(dataset, np.arange(len(dataset)))
    row_limit = max(hp.BLEND_MIN_CLASS_ROWS, hp.BLEND_MAX_MARGINS // dataset.n_classes**2)
    row_limit = min(get_class_row_limit(dataset), row_limit)
    blend_indices, sample_weight = sample_rows(dataset, np.arange(len(dataset)), row_limit, seed)
    y = dataset.y[blend_indices]

    max_rounds = rounds if isinstance(rounds, int) else get_max_rounds(dataset)
    first_round = fit_round(dataset, None, derive_seed(seed, 0))
    spec, stacked = first_round.stacking_spec, first_round.stacked
    fold_ensembles, margins = list(first_round.fold_ensembles), first_round.margins
    prior_weights = first_round.get_prior_weights(dataset)
    ensemble_size, previous_loss = len(fold_ensembles[0].members), np.inf
    for round_index in range(max_rounds):
        if round_index:
            result = fit_round(dataset, spec, derive_seed(seed, round_index))
            fold_ensembles += result.fold_ensembles
            margins = margins + (result.margins - margins) / (round_index + 1)  # running mean
        oof = OutOfFoldMargins(
            margins[:, blend_indices], y, sample_weight, prior_weights, ensemble_size
        )
        blend = oof.fit_weights()
        loss = compute_log_loss(blend.combine_margins(oof.margins), y, sample_weight)
        if rounds == "auto" and loss > previous_loss * (1 - hp.MIN_ROUND_GAIN):
            break
        previous_loss = loss

    batches = make_slices(len(dataset), _BATCH_ROWS)
    oof_margins = np.concatenate([blend.combine_margins(margins[:, batch]) for batch in batches])
    teacher = blend.build_predictor(fold_ensembles, stacked, dataset)
    tree_count = first_round.stage_count * hp.BOOSTING_TREES_PER_STAGE
    blend_fit = BlendFit(teacher, dataset, stacked, oof, blend, oof_margins, tree_count)
    predictor = compress_blend(blend_fit, distil, derive_seed(seed, max_rounds))
    # A linear member is one model; any other member has a model in every fold ensemble.
    member_count = sum(
        len(fold_ensembles) if index < ensemble_size else 1 for index in blend.active_indices
    )
    return FitResult(
        stacked.wrap_predictor(predictor, dataset),
        oof_scores=margins_to_proba(oof_margins),
        surrogate=partial(
            _predict_with_surrogate, first_round.stage_count, adaptation, spec, blend
        ),
        member_count=member_count,
        oof_fold_indices=stacked.fold_indices,
        member_weights=blend.get_named_weights(ensemble_size),
    )


def fit_round(dataset: Dataset, spec: StackingSpec | None, seed: int) -> RoundResult:
    """Fit one ensemble per fold. If `spec` is None, also select the stacked features."""
    splits = make_cv_splits(dataset, hp.FOLD_COUNT, seed)
    has_weight = dataset.sample_weight > 0
    if not all((split.train & has_weight).any() for split in splits):
        raise DataError(
            "auto uses cross-validation, and there are too few rows or groups to split.",
            t"Check {OptionRef('group')}.",
            t"Choose another {OptionRef('method')}.",
        )
    fold_indices = np.argmax([split.test for split in splits], axis=0)
    if spec:
        stacked = spec.fit_cross_validated(dataset, fold_indices, seed)
    else:
        spec, stacked = select_stacking_features(dataset, fold_indices, seed)
    untrimmed = map_splits(partial(_fit_fold, stacked), dataset, splits, [seed])
    stage_count = _choose_stage_count([ensemble.validation_losses for ensemble in untrimmed])
    fold_ensembles = [ensemble.build_ensemble(stage_count) for ensemble in untrimmed]

    ensemble_size = len(fold_ensembles[0].members)
    margins = np.empty((ensemble_size, len(dataset), count_outputs(dataset.n_classes)))
    raw = stacked.append_features(dataset).x.raw

    def predict_fold(fold_index: int) -> None:
        test_indices = np.flatnonzero(splits[fold_index].test)
        for batch in make_slices(len(test_indices), _BATCH_ROWS):
            row_indices = test_indices[batch]
            margins[:, row_indices] = fold_ensembles[fold_index].predict_margins(raw[row_indices])

    thread_map(predict_fold, range(len(splits)))
    margins = np.vstack([margins, get_oof_linear_margins(stacked, dataset.n_classes)])
    return RoundResult(fold_ensembles, spec, stacked, margins, stage_count)


def _fit_fold(stacked: StackedFeatures, dataset: Dataset, task: FoldTask) -> UntrimmedEnsemble:
    _, validation_indices, _ = task
    held_out_fold = stacked.fold_indices[validation_indices[0]]
    augmented = stacked.append_features(dataset, held_out_fold)
    return fit_fold_ensemble(augmented, task, get_effort_factor(dataset))


def _choose_stage_count(fold_losses: list[list[float]]) -> int:
    """Minimize the summed validation loss. A fold that stopped early repeats its last loss."""
    length = max(map(len, fold_losses))
    total_losses = sum(np.pad(losses, (0, length - len(losses)), "edge") for losses in fold_losses)
    return int(np.argmin(total_losses)) + 1 + hp.BOOSTING_EXTRA_STAGES


def _predict_with_surrogate(
    stage_count: int,
    adaptation: DriftAdaptation,
    spec: StackingSpec,
    blend: BlendWeights,
    dataset: Dataset,
    task: FoldTask,
) -> Floats:
    """Score the test rows of `task` with one new fold ensemble and the model's blend weights."""
    train_indices, test_indices, seed = task
    dataset = dataset.take_unfitted(np.append(train_indices, test_indices))
    train_indices, test_indices = np.split(np.arange(len(dataset)), [len(train_indices)])
    dataset = adaptation.transform(dataset, train_indices)
    stacked = spec.fit_on_rows(dataset, train_indices, seed)
    augmented = stacked.append_features(dataset)
    task = train_indices, test_indices, seed
    untrimmed = fit_fold_ensemble(augmented, task, get_effort_factor(dataset))
    predictor = blend.build_predictor([untrimmed.build_ensemble(stage_count)], stacked, dataset)
    return predictor.predict_proba(augmented.x.take(test_indices))


def _estimate_seconds(workload: Workload, **_: object) -> float:
    sampled_rows = min(workload.row_count, 20_000 + 5 * workload.minority_count)
    seconds_per_row = 6e-5 + 3e-6 * workload.column_count
    return 0.3 + sampled_rows * seconds_per_row


AUTO = Method(
    name="auto",
    summary="Blends boosted trees, oblique trees, small neural networks, additive models and "
    "linear models of text and feature crosses, with weights fitted to out-of-fold predictions.",
    use_case="Unless you need a particular published method.",
    citation="rarefit",
    options=(
        Hyperparameter(
            "rounds",
            "auto",
            "Repetitions of cross-validation; auto stops when the log loss converges.",
            1,
            100,
        ),
        DISTIL_OPTION,
    ),
    function=fit_auto,
    learner=None,
    cost_model=_estimate_seconds,
    is_tuned=True,
    samples_majority=True,
    reads_text=True,
)
