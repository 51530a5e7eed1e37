"""`--capacity`: the threshold whose alert rate matches what a team can review."""

import numpy as np

from rarefit.errors import GateError, OptionRef
from rarefit.metrics.curves import ThresholdCurve

CAPACITY_TOLERANCE = 0.25  # relative


def find_capacity_index(
    curve: ThresholdCurve, capacity: float, row_share: float, *, strict: bool
) -> int:
    """Return the index of the threshold whose alert rate is nearest to `capacity`.

    If `strict`, raise GateError when tied scores keep that rate outside CAPACITY_TOLERANCE.
    A difference of `row_share`, the share of the heaviest row, is rounding and always passes.
    """
    rates = (curve.tp + curve.fp) / (curve.positives + curve.negatives)
    errors = np.abs(rates - capacity)
    index = int(errors.argmin())
    if strict and errors[index] > max(CAPACITY_TOLERANCE * capacity, row_share):
        lower, upper = rates[rates < capacity].max(initial=0), rates[rates > capacity].min()
        raise GateError(
            f"no threshold approaches a capacity of {100 * capacity:.3g}%: tied scores make the "
            f"model flag either {100 * lower:.3g}% or {100 * upper:.3g}% of the rows.",
            t"Set {OptionRef('capacity')} to an attainable rate, or use features or a method that "
            t"give more distinct scores.",
            t"For a fixed number of rows per batch, run predict {OptionRef('top')}.",
        )
    return index
