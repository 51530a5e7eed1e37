import numpy as np
import pytest
from synthetic_datasets import make_mixed_dataset

from rarefit.engine.methods.spec import parse_method
from rarefit.engine.predictors.incremental import IncrementalScorer
from rarefit.runtime.parallel import ParallelConfig, use_parallel_config


@pytest.mark.parametrize("method", ["cart", "c45", "rdpvr,subsets=3"])
@pytest.mark.parametrize("class_counts", [(70_000, 500), (300, 100, 50)])
@pytest.mark.parametrize("stride", [None, 2])
def test_accumulate_proba_adds_member_probabilities(method, class_counts, stride):
    dataset = make_mixed_dataset(class_counts)
    member = parse_method(method).fit(dataset.take(np.arange(450)), 0).predictor
    first_column = 1 if len(class_counts) == 2 else 0
    expected = member.predict_proba(dataset.x)[::stride, first_column:]
    row_indices = None if stride is None else np.arange(0, len(dataset), stride)
    totals = np.ones(expected.shape)
    with use_parallel_config(ParallelConfig(2)):
        IncrementalScorer(dataset.x, row_indices).accumulate_proba(member, totals)
    assert np.allclose(totals, 1 + expected)
