import pytest

from rarefit.errors import UsageError
from rarefit.metrics.names import resolve_metric_name


def test_case_and_hyphens_are_normalized():
    assert resolve_metric_name("Macro-F1") == "macro_f1"


def test_misspelled_name_gets_a_suggestion():
    with pytest.raises(UsageError, match='Did you mean "recall"'):
        resolve_metric_name("recal")
