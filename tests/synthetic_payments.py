"""A synthetic table of payments with known fraud probabilities."""

import numpy as np
import pandas as pd


def make_payments(rows, seed):
    """Return payments whose fraud is logistic in `signal`, but independent of it in the north."""
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=rows)
    region = rng.choice(["east", "north", "west"], rows)
    latent_risk = np.where(region == "north", rng.normal(size=rows), signal)
    is_fraud = rng.random(rows) < 1 / (1 + np.exp(3.5 - 2.2 * latent_risk))
    return pd.DataFrame(
        {
            "payment_id": [f"P{seed}-{index:05}" for index in range(rows)],
            "signal": signal.round(4),
            "noise": rng.normal(size=rows).round(4),
            "region": region,
            "amount": rng.lognormal(3, 1.5, rows).round(2),
            "fraud": np.where(is_fraud, "yes", "no"),
        }
    )


def write_csv(frame, path):
    frame.to_csv(path, index=False)
    return path
