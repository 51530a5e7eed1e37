"""Bundles as releases stored them. They are never regenerated: every later release must open them.

Each `FORMAT-NAME.joblib` was trained on synthetic data. The release that wrote it also wrote its
scores, `FORMAT-NAME.csv`. `descriptions.jsonl` has release 0.2.0's `inspect --json` of each.
"""

import json
from dataclasses import fields, is_dataclass
from pathlib import Path

import joblib
import pandas as pd
import pytest

import rarefit
from rarefit.models.persistence.tags import TAGS, get_tag

DIRECTORY = Path(__file__).parent / "released"
BUNDLES = sorted(DIRECTORY.glob("*.joblib"))
DESCRIPTIONS = {
    description.pop("bundle"): description
    for description in map(json.loads, (DIRECTORY / "descriptions.jsonl").read_text().splitlines())
}
INPUTS = {"orders.csv": "orders-new.csv", "codes.csv": "codes-new.csv"}
UNRELEASED_TAGS = {
    "statuses",
    "distances",
    "quantized-blend",
    "aggregate",
    "coverage",
    "decay",
    "group-deviations",
    "event-source",
    "history-spec",
    "score-reference",
}


def select_keys(actual, expected):
    """Return `actual` without the keys that were added after `expected` was written."""
    if isinstance(expected, dict):
        return {key: select_keys(actual[key], value) for key, value in expected.items()}
    if isinstance(expected, list):
        return [select_keys(*pair) for pair in zip(actual, expected, strict=True)]
    return actual


def iterate_tags(value):
    if is_dataclass(value):
        yield get_tag(value)
        value = tuple(getattr(value, field.name) for field in fields(value))
    for item in value if isinstance(value, tuple) else ():
        yield from iterate_tags(item)


@pytest.mark.parametrize("bundle", BUNDLES, ids=lambda path: path.stem)
def test_released_bundle_keeps_its_scores_and_description(bundle, cli, tmp_path):
    description = DESCRIPTIONS[bundle.stem]
    rows = DIRECTORY / INPUTS.get(description["source"], "new.csv")
    assert cli("predict", bundle, rows, "-o", tmp_path / "scores.csv").status == 0
    actual, expected = map(pd.read_csv, (tmp_path / "scores.csv", bundle.with_suffix(".csv")))
    pd.testing.assert_frame_equal(actual, expected, rtol=0, atol=2e-6)
    assert joblib.load(bundle).predict(rarefit.read(rows)).tolist() == expected.prediction.tolist()
    assert select_keys(json.loads(cli("inspect", bundle, "--json").out), description) == description
    assert description["source"] in cli("inspect", bundle).out
    assert cli("predict", bundle, rows, "--explain", "--max-drift", "1").status == 0


def test_format_2_bundles_cover_every_released_tag():
    bundles = [rarefit.load(bundle) for bundle in BUNDLES if bundle.name.startswith("2-")]
    assert set(iterate_tags(tuple(bundles))) == TAGS.keys() - UNRELEASED_TAGS
