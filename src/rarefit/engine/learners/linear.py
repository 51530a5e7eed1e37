"""Conversion of a fitted scikit-learn linear classifier to a `LinearPredictor`."""

from typing import Any

import numpy as np

from rarefit.engine.predictors.margin import LinearPredictor

ABSENT_CLASS_BIAS = -1e100  # gives probability 0 to a class that has no training rows


def convert_linear_estimator(estimator: Any, class_count: int) -> LinearPredictor:
    """Copy the coefficients of `estimator`, which may have seen only some of the classes."""
    weights, bias = np.array(estimator.coef_, float), np.array(estimator.intercept_, float)
    if class_count > 2:
        # An estimator that saw two classes has one margin, the second class's. The first's is 0.
        margin_labels = estimator.classes_[-len(bias) :]
        all_weights = np.zeros((class_count, weights.shape[1]))
        all_bias = np.full(class_count, ABSENT_CLASS_BIAS)
        all_bias[estimator.classes_] = 0.0
        all_weights[margin_labels], all_bias[margin_labels] = weights, bias
        weights, bias = all_weights, all_bias
    return LinearPredictor(bias[None], np.ascontiguousarray(weights[None]))
