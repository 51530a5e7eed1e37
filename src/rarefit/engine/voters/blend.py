"""Fit a weighted sum of the members' out-of-fold margins (log odds)."""

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.optimization import fit_logistic, margins_to_proba

# L2 penalties, as the precisions of Gaussian priors.
_WEIGHT_PENALTY = 20.0  # pulls the weights toward the prior weights
_SUM_PENALTY = 15.0  # pulls their sum toward 1
_SLOPE_PENALTY = 5.0  # pulls a member's calibration slope toward 1
_BIAS_PENALTY = 0.01
_MIN_SLOPE = 0.3


def count_outputs(class_count: int) -> int:
    """Return the number of margins per row: 1 if binary, else one per class."""
    return 1 if class_count == 2 else class_count


def compute_prior_margins(class_totals: Floats | Ints) -> Floats:
    """Return the margins of the class prior. An empty class counts as a quarter of the smallest."""
    empty_total = class_totals[class_totals > 0].min() / 4
    log_totals = np.log(np.where(class_totals > 0, class_totals, empty_total))
    return np.diff(log_totals) if len(log_totals) == 2 else log_totals - log_totals.max()


def compute_row_losses(margins: Floats, y: Ints, sample_weight: Floats) -> Floats:
    """Return each row's weighted log loss."""
    likelihoods = margins_to_proba(margins)[np.arange(len(y)), y]
    return -sample_weight * np.log(np.maximum(likelihoods, 1e-15))


def compute_log_loss(margins: Floats, y: Ints, sample_weight: Floats) -> float:
    """Return the weighted sum, not the mean, of the rows' log losses."""
    return float(compute_row_losses(margins, y, sample_weight).sum())


def fit_blend(
    margins: Floats, y: Ints, sample_weight: Floats, prior_weights: Floats
) -> tuple[Floats, Floats]:
    """Fit non-negative member weights and a bias to `margins` of shape (members, rows, outputs).

    The weights are regularized toward `prior_weights`, since they would overfit a few dozen
    minority rows. If binary, the prior applies after each member's slope is calibrated, so that an
    underconfident member is not underweighted.
    """
    member_count, _, output_count = margins.shape
    targets = (y[:, None] == np.arange(max(output_count, 2))).astype(float)
    slopes = np.ones(member_count)
    if output_count == 1:
        slopes = np.array([_fit_slope(member, targets, sample_weight) for member in margins])
    penalty = np.eye(member_count + output_count) * _BIAS_PENALTY
    penalty[:member_count, :member_count] = (
        _WEIGHT_PENALTY * np.eye(member_count) + _SUM_PENALTY - _WEIGHT_PENALTY / member_count
    )
    prior = np.append(prior_weights / prior_weights.sum(), np.zeros(output_count))
    calibrated = margins * slopes[:, None, None]
    _, parameters = fit_logistic(calibrated, targets, sample_weight, prior, penalty, min_weight=0.0)
    return parameters[:member_count] * slopes, parameters[member_count:]


def _fit_slope(margins: Floats, targets: Floats, sample_weight: Floats) -> float:
    """Return the slope of one member's Platt scaling."""
    prior, penalty = np.array([1.0, 0.0]), np.diag([_SLOPE_PENALTY, _BIAS_PENALTY])
    _, (slope, _bias) = fit_logistic(
        margins[None], targets, sample_weight, prior, penalty, _MIN_SLOPE
    )
    return float(slope)
