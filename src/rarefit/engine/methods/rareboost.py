"""RareBoost (Joshi, Kumar and Agarwal 2001): separate weights for positive and negative votes.

alpha_positive = ln(tp / fp) / 2, and alpha_negative = ln(tn / fn) / 2.

Departures: the counts are smoothed by half a row, and the weights are clipped at 0. A member that
predicts every row negative is kept, since it shifts weight to the positives for the next member.
"""

import math

from rarefit.engine.methods.boosting import Alphas, BoostingLoop, BoostingMethod, WeightedConfusion


def compute_precision_alphas(confusion: WeightedConfusion) -> Alphas:
    """Weight each vote by half the log odds that it is correct."""
    smoothing = 0.5 / confusion.row_count

    def compute_alpha(correct: float, incorrect: float) -> float:
        return max(0.5 * math.log((correct + smoothing) / (incorrect + smoothing)), 0.0)

    return Alphas(
        compute_alpha(confusion.tn, confusion.fn), compute_alpha(confusion.tp, confusion.fp)
    )


RAREBOOST = BoostingMethod(
    name="rareboost",
    summary="Boosting that weights a member's positive and negative predictions separately, each "
    "by its precision. Reconstructed from published summaries.",
    use_case="When precision and recall both matter, and you want boosting without resampling.",
    citation="Joshi, Kumar and Agarwal 2001",
    function=BoostingLoop(compute_precision_alphas).fit,
)
