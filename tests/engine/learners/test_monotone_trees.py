from itertools import product

import numpy as np

from rarefit.engine.learners.monotone_trees import enforce_leaf_order


def test_leaf_values_obey_every_combination_of_constraints():
    rng, leaves = np.random.default_rng(0), np.arange(8)
    for signs in product((-1, 0, 1), repeat=3):
        values = enforce_leaf_order(rng.normal(size=8), rng.random(8), list(signs))
        for level, sign in enumerate(signs):
            differences = values[leaves | 1 << level] - values[leaves & ~(1 << level)]
            assert (sign * differences >= 0).all()
