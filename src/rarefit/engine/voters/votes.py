"""Convert class scores to hard votes."""

import numpy as np

from rarefit.arrays import Floats, Ints


def argmax_with_tie_break(scores: Floats, tie_order: Ints) -> Ints:
    """Return each row's highest-scoring class. A tie goes to the first in `tie_order`."""
    return tie_order[scores[..., tie_order].argmax(axis=-1)]


def to_hard_votes(scores: Floats, tie_order: Ints) -> Floats:
    """One-hot encode each row's highest-scoring class."""
    winners = argmax_with_tie_break(scores, tie_order)
    return (winners[..., None] == np.arange(len(tie_order))).astype(float)
