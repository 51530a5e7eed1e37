"""Estimate the average precision and ROC AUC that a student loses against its teacher.

The loss is a regret: a reference model's probabilities are taken as true, and the rows are ranked
by the student's. Actual labels cannot be used, since the student inherits the teacher's fit to
them. The estimate is the larger regret on two sets of rows that the student was not trained on:

- Synthetic rows, with the teacher as the reference.
- Real rows. The teacher has partly memorized their labels, which is of no use on new rows, and the
  student inherits a fraction of that. So the reference is the fold ensemble that never saw the row,
  moved toward the teacher by that fraction. The regret due to that ensemble's variance is deducted.

A regret or a loss is a pair (average precision, ROC AUC), macro-averaged if there are many classes.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.methods.auto import student_hyperparameters as hp
from rarefit.engine.methods.auto.transfer_set import DistillationRows
from rarefit.engine.optimization import margins_to_proba
from rarefit.engine.predictors.blend import BlendPredictor, FoldEnsemble
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.parallel import thread_map

# The teacher's own variance counts as regret, although a student gains by smoothing it. Each of
# the two effects is a quarter of the regret between two halves of the teacher.
_NOISE_FACTOR = 0.5


@dataclass(frozen=True, eq=False)
class StudentValidator:
    """Validation rows, synthetic ones first, with the margins to compare a student's with."""

    raw: Floats
    teacher_margins: Floats  # (rows, outputs)
    oof_margins: Floats  # (real rows, outputs)
    real_weights: Floats  # (real rows,)
    fold_regret: Floats  # of the other fold ensembles' mean, with one ensemble as the reference
    noise: Floats  # the part of a student's regret that is due to the teacher's variance
    chance_scale: float  # converts a standard deviation on the real rows to a margin on a test set

    @classmethod
    def from_rows(
        cls,
        teacher: BlendPredictor,
        dataset: Dataset,
        fold_indices: Ints,
        rows: DistillationRows,
        config: hp.StudentConfig,
    ) -> Self:
        """`fold_indices` gives, for each row of `dataset`, a fold ensemble that never saw it."""
        raw = np.vstack([rows.synthetic_validation_rows, rows.held_out_rows])
        x, synthetic_count = dataset.x.with_values(raw), len(rows.synthetic_validation_rows)

        def predict_fold(ensemble: FoldEnsemble) -> Floats:
            return replace(teacher, fold_ensembles=(ensemble,)).predict_margins(x)

        margins = np.stack(thread_map(predict_fold, teacher.fold_ensembles))
        synthetic, real = np.split(margins, [synthetic_count], axis=1)
        row_indices = np.arange(synthetic_count)
        single_fold = synthetic[row_indices % len(margins), row_indices]
        other_folds = (synthetic.sum(axis=0) - single_fold) / (len(margins) - 1)
        half_regret = compute_regret(synthetic[0::2].mean(axis=0), synthetic[1::2].mean(axis=0))
        test_row_count = hp.TEST_SET_FRACTION * len(dataset)
        return cls(
            raw,
            margins.mean(axis=0),
            oof_margins=real[fold_indices[rows.held_out_indices], np.arange(real.shape[1])],
            real_weights=dataset.sample_weight[rows.held_out_indices],
            fold_regret=compute_regret(single_fold, other_folds),
            noise=np.minimum(_NOISE_FACTOR * half_regret, config.max_noise),
            chance_scale=config.chance_deviations * np.sqrt(real.shape[1] / test_row_count),
        )

    def split_margins(self, margins: Floats) -> list[Floats]:
        """Split margins for `raw` into those of the synthetic rows and of the real rows."""
        return np.split(margins, [len(margins) - len(self.oof_margins)])

    def is_accurate(self, margins: Floats) -> bool:
        """Check that a student with these `margins` for `raw` needs no cascade."""
        is_close = (self.estimate_loss(margins) <= hp.DISTILL_TOLERANCE).all()
        return bool(is_close and self.estimate_test_set_loss(margins) <= hp.TEST_SET_TOLERANCE)

    def find_cascade_threshold(self, margins: Floats, min_fraction: float = 0) -> float | None:
        """Return the student's margin above which the teacher should rescore a row.

        It is that of the smallest cascade within TEST_SET_TOLERANCE, or else of the largest. No
        cascade is below `min_fraction` of the rows. Return None if every expected loss is too high.
        """
        is_close = (self.estimate_loss(margins) <= hp.DISTILL_TOLERANCE).all()
        quantiles, selected = 1 - np.maximum(hp.CASCADE_FRACTIONS, min_fraction), None
        for threshold in np.quantile(self.split_margins(margins)[1], quantiles).tolist():
            if is_close or (self.estimate_loss(margins, threshold) <= hp.CASCADE_TOLERANCE).all():
                selected = threshold
                if self.estimate_test_set_loss(margins, threshold) <= hp.TEST_SET_TOLERANCE:
                    break
        return selected

    def estimate_test_set_loss(self, margins: Floats, cascade_threshold: float = np.inf) -> float:
        """Return the expected loss of average precision, plus a margin for chance on a test set.

        With few positives, average precision depends on the order of a few rows at the top. A
        student that is as good as its teacher on average can then lose 0.01 on one test set.
        """
        cascade_margins = np.where(margins > cascade_threshold, self.teacher_margins, margins)
        deviation = compute_loss_deviation(
            self.split_margins(self.teacher_margins)[1], self.split_margins(cascade_margins)[1]
        )
        expected_loss = max(self.estimate_loss(margins, cascade_threshold)[0], 0)
        return float(expected_loss + self.chance_scale * deviation)

    def estimate_loss(self, margins: Floats, cascade_threshold: float = np.inf) -> Floats:
        """Estimate the loss of a student with these `margins` for `raw`.

        The teacher rescores the rows whose margin exceeds `cascade_threshold`.
        """
        synthetic_regret, real_regret = self._compute_teacher_regrets(margins, np.inf)
        oof_regret = self._compute_oof_regret(self.split_margins(margins)[1])
        real_fraction = np.clip(oof_regret / (real_regret + 1e-12), 0, 1)
        regret = np.maximum(synthetic_regret, real_fraction * real_regret)
        loss = regret - self.noise
        if cascade_threshold < np.inf:
            # A cascade removes the same fraction of the loss as of the regret.
            synthetic_regret, real_regret = self._compute_teacher_regrets(
                margins, cascade_threshold
            )
            loss *= np.maximum(synthetic_regret, real_fraction * real_regret) / (regret + 1e-12)
        return loss

    def _compute_oof_regret(self, real_margins: Floats) -> Floats:
        """Return the regret on the real rows, without the teacher's memorization of them."""
        teacher_shifts = self.split_margins(self.teacher_margins)[1] - self.oof_margins
        probabilities = get_output_probabilities(self.oof_margins)
        weighted_shifts = probabilities * (1 - probabilities) * teacher_shifts
        # The slope of the student's shifts from `oof_margins` on the teacher's, by least squares.
        covariance = (weighted_shifts * (real_margins - self.oof_margins)).sum()
        slope = np.clip(covariance / ((weighted_shifts * teacher_shifts).sum() + 1e-12), 0, 1)
        reference_margins = self.oof_margins + slope * teacher_shifts
        regret = compute_regret(reference_margins, real_margins, self.real_weights)
        return regret - (1 - slope) ** 2 * self.fold_regret

    def _compute_teacher_regrets(
        self, margins: Floats, cascade_threshold: float
    ) -> tuple[Floats, Floats]:
        """Return the regrets against the teacher on the synthetic and on the real rows."""
        margins = np.where(margins > cascade_threshold, self.teacher_margins, margins)
        synthetic_margins, real_margins = self.split_margins(margins)
        synthetic_reference, real_reference = self.split_margins(self.teacher_margins)
        return (
            compute_regret(synthetic_reference, synthetic_margins),
            compute_regret(real_reference, real_margins, self.real_weights),
        )


