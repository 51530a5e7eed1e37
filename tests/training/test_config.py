import numpy as np
import pytest
from synthetic_datasets import make_blobs

from rarefit.engine.methods.spec import parse_method
from rarefit.training.config import TrainingConfig, resolve_config
from rarefit.training.threshold_config import ThresholdConfig


@pytest.mark.parametrize(
    ("method", "options", "input_counts", "expected_options"),
    [
        ("nb", {}, None, {}),
        ("auto", {}, None, {"optimize": "f1", "calibrate": True}),
        ("auto", {"min_recall": 0.8}, None, {"min_recall": 0.8, "calibrate": True}),
        ("nb", {"cost": "amount:5"}, None, {"cost": "amount:5", "calibrate": True}),
        ("smote,ratio=0.1", {}, [4937, 40], {"prior_ratio": 12.3, "calibrate": True}),
        ("smote", {}, [4937, 40], {}),
    ],
)
def test_resolved_threshold_config(method, options, input_counts, expected_options):
    config = TrainingConfig(parse_method(method), threshold_config=ThresholdConfig(**options))
    resolved = resolve_config(
        config, make_blobs((200, 40)), input_counts and np.array(input_counts)
    )
    assert resolved.threshold_config == ThresholdConfig(**expected_options)


def test_stored_prior_ratio_is_read_back_as_the_same_costs():
    config = ThresholdConfig(prior_ratio=12.3)
    stored = ThresholdConfig.from_objective(config.objective)
    assert stored.fixed_costs == config.fixed_costs == (12.3, 1)
