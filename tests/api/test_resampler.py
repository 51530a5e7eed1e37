import io

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from synthetic_datasets import make_blobs

import rarefit

Y = np.where(np.arange(40) % 5 == 0, "yes", "no")


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    columns = {
        "customer_id": 2**60 + np.arange(40) * 3,
        "price": np.where(np.arange(40) == 5, np.nan, rng.uniform(1, 99, 40).round(2)),
        "visits": rng.integers(9, size=40).astype(np.int8),
        "calls": pd.array([None, *rng.integers(50, size=39)], "Int64"),
        "town": [None, *rng.choice(["NA", "Leeds"], 39)],
        "plan": pd.Categorical(rng.choice(["a", "b"], 40), ["b", "a", "unused"]),
        "member": rng.random(40) < 0.5,
        "joined": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=40), "D"),
        "decimal_comma": [f"{value:.1f}".replace(".", ",") for value in rng.uniform(1, 9, 40)],
    }
    return pd.DataFrame(columns, index=np.arange(40)[::-1])


def test_frame_keeps_original_rows_and_dtypes(frame):
    original, sampler = frame.copy(), rarefit.Resampler()
    x, y = sampler.fit_resample(frame, pd.Series(Y, frame.index, name="churn"))
    pd.testing.assert_frame_equal(frame, original)
    pd.testing.assert_frame_equal(x.iloc[:40, 1:], frame.iloc[:, 1:].reset_index(drop=True))
    assert (y.name, y.value_counts().tolist()) == ("churn", [32, 32])
    synthetic, sources = x[40:], frame.iloc[sampler.sample_indices_[40:]]
    assert sampler.synthetic_.tolist() == [False] * 40 + [True] * 24
    assert x.customer_id[:40].tolist() == frame.customer_id.tolist()
    assert synthetic.customer_id.isna().all()
    assert np.array_equal(synthetic.iloc[:, 1:].isna(), sources.iloc[:, 1:].isna())
    assert synthetic.plan.tolist() == sources.plan.tolist()
    assert (
        synthetic.price.equals(synthetic.price.round(2))
        and not synthetic.price.isin(frame.price).all()
    )
    assert (
        synthetic.joined.isin(frame.joined).all()
        and synthetic.decimal_comma.str.fullmatch(r"\d,\d").all()
    )


@pytest.mark.parametrize("method", ["smote", "smote+enn", "random-under", "kmeans-under"])
def test_rows_equal_command_line(cli, samples, method):
    table = rarefit.read(samples / "credit.csv")
    x, y = rarefit.Resampler(method, 3).fit_resample(table.iloc[:, :-1], table.iloc[:, -1])
    text = cli("resample", samples / "credit.csv", "-m", method, "--seed", 3).out
    expected = pd.read_csv(io.StringIO(text), dtype=table.dtypes.to_dict())
    pd.testing.assert_frame_equal(pd.concat([x, y], axis=1), expected)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16, np.bool_, object])
def test_array_keeps_dtype_and_integers_are_unbiased(dtype):
    original = np.column_stack([np.arange(3000) % 2, np.arange(3000) % 5 == 0]).astype(dtype)
    x, y = rarefit.Resampler("smote,k=9").fit_resample(original, [7] * 10 + [3] * 2990)
    assert x.dtype == dtype and np.array_equal(x[:3000], original) and (y[3000:] == 7).all()
    assert set(x.ravel()) == {0, 1} and np.allclose(
        x[3000:].astype(float).mean(0), [0.5, 0.2], atol=0.03
    )


def test_list_with_strings_and_missing_values():
    rows = [[None if row == 5 else row / 2 % 7, "uv"[row % 2]] for row in range(40)]
    x, _ = rarefit.Resampler(ratio=0.5).fit_resample(rows, Y)
    assert x.shape == (48, 2) and x[:40].tolist() == rows and set(x[:, 1]) == {"u", "v"}


def test_result_never_shares_memory_with_input():
    dataset = make_blobs((20, 20))
    assert not np.shares_memory(
        rarefit.Resampler().fit_resample(dataset.x.raw, dataset.y)[0], dataset.x.raw
    )


def test_grid_search_in_imbalanced_learn_pipeline():
    dataset = make_blobs((400, 30), gap=1.0)
    pipeline = make_pipeline(rarefit.Resampler(), LogisticRegression())
    search = GridSearchCV(pipeline, {"resampler__ratio": [0.1, 1.0]}, scoring="recall", cv=3)
    assert search.fit(dataset.x.raw, dataset.y).best_params_ == {"resampler__ratio": 1.0}
    assert len(search.predict(dataset.x.raw)) == 430


@pytest.mark.parametrize(
    ("method", "y", "message"),
    [
        ("rdpvr", Y, "not a sampler"),
        ("smote", [1] * 40, "from 2"),
        ("smote", [None, *Y[1:]], "NaN or None"),
    ],
)
def test_invalid_method_or_labels_are_rejected(frame, method, y, message):
    with pytest.raises(rarefit.RarefitError, match=message):
        rarefit.Resampler(method).fit_resample(frame, y)


def test_sparse_and_period_columns_keep_their_dtypes():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": rng.normal(size=60), "flag": pd.arrays.SparseArray(rng.integers(2, size=60))}
    )
    frame["month"] = pd.period_range("2024-01", periods=6, freq="M")[rng.integers(6, size=60)]
    resampled, _ = rarefit.Resampler().fit_resample(frame, np.arange(60) % 6 == 0)
    assert (len(resampled), resampled.dtypes.tolist()) == (100, frame.dtypes.tolist())


def test_continuous_target_is_rejected():
    x = np.random.default_rng(0).normal(size=(50, 3))
    with pytest.raises(rarefit.RarefitError, match="continuous"):
        rarefit.Resampler().fit_resample(x, x[:, 0])