def compute_regret(
    reference_margins: Floats, margins: Floats, sample_weight: Floats | None = None
) -> Floats:
    """Return the metrics lost by ranking with `margins`, if `reference_margins` are true."""
    weights = np.ones(len(margins)) if sample_weight is None else sample_weight
    reference, scores = map(get_output_probabilities, (reference_margins, margins))
    regrets = [
        np.subtract(
            compute_expected_metrics(probabilities, weights, probabilities),
            compute_expected_metrics(probabilities, weights, output_scores),
        )
        for probabilities, output_scores in zip(reference.T, scores.T, strict=True)
    ]
    return np.mean(regrets, axis=0)


def compute_loss_deviation(reference_margins: Floats, margins: Floats) -> float:
    """Return the standard deviation of the average precision lost by ranking with `margins`.

    The labels are drawn from `reference_margins`, and the loss is linearized in them (the delta
    method). It reads only the first output.
    """
    probabilities = get_output_probabilities(reference_margins)[:, 0]

    def compute_gradient(scores: Floats) -> Floats:
        order, ranks = np.argsort(-scores[:, 0], kind="stable"), np.arange(1, len(scores) + 1)
        positives = probabilities[order]
        precision = (positives.cumsum() - positives + 1) / ranks  # if this row is positive
        later_gains = (positives / ranks)[::-1].cumsum()[::-1] - positives / ranks
        gradient = np.empty(len(order))
        gradient[order] = precision + later_gains - positives @ precision / positives.sum()
        return gradient / positives.sum()

    differences = compute_gradient(reference_margins) - compute_gradient(margins)
    return float(np.sqrt(probabilities * (1 - probabilities) @ differences**2))


def get_output_probabilities(margins: Floats) -> Floats:
    """Return a probability for each margin; with two classes, that of the positive one."""
    return margins_to_proba(margins)[:, -margins.shape[1] :]


def compute_expected_metrics(
    probabilities: Floats, sample_weight: Floats, scores: Floats
) -> tuple[float, float]:
    """Return the average precision and ROC AUC of `scores`; `probabilities` are soft labels."""
    order = np.argsort(-scores, kind="stable")
    positives, weights = (sample_weight * probabilities)[order], sample_weight[order]
    negatives = weights - positives
    true_positives = positives.cumsum() - positives / 2  # each row counts half at its own rank
    precision = true_positives / (weights.cumsum() - weights / 2)
    average_precision = (positives * precision).sum() / positives.sum()
    roc_auc = (negatives * true_positives).sum() / (positives.sum() * negatives.sum())
    return average_precision, roc_auc
