"""The join of --scores on several id columns."""

import json

import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize("case", ["missing in both", "filled in later", "composite"])
def test_rows_with_a_missing_second_id_are_matched(cli, tmp_path, case):
    indices = np.arange(200)
    ids = pd.DataFrame({"order_id": indices, "voucher_id": [f"V{index}" for index in indices]})
    if case == "composite":
        ids["order_id"] //= 2
    incomplete_ids = ids.assign(voucher_id=ids["voucher_id"].mask(indices % 8 == 0))
    labels = (ids if case == "filled in later" else incomplete_ids).assign(label=indices % 5 == 0)
    labels.to_csv(tmp_path / "labels.csv", index=False)
    scores = incomplete_ids.assign(score=0.1 + 0.8 * labels["label"])
    scores[::-1].to_csv(tmp_path / "scores.csv", index=False)
    options = "--scores", tmp_path / "scores.csv", "--id", "order_id", "--id", "voucher_id"
    outcome = cli("compare", tmp_path / "labels.csv", *options, "--json")
    (result,) = json.loads(outcome.out)["results"]
    assert (result["matched"], result["metrics"]["ap"]) == (200, 1)
