"""Synthetic tables on which shuffled cross-validation overestimates performance on new rows.

Each scenario takes a random generator and returns a training frame and a test frame. The target
column is `bad`.
"""

import numpy as np
import pandas as pd

START_DATE = pd.Timestamp("2024-03-04")


def make_iid_rows(rng, row_count, positive_rate=0.07, logit_offset=0.0):
    """Return independent rows. `logit_offset`, a scalar or an array, is added to their log odds."""
    size, speed, heat = rng.normal(size=(3, row_count))
    log_odds = np.log(positive_rate) - 0.6 + size - 0.7 * speed * (heat < 0) + logit_offset
    frame = pd.DataFrame({"size": size, "speed": speed, "heat": heat}).round(3)
    return frame.assign(bad=(rng.logistic(size=row_count) < log_odds).astype(int))


def _split_frame(frame, test_mask):
    return frame[~test_mask], frame[test_mask]


def make_depot_outages(rng, row_count=15_000):
    """Raise the positive rate in random depot-weeks, which do not recur, and sort by depot."""
    days, depots = rng.integers(364, size=row_count), rng.integers(8, size=row_count)
    is_outage = rng.random((52, 8)) < 0.06  # (weeks, depots)
    frame = make_iid_rows(rng, row_count, 0.03, 4.0 * is_outage[days // 7, depots])
    frame.insert(0, "depot", [f"depot {depot}" for depot in depots])
    frame.insert(0, "shipped", (START_DATE + pd.to_timedelta(days, "D")).strftime("%d %b %Y"))
    driver_ages = pd.to_timedelta(rng.integers(7000, 23_000, row_count), "D")
    frame.insert(0, "driver born", START_DATE - driver_ages)
    return tuple(subset.sort_values("depot") for subset in _split_frame(frame, days >= 240))


def make_prior_drift(rng, row_count=12_000):
    """Increase the positive rate over time, which is a Unix timestamp in seconds."""
    elapsed_fraction = rng.random(row_count)
    frame = make_iid_rows(rng, row_count, 0.06, 0.4 * elapsed_fraction)
    frame.insert(0, "logged_at", (1.7e9 + 3e7 * elapsed_fraction).astype(int))
    return _split_frame(frame, elapsed_fraction > 0.6)


def make_machine_readings(rng, machine_count=3000):
    """Generate five readings per numeric machine ID. The test frame has only unseen machines."""
    frame = make_iid_rows(rng, machine_count, 0.15)
    frame.insert(0, "unit_no", 5000 + rng.permutation(machine_count))
    frame = frame.loc[frame.index.repeat(5)]
    frame.insert(1, "load", rng.uniform(0, 90, len(frame)).round(1))
    return _split_frame(frame, frame.index >= machine_count // 3)


def make_client_visits(rng, row_count=15_000):
    """Generate dated visits with a random effect per client. New clients appear over time."""
    days = rng.integers(300, size=row_count)
    clients = (row_count // 10 * (days / 300 + rng.random(row_count)) / 2).astype(int)
    frame = make_iid_rows(rng, row_count, 0.05, rng.normal(0, 1.5, row_count)[clients])
    frame.insert(0, "client", [f"K-{client:05}" for client in clients])
    frame.insert(0, "visited", START_DATE + pd.to_timedelta(days, "D"))
    return _split_frame(frame, days >= 200)


def make_overlapping_exports(rng, row_count=3000):
    """Concatenate two exports, so that two thirds of the distinct rows are duplicated."""
    frame = make_iid_rows(rng, row_count)
    train = pd.concat([frame[: row_count * 5 // 6], frame[row_count // 6 :]])
    return train, make_iid_rows(rng, 10_000)


def make_target_leakage(rng, row_count=3000):
    """Set `closed_by` only in positive training rows, so that training must fail."""
    frame = make_iid_rows(rng, row_count)
    staff = rng.choice(["ana", "bo", "cy"], row_count)
    frame.insert(1, "closed_by", np.where(frame.bad & (rng.random(row_count) < 0.8), staff, ""))
    return frame, make_iid_rows(rng, row_count).assign(closed_by="")


# The keys are the values of `estimates.py --only`.
SCENARIOS = {
    "outages": make_depot_outages,
    "rising": make_prior_drift,
    "machines": make_machine_readings,
    "regulars": make_client_visits,
    "overlapping_exports": make_overlapping_exports,
    "closed_cases": make_target_leakage,
}
