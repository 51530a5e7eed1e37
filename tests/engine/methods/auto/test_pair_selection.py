from dataclasses import replace

import numpy as np
import pytest

from rarefit.engine.methods.auto.pair_selection import select_column_pairs
from rarefit.engine.methods.spec import parse_method
from rarefit.errors import BundleError
from rarefit.metrics.curves import compute_curve
from rarefit.preprocessing.dataset import Dataset
from rarefit.preprocessing.pairwise import (
    CATEGORY_RANK,
    DIFFERENCE,
    RATIO,
    ROUNDNESS,
    SUM,
    PairwiseFeatures,
)


def make_purchases(seed, row_count=3000):
    """Return rows that are positive if feature 4 slightly exceeds feature 1. Both vary widely."""
    rng = np.random.default_rng(seed)
    x = rng.lognormal(5, 1.5, (row_count, 6))
    markup = rng.normal(0, 0.03, row_count)
    x[:, 4] = x[:, 1] * (1 + markup)
    x[::50, 1] = np.nan
    return Dataset.from_arrays(x, rng.logistic(size=row_count) < 100 * markup - 4)


def test_informative_ratio_is_selected_and_used():
    pairs, _ = select_column_pairs(make_purchases(0), 0)
    assert (pairs.left_indices[0], pairs.right_indices[0], pairs.operations[0]) == (1, 4, RATIO)
    result, test = parse_method("auto,rounds=1").fit(make_purchases(0), 0), make_purchases(1)
    oracle_ap = compute_curve(test.y, np.nan_to_num(test.x.raw[:, 4] / test.x.raw[:, 1], nan=1)).ap
    assert compute_curve(test.y, result.predictor.predict_proba(test.x)[:, 1]).ap > oracle_ap - 0.03


def test_negative_amounts_are_operands():
    dataset = make_purchases(0)
    pairs, _ = select_column_pairs(Dataset.from_arrays(-dataset.x.raw, dataset.y), 0)
    assert (pairs.left_indices[0], pairs.right_indices[0]) == (1, 4)


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_labels_select_no_pair(seed):
    dataset = make_purchases(seed)
    assert select_column_pairs(replace(dataset, y=np.roll(dataset.y, 1)), seed)[0] is None


def test_extreme_operands_give_finite_or_missing_values():
    pairs = PairwiseFeatures(np.zeros(3, int), np.ones(3, int), np.array([DIFFERENCE, RATIO, SUM]))
    raw = np.array([[6, 2], [0, 0], [np.nan, 1], [1.7e308, 1.7e308]])
    expected = [[2, 0.75, 4], [0, np.nan, 0], [np.nan] * 3, [0, 0.5, 1.7e308]]
    assert np.array_equal(pairs.transform(raw), expected, equal_nan=True)
    with pytest.raises(BundleError):
        pairs.validate(np.zeros(1, int))


def make_orders(seed, row_count=4000):
    """Return rows that are positive if the price is high for its product, of which there are 80."""
    rng, usual_prices = np.random.default_rng(seed), np.random.default_rng(9).lognormal(4, 1.5, 80)
    products, markups = rng.integers(80, size=row_count), rng.normal(0, 0.15, row_count)
    raw = np.column_stack([usual_prices[products] * np.exp(markups), products])
    return Dataset.from_arrays(raw, rng.logistic(size=row_count) < 20 * markups - 5, [0, 80])


def test_price_relative_to_its_product_is_selected_and_used():
    assert select_column_pairs(make_orders(0), 0)[1].tolist() == [[0, 1]]
    result, test = parse_method("auto,rounds=1,distil=no").fit(make_orders(0), 0), make_orders(1)
    prices, products = test.x.raw[:, 0], test.x.raw[:, 1].astype(int)
    markups = prices / (np.bincount(products, prices) / np.bincount(products))[products]
    oracle_ap = compute_curve(test.y, markups).ap
    assert compute_curve(test.y, result.predictor.predict_proba(test.x)[:, 1]).ap > oracle_ap - 0.04


def test_shuffled_labels_select_no_group_deviation():
    dataset = make_orders(0)
    assert not len(select_column_pairs(replace(dataset, y=np.roll(dataset.y, 1)), 0)[1])


def make_dataset(rng, columns, cardinalities, is_risky):
    y = rng.logistic(size=len(is_risky)) < 2.5 * is_risky - 3
    return Dataset.from_arrays(np.column_stack(columns).astype(float), y, cardinalities)


def test_roundness_counts_trailing_zeros_of_hundredths():
    pairs = PairwiseFeatures(np.zeros(1, int), np.zeros(1, int), np.array([ROUNDNESS]))
    raw = np.array([[19.99], [4.1], [-7], [20], [1e6], [np.nan], [1.7e308]])
    assert np.array_equal(pairs.transform(raw)[:, 0], [0, 1, 2, 3, 5, np.nan, 0], equal_nan=True)


def test_roundness_is_selected_if_round_amounts_are_risky(rng):
    amounts, is_round = rng.lognormal(5, 1, 4000).round(2), rng.random(4000) < 0.15
    dataset = make_dataset(rng, [np.where(is_round, np.ceil(amounts), amounts)], [0], is_round)
    assert select_column_pairs(dataset, 0)[0].operations.tolist() == [ROUNDNESS]


def test_rank_is_selected_if_adjacent_codes_share_their_risk(rng):
    postcodes = rng.integers(3000, size=4000)
    dataset = make_dataset(rng, [postcodes], [3000], postcodes // 500 == 2)
    pairs, _ = select_column_pairs(dataset, 0)
    assert pairs.operations.tolist() == [CATEGORY_RANK]
    assert np.array_equal(pairs.transform(np.array([[7.0], [-1]])), [[7], [np.nan]], equal_nan=True)


def test_mismatch_of_two_categories_is_selected(rng):
    billing = rng.integers(60, size=4000)
    shipping = np.where(rng.random(4000) < 0.85, billing, rng.integers(60, size=4000))
    dataset = make_dataset(rng, [billing, (shipping + 7) % 60], [60, 60], billing != shipping)
    assert sorted(select_column_pairs(dataset, 0)[1][0]) == [0, 1]
