"""A synthetic table of orders, and pandas as an independent reader and writer of each format."""

import json

import numpy as np
import pandas as pd

FORMATS = ("csv", "parquet", "xlsx", "jsonl")


def make_orders(rows=150, seed=0):
    """Return a frame with ids, dates, missing values, leading zeros and text that needs quoting."""
    rng = np.random.default_rng(seed)
    amount = rng.gamma(2, 400, rows).round(2)
    is_late = amount + rng.normal(0, 300, rows) > 1400
    return pd.DataFrame(
        {
            "order_id": [f"A{index:04}" for index in rng.permutation(rows)],
            "placed": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90, rows), "D"),
            "amount": amount,
            "items": rng.integers(1, 9, rows),
            "weight": np.where(rng.random(rows) < 0.1, np.nan, rng.random(rows).round(3)),
            "town": rng.choice(["Köln", 'the "Hague"', "York, North", "NA"], rows),
            "postcode": rng.choice(["01234", "20095", "00501"], rows),
            "late": np.where(is_late, "yes", "no"),
        }
    )


def save_frame(frame, path):
    """Write `frame` in the format of the extension of `path`, and return `path`."""
    if path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True, date_format="iso", date_unit="s")
    else:
        writers = {".csv": frame.to_csv, ".parquet": frame.to_parquet, ".xlsx": frame.to_excel}
        writers[path.suffix](path, index=False)
    return path


def read_frame(path):
    """Read `path` with pandas. In typed formats, strings such as "007" and "NA" stay strings."""
    if path.suffix == ".jsonl":
        return pd.DataFrame(map(json.loads, path.read_bytes().splitlines()))
    if path.suffix == ".xlsx":
        return pd.read_excel(
            path, engine="openpyxl", dtype=object, keep_default_na=False, na_values=[""]
        )
    return pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
