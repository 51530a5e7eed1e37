from dataclasses import replace

import numpy as np
import pytest

from rarefit.engine.methods.spec import parse_method
from rarefit.models.explain.tree_rules import format_tree_rules
from rarefit.preprocessing.dataset import Dataset


def fit_and_format(method, cells, y, labels=(), **keywords):
    dataset = Dataset.from_arrays(np.array(cells, float)[:, None], np.array(y), [len(labels)])
    predictor = parse_method(method).fit(dataset, 0).predictor
    return format_tree_rules(
        predictor, dataset.x.encoder, ["x"], [labels], ["no", "yes"], **keywords
    )


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("c45", ["x <= 1: no (100% of 6 rows)", "x > 1: yes (100% of 6 rows)"]),
        ("reptree", ["x < 1.5: no (100% of 6 rows)", "x >= 1.5: yes (100% of 6 rows)"]),
        ("cart", ["x <= 1.5: no (100%)", "x > 1.5: yes (100%)"]),
    ],
)
def test_numeric_split(method, expected):
    assert fit_and_format(method, [1, 2] * 6, [0, 1] * 6) == expected


def test_categorical_split_with_fractional_missing_row_and_fallback():
    assert fit_and_format("c45", [0] * 6 + [2] * 2 + [np.nan], [0] * 6 + [1] * 3, "abc") == [
        "x = a: no (89% of 6.8 rows)",
        "x = c: yes (100% of 2.2 rows)",
        "any other x: no (67%)",
    ]


def test_binned_split_with_missing_branch():
    assert fit_and_format("id3,bins=3", [1, 2, 3, np.nan], [0, 1, 0, 1]) == [
        "x <= 1: no (100% of 1 row)",
        "1 < x <= 2: yes (100% of 1 row)",
        "x > 2: no (100% of 1 row)",
        "x is missing: yes (100% of 1 row)",
    ]


def test_indicator_is_named_by_its_category():
    assert fit_and_format("cart", [0, 1, 2] * 3, [0, 1, 0] * 3, "abc") == [
        "x != b: no (100%)",
        "x = b: yes (100%)",
    ]


def test_split_on_category_frequency():
    cells = [*range(60), *[57, 58, 59] * 5]
    rules = fit_and_format("cart", cells, np.array(cells) > 56, [f"v{code}" for code in range(60)])
    assert rules == [
        "x is none of v57, v58, v59: no (100%)",
        "x is one of v57, v58, v59: yes (100%)",
    ]


def test_nested_splits_with_formatter():
    rules = fit_and_format(
        "cart", [1, 1, 3, 5], [0, 0, 1, 0], formatters=[lambda day: f"day {day:g}"]
    )
    assert rules == [
        "x <= day 2: no (100%)",
        "x > day 2",
        "|   x <= day 4: yes (100%)",
        "|   x > day 4: no (100%)",
    ]


def test_single_leaf():
    assert fit_and_format("c45", [1] * 4, [0, 0, 0, 1]) == ["always: no (75% of 4 rows)"]


@pytest.mark.parametrize("method", ["rdpvr,subsets=3", "rdpvr:c45,subsets=3", "nb", "adaboost"])
def test_other_models_have_no_rules(method):
    assert fit_and_format(method, range(9), [0] * 6 + [1] * 3) is None


def test_nodes_that_share_children_have_no_rules():
    dataset = Dataset.from_arrays(np.arange(4.0)[:, None], np.array([0, 1, 0, 1]))
    tree = parse_method("cart").fit(dataset, 0).predictor
    corrupt_tree = replace(
        tree, split_features=np.int32([0, 0, 0, -1, -1]), children=np.int32([1, 3, 3, 0, 1])
    )
    assert format_tree_rules(corrupt_tree, dataset.x.encoder, ["x"], [()], ["no", "yes"]) is None


def test_inspect_prints_rules(cli, samples, tmp_path):
    assert cli("train", samples / "diabetes.arff", "-m", "c45", "-o", tmp_path / "m").status == 0
    output = cli("inspect", tmp_path / "m").out
    assert "plas <= 127\n|   mass <= 26.4: tested_negative (98% of 132 rows)\n" in output
