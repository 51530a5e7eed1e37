"""The random baseline of a confusion matrix, and a description of the matrix in row counts."""

import numpy as np

from rarefit.arrays import Floats
from rarefit.messages import quote_value
from rarefit.metrics.classification import select_evaluated_classes

# The described batch is the smallest power of ten that meets both limits.
_MIN_BATCH_EXPONENT = 3
_MIN_BATCH_POSITIVES = 20


def compute_base_rate(matrix: Floats) -> float:
    """Return the precision, and average precision, of random predictions.

    `matrix` is a confusion matrix, indexed [actual, predicted].
    """
    return float(matrix.sum(axis=1)[select_evaluated_classes(matrix)].mean() / matrix.sum())


def describe_expected_counts(matrix: Floats, positive_label: str) -> str:
    """Describe a binary confusion matrix, scaled to a round number of rows."""
    base_rate = compute_base_rate(matrix)
    exponent = int(np.ceil(np.log10(_MIN_BATCH_POSITIVES / base_rate)))
    batch_size = 10 ** max(_MIN_BATCH_EXPONENT, exponent)
    (_, fp), (fn, tp) = matrix * batch_size / matrix.sum()
    return (
        f"Of every {batch_size:,} rows, about {tp + fn:,.0f} are {quote_value(positive_label)}. "
        f"The model flags {tp + fp:,.0f} rows and finds {tp:,.0f} of them; flagging as many at "
        f"random would find {(tp + fp) * base_rate:,.0f}."
    )
