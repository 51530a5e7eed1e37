"""ADASYN (He, Bai, Garcia and Li 2008).

1. Weight each minority row by the fraction of its k nearest neighbors that are in other classes.
2. Run SMOTE, with each row seeding synthetic rows in proportion to its weight.

Departure: the paper rounds each seed's count separately, which misses the total and can add no
rows at all. Here the counts sum to exactly `count`.
"""

from rarefit.engine.samplers.base import RATIO
from rarefit.engine.samplers.oversampler_base import Oversampler
from rarefit.engine.samplers.plan import SamplingPlan
from rarefit.engine.samplers.smote import (
    K,
    build_smote_pairing,
    compute_majority_fraction,
    reweight_seeds,
)
from rarefit.preprocessing.dataset import Dataset


def sample_adasyn(dataset: Dataset, label: int, count: int, seed: int, *, k: int) -> SamplingPlan:
    """Generate `count` synthetic rows of class `label`."""
    pairs = build_smote_pairing(dataset, label, k)
    hardness = compute_majority_fraction(dataset, pairs.seeds, pairs.partners.shape[1])
    pairs = reweight_seeds(pairs, hardness, "adasyn found no row near another class")
    return pairs.draw_rows(dataset, count, seed)


ADASYN = Oversampler(
    name="adasyn",
    summary="SMOTE that generates more rows from minority rows with more neighbors in other "
    "classes. Falls back to plain SMOTE if the classes are far apart.",
    use_case="When the hardest minority rows matter most and their labels are reliable.",
    citation="He, Bai, Garcia and Li 2008",
    options=(RATIO, K),
    function=sample_adasyn,
)
