import numpy as np
import pandas as pd
import pytest

from rarefit.model_selection.calendar_periods import assign_calendar_periods


@pytest.mark.parametrize(
    ("span", "frequency", "first_label"),
    [
        ("9h", "h", "2024-02-14 07:00"),
        ("9D", "D", "2024-02-14"),
        ("60D", "W-SUN", "2024-02-12 to 2024-02-18"),
        ("300D", "M", "2024-02"),
        ("900D", "Q", "2024 Q1"),
        ("3000D", "Y", "2024"),
    ],
)
def test_periods_equal_those_of_pandas(span, frequency, first_label):
    start = pd.Timestamp("2024-02-14 07:30")
    times = pd.date_range(start, start + pd.Timedelta(span), periods=541)
    days = ((times - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
    periods, labels = assign_calendar_periods(days, 14)
    assert np.array_equal(periods, pd.factorize(times.to_period(frequency))[0])
    assert labels[0] == first_label and len(labels) == periods.max() + 1
