from itertools import permutations

import numpy as np

from rarefit.engine.predictors.base import ConstantPredictor, HardVoter, merge_predictors
from rarefit.engine.predictors.margin import LinearPredictor


def test_member_order_depends_on_neither_input_order_nor_class_names():
    class AlphabeticallyFirst(LinearPredictor):
        pass

    constant = ConstantPredictor(np.array([1.0, 0.0]))
    linear = AlphabeticallyFirst(np.zeros((1, 1)), np.ones((1, 1, 2)))
    for members in permutations([constant, HardVoter(constant, np.array([1, 0])), linear]):
        member_types = [type(member) for member in merge_predictors(members).members]
        assert member_types == [ConstantPredictor, HardVoter, AlphabeticallyFirst]
