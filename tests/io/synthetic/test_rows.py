"""Synthetic rows have valid values, formatted like the real ones."""

import csv
import io
import re

import numpy as np
import pytest

import rarefit

RNG = np.random.default_rng(5)
ROW_COUNT = 150
LABELS = ["yes" if i % 5 == 0 else "no" for i in range(ROW_COUNT)]
NOISE = RNG.normal(size=(6, ROW_COUNT)).round(3)
AMOUNTS = RNG.uniform(-3000, 400_000, ROW_COUNT) * RNG.choice([1, -0.1], ROW_COUNT)


@pytest.fixture
def synthesize(cli):
    """A function that runs SMOTE on `columns` and returns the synthetic cells of each.

    Noise columns make rows with different values nearest neighbors.
    """

    def resample(**columns):
        columns |= {f"noise{i}": noise for i, noise in enumerate(NOISE)} | {"class": LABELS}
        csv.writer(text := io.StringIO()).writerows([columns, *zip(*columns.values(), strict=True)])
        result = cli("resample", "-m", "smote,k=20", stdin=text.getvalue().encode())
        assert result.status == 0, result.err
        rows = list(csv.DictReader(io.StringIO(result.out)))[ROW_COUNT:]
        assert len(rows) == 90
        return {name: [row[name] for row in rows] for name in columns}

    return resample


def format_european(amount):
    return f"{amount:,.2f} €".translate(str.maketrans(",.", ".,"))


def format_indian(amount):
    return "₹" + re.sub(r"(\d)(?=(\d\d)*\d{3}$)", r"\1,", f"{abs(amount) * 100:.0f}")


@pytest.mark.parametrize(
    ("format_amount", "pattern"),
    [
        (lambda n: f"${n:,.2f}" if n > 0 else f"(${-n:,.2f})", r"\$#\.\d\d|\(\$#\.\d\d\)"),
        (lambda n: f"${n:,.0f}" if n > 0 else f"-${-n:,.0f}", r"-?\$#"),
        (format_european, r"-?\d{1,3}(\.\d{3})*,\d\d €"),
        (format_indian, r"₹(\d\d?,(\d\d,)*)?\d{3}"),
        (lambda n: f"{n / 4000:.1f}%", r"-?\d+\.\d%"),
        (lambda n: f"{abs(n) / 100:.0f} kg", r"\d+ kg"),
    ],
)
def test_synthetic_amounts_have_column_style(synthesize, format_amount, pattern):
    real = [format_amount(amount) for amount in AMOUNTS]
    synthetic = synthesize(x=real)["x"]
    assert all(
        re.fullmatch(pattern.replace("#", r"\d{1,3}(,\d{3})*"), cell) for cell in synthetic
    ), synthetic
    assert len(set(synthetic) - set(real)) > 45


def test_durations_and_scaled_amounts_are_copied_from_real_rows(synthesize):
    durations = [f"{i % 40}:{i % 60:02}:00" for i in range(ROW_COUNT)]
    sizes = [f"${i / 10}M" if i % 2 else f"${i}k" for i in range(ROW_COUNT)]
    synthetic = synthesize(span=durations, size=sizes)
    assert set(synthetic["span"]) <= set(durations) and set(synthetic["size"]) <= set(sizes)


def test_codes_and_discrete_columns_keep_real_values(synthesize):
    columns = {
        "branch_code": RNG.choice([1004, 2310, 5577, 9020], ROW_COUNT),
        "term": RNG.choice(["36 months", "60 months"], ROW_COUNT),
        "fee": RNG.choice(["4.99", "9.99", "24.50"], ROW_COUNT),
    }
    synthetic = synthesize(**columns)
    for name, real in columns.items():
        assert set(synthetic[name]) == set(map(str, real))


def test_interleaved_one_hot_groups_stay_one_hot(synthesize):
    color, size = RNG.integers(3, size=(2, ROW_COUNT))
    columns = {}
    for i in range(3):
        columns |= {f"color{i}": (color == i) * 1, f"size{i}": (size == i) * 1}
    synthetic = synthesize(**columns)
    for name in "color", "size":
        indicators = np.array([synthetic[f"{name}{i}"] for i in range(3)], int)
        assert (indicators.sum(axis=0) == 1).all()


@pytest.mark.parametrize(
    ("regular_values", "sentinels"),
    [
        (RNG.integers(0, 21, ROW_COUNT), [999]),
        (RNG.integers(18, 80, ROW_COUNT), [99]),
        (RNG.integers(0, 14, ROW_COUNT), [96, 98]),
        (RNG.uniform(0, 3, ROW_COUNT).round(2), [-1]),
        (RNG.integers(0, 500, ROW_COUNT), [-9, -7, 9999]),
        (RNG.integers(70, 200, ROW_COUNT), [0]),
    ],
)
def test_no_value_is_interpolated_toward_a_sentinel(synthesize, regular_values, sentinels):
    real = np.where(
        np.arange(ROW_COUNT) % 3 == 0, np.resize(np.repeat(sentinels, 7), ROW_COUNT), regular_values
    )
    synthetic = np.array(synthesize(x=real)["x"], float)
    is_sentinel = np.isin(synthetic, sentinels)
    assert is_sentinel.any() and not is_sentinel.all()
    assert (
        regular_values.min() <= synthetic[~is_sentinel].min()
        and synthetic[~is_sentinel].max() <= regular_values.max()
    )


def test_constraints_apply_to_arrays():
    color = np.eye(3)[RNG.integers(3, size=ROW_COUNT)]
    days = np.where(RNG.random(ROW_COUNT) < 0.5, 999, RNG.integers(0, 20, ROW_COUNT))
    rows = np.column_stack([color, days, NOISE.T])
    synthetic = rarefit.Resampler("smote,k=20").fit_resample(rows, LABELS)[0][ROW_COUNT:]
    assert (synthetic[:, :3].sum(axis=1) == 1).all() and (
        (synthetic[:, 3] < 20) | (synthetic[:, 3] == 999)
    ).all()
    assert not np.isin(synthetic[:, 4], NOISE[0]).all()
