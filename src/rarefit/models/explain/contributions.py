"""The numbers behind the reasons: the effect of every cell on its row's score."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rarefit.arrays import Floats
from rarefit.models.explain.occlusion import BLOCK_CELLS, OcclusionSearch
from rarefit.models.pipeline import InferencePipeline
from rarefit.models.row_batch import RowBatch
from rarefit.runtime.parallel import make_slices


def compute_feature_effects(
    pipeline: InferencePipeline, batch: RowBatch, background_values: Floats
) -> Floats:
    """Return how much each cell of `batch.raw` raises its row's score over `background_values`.

    The score is the positive class's or, with more than two classes, the predicted class's.
    """
    scores, predicted = pipeline.predict_batch(batch)
    classes = np.ones_like(predicted) if scores.shape[1] == 2 else predicted
    effects = np.empty(batch.raw.shape)
    for rows in make_slices(len(effects), BLOCK_CELLS // effects.shape[1] + 1):
        search = OcclusionSearch.from_pipeline(
            pipeline, batch.raw[rows], batch.texts, scores[rows], classes[rows], background_values
        )
        effects[rows] = search.compute_all_effects()
    return effects


def sum_by_column(values: Floats, feature_columns: Sequence[str], columns: Sequence[str]) -> Any:
    """Return a data frame of `columns`. Column `i` of `values` is added to `feature_columns[i]`."""
    import pandas as pd

    totals = {name: np.zeros(len(values)) for name in [*columns, *feature_columns]}
    for name, feature_values in zip(feature_columns, values.T, strict=True):
        totals[name] += feature_values
    return pd.DataFrame(totals)
