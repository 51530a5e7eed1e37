import subprocess
import sys

import numpy as np
import pytest
from imblearn import under_sampling

from rarefit.errors import DataError
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.seeds import derive_seed

SEED = derive_seed(0, 0)
REFERENCES = {
    "one-sided-selection": under_sampling.OneSidedSelection(random_state=SEED),
    "neighbourhood-cleaning,k=5": under_sampling.NeighbourhoodCleaningRule(n_neighbors=5),
    "repeated-enn": under_sampling.RepeatedEditedNearestNeighbours(),
    "all-knn,k=4,agree=most": under_sampling.AllKNN(n_neighbors=4, kind_sel="mode"),
    "instance-hardness,ratio=0.2": under_sampling.InstanceHardnessThreshold(
        sampling_strategy=0.2, random_state=SEED
    ),
}


@pytest.mark.parametrize("method", REFERENCES)
def test_kept_rows_equal_imblearn_on_standardized_features(build_plan, dataset, method):
    unscaled = Dataset.from_arrays(dataset.x.raw * [1, 1000, 1], dataset.y)
    reference = REFERENCES[method]
    reference.fit_resample(unscaled.x.scaled, unscaled.y)
    kept_indices = build_plan(method, unscaled).kept_indices
    assert kept_indices.tolist() == sorted(set(reference.sample_indices_))
    assert len(kept_indices) < 400


@pytest.mark.parametrize("name", ["one-sided-selection", "neighbourhood-cleaning"])
def test_original_minority_is_kept_after_smote(build_plan, dataset, name):
    # With balanced classes, imbalanced-learn would take this first label as the minority.
    assert dataset.y[0] == 0
    negatives, positives = (
        build_plan(f"smote+{name}", dataset).apply_to_dataset(dataset).class_counts
    )
    assert 44 < negatives < positives == 356


def test_editing_cleans_both_classes_after_smote(build_plan, dataset):
    assert (build_plan("smote+all-knn", dataset).apply_to_dataset(dataset).class_counts < 356).all()


def test_too_few_rows_raise_data_error(build_plan):
    with pytest.raises(DataError, match="failed on 4 rows"):
        build_plan("repeated-enn,k=9", Dataset.from_arrays(np.arange(4.0)[:, None], [0, 0, 0, 1]))


def test_importing_the_adapter_does_not_import_scikit_learn():
    script = (
        "import sys, rarefit.engine.samplers.imblearn_adapter; sys.exit('sklearn' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
