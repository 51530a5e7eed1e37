import numpy as np

from rarefit.metrics.baselines import compute_base_rate, describe_expected_counts


def test_confusion_matrix_is_described_in_row_counts():
    matrix = np.array([[4900.0, 50], [20, 30]])
    assert compute_base_rate(matrix) == 0.01
    assert describe_expected_counts(matrix, "yes") == (
        'Of every 10,000 rows, about 100 are "yes". The model flags 160 rows and finds 60 of '
        "them; flagging as many at random would find 2."
    )
