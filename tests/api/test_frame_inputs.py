from datetime import timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rarefit
from rarefit.api.inputs import format_label_delay, validate_fit_input

ROW_COUNT = 240
RNG = np.random.default_rng(0)
NUMBERS = pd.DataFrame(RNG.normal(size=(ROW_COUNT, 3)).round(2), columns=["a", "b", "noise"])
Y = (NUMBERS.a + NUMBERS.pop("noise") > 1.2).to_numpy()
READERS = {
    "pandas": pd.read_parquet,
    "pandas_arrow": lambda path: pd.read_parquet(path, dtype_backend="pyarrow"),
    "polars": pl.read_parquet,
    "arrow": pq.read_table,
    "rarefit": rarefit.read,
}


def fit_and_reload(frame, tmp_path, **options):
    classifier = rarefit.Classifier("none:logistic", **options).fit(frame, Y)
    classifier.save(tmp_path / "model")
    return classifier, rarefit.load(tmp_path / "model")


@pytest.fixture(scope="module")
def parquet_path(tmp_path_factory):
    rng = np.random.default_rng(1)
    cities = rng.choice(["Leeds", "York", "Hull"], ROW_COUNT).tolist()
    addresses = [
        None if index % 9 == 0 else {"city": city, "geo": {"risk": risk}}
        for index, (city, risk) in enumerate(zip(cities, NUMBERS.a, strict=True))
    ]
    seconds = 1_700_000_000 + np.sort(rng.integers(0, 10**7, ROW_COUNT))
    columns = {
        "address": addresses,
        "tags": [["new"] if value > 0 else ["old", "vip"] for value in NUMBERS.b],
        "is_member": [[True, False, None][code] for code in rng.integers(0, 3, ROW_COUNT)],
        "price": [Decimal(f"{value:.3f}") for value in rng.uniform(1, 9, ROW_COUNT)],
        "branch": rng.choice(["007", "012", "100"], ROW_COUNT),
        "placed": pa.array(seconds, pa.timestamp("s", "Asia/Kolkata")),
        "label": Y,
    }
    pq.write_table(pa.table(columns), path := tmp_path_factory.mktemp("frames") / "table.parquet")
    return path


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_frame_equals_its_parquet_file(cli, parquet_path, tmp_path, read):
    cli("train", parquet_path, "-m", "none:logistic", "-o", tmp_path / "model")
    cli("predict", tmp_path / "model", parquet_path, "-o", tmp_path / "scores.csv")
    expected = pytest.approx(pd.read_csv(tmp_path / "scores.csv").score.to_numpy(), abs=1e-5)
    model, frame = rarefit.load(tmp_path / "model"), read(parquet_path)
    assert model.positive_score(frame) == expected
    for index in 0, 1:  # row 0 has a null struct
        assert model.positive_score(frame[index : index + 1]) == model.positive_score(frame)[index]
    rows = frame.drop(columns="label") if isinstance(frame, pd.DataFrame) else frame.drop("label")
    classifier = rarefit.Classifier("none:logistic").fit(rows, Y)
    assert classifier.positive_score(rows) == expected
    assert classifier.feature_names_in_.tolist() == model.feature_names_in_.tolist()


@pytest.mark.parametrize("read", [pd.read_parquet, pq.read_table])
def test_resampler_keeps_structs(parquet_path, read):
    frame = read(parquet_path)
    sampler = rarefit.Resampler("smote")
    resampled = sampler.fit_resample(frame, Y)[0]
    before, after = (pa.table(table)["address"] for table in (frame, resampled))
    assert after[:ROW_COUNT].equals(before) and len(after) > ROW_COUNT


def test_named_index_is_a_column_when_scoring(tmp_path):
    for model in fit_and_reload(NUMBERS, tmp_path):
        expected = model.positive_score(NUMBERS)
        np.testing.assert_array_equal(model.positive_score(NUMBERS.set_index("a")), expected)


@pytest.mark.parametrize("names", [[2023, 2024], [0, 1], [1, 0], [1, 2], ["a", 7]], ids=str)
def test_integer_columns_match_by_name(tmp_path, names):
    frame = NUMBERS.set_axis(names, axis=1)
    for model in fit_and_reload(frame, tmp_path):
        expected = model.positive_score(frame)
        np.testing.assert_array_equal(model.positive_score(frame[names[::-1]]), expected)
        with pytest.raises(rarefit.RarefitError, match="lacks"):
            model.predict(frame.set_axis([names[1], 99], axis=1))


def test_array_model_reads_integer_names_as_indices(tmp_path):
    for model in fit_and_reload(NUMBERS.to_numpy(), tmp_path):
        reordered = pd.DataFrame(NUMBERS.to_numpy())[[1, 0]]
        expected = model.positive_score(NUMBERS.to_numpy())
        np.testing.assert_array_equal(model.positive_score(reordered), expected)


@pytest.mark.parametrize(
    "rows",
    [
        NUMBERS[["a", "b", "b"]],
        pa.table([NUMBERS.a, NUMBERS.b, NUMBERS.b], ["a", "b", "b"]),
        NUMBERS.assign(**{"c": [{"d": 1}] * ROW_COUNT, "c.d": "x"}).iloc[:, 1:],
        np.zeros((ROW_COUNT, 2, 2)),
        np.full((ROW_COUNT, 2), np.inf),
        "table.csv",
        None,
    ],
    ids=["duplicate", "arrow_duplicate", "struct_duplicate", "3d", "infinity", "text", "none"],
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_invalid_input_raises_rarefit_error(tmp_path, rows):
    for estimator in rarefit.Classifier("nb"), rarefit.Resampler():
        with pytest.raises(rarefit.RarefitError):
            estimator.fit(rows, Y)
    for model in fit_and_reload(NUMBERS, tmp_path):
        with pytest.raises(rarefit.RarefitError):
            model.predict(rows)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, np.asarray])
def test_all_missing_column_needs_allow_blank(tmp_path, convert, info_log):
    classifier, model = fit_and_reload(convert(NUMBERS), tmp_path)
    rows = convert(NUMBERS.assign(a=np.nan))
    name = "x0" if convert is np.asarray else "a"
    for estimator in classifier, model:
        for method in (
            estimator.predict,
            estimator.predict_proba,
            estimator.positive_score,
            estimator.explain,
        ):
            with pytest.raises(rarefit.RarefitError, match=f'allow_blank="{name}"'):
                method(rows)
            assert len(method(rows, allow_blank=name)) == ROW_COUNT
    assert len(model.to_sklearn(allow_blank=[name]).predict(rows)) == ROW_COUNT
    assert len(classifier.set_params(allow_blank=1).predict(rows)) == ROW_COUNT
    assert len(model.predict(rows[:1])) == 1 and "is missing" not in info_log.text
    assert len(model.predict(rows[:50])) == 50 and "is missing in 100%" in info_log.text
    with pytest.raises(rarefit.RarefitError, match="no column named"):
        model.predict(rows, allow_blank="unknown")


@pytest.mark.parametrize(
    ("delay", "expected"),
    [
        (None, None),
        (0, "0"),
        ("7d", "7d"),
        (timedelta(hours=1), "3600s"),
        (np.timedelta64(1, "m"), "60s"),
    ],
)
def test_label_delay_is_passed_as_text(delay, expected):
    assert format_label_delay(delay) == expected


@pytest.mark.parametrize("delay", [7, "soon", timedelta(days=-1), [7]])
def test_invalid_label_delay_is_named(delay):
    with pytest.raises(rarefit.RarefitError, match="label_delay"):
        rarefit.Classifier("nb", label_delay=delay).fit(NUMBERS, Y)


@pytest.mark.parametrize("suffixes", [["+09:00"], ["Z"], ["+01:00", "+02:00"], [" IST"], []])
def test_read_keeps_local_times(cli, tmp_path, suffixes):
    times = pd.Series(pd.date_range("2024-01-01", periods=ROW_COUNT, freq="D", unit="s"))
    times += pd.to_timedelta((NUMBERS.a * 150 + 700).round(), "min")
    placed = times.astype(str) + np.resize(suffixes, ROW_COUNT) if suffixes else times.astype(int)
    pd.DataFrame({"placed_at": placed, "label": Y}).to_csv(path := tmp_path / "t.csv", index=False)
    cli("train", path, "-m", "none:logistic", "-o", tmp_path / "model")
    model = rarefit.load(tmp_path / "model")
    expected = model.positive_score(pd.read_csv(path))
    np.testing.assert_allclose(model.positive_score(rarefit.read(path)), expected)


@pytest.mark.parametrize(("suffix", "unit"), [("", "us"), ("Z", "us"), ("", "ms")])
def test_read_keeps_fractions_of_a_second(write_file, suffix, unit):
    ticks = np.random.default_rng(0).integers(10**11, size=2000).astype(f"timedelta64[{unit}]")
    times = np.append(np.datetime64("2026-03-01") + ticks, np.datetime64("2999-12-31T23:59:59"))
    path = write_file("placed,n\n" + "".join(f"{time}{suffix},1\n" for time in times))
    actual = rarefit.read(path).placed.dt.tz_localize(None).to_numpy()
    np.testing.assert_array_equal(actual, times, strict=True)


def test_read_applies_timezone(write_file):
    path = write_file("placed,n\n2024-01-01 09:00:00,1\n2024-01-02 09:30:00,2\n")
    frame = rarefit.read(path, timezone="Asia/Tokyo")
    assert frame.placed[0] == pd.Timestamp("2024-01-01 00:00", tz="UTC")
    assert frame.placed.dt.hour.tolist() == [9, 9]


def test_group_spellings_are_merged():
    groups = np.array([117, "117.0", "0117", "M1", "m1", 5], object)
    labeled = validate_fit_input(
        rarefit.Classifier(), np.eye(6), np.arange(6) % 2, ["a", "b"], groups
    )
    assert pd.factorize(labeled.dataset.groups)[0].tolist() == [0, 0, 0, 1, 1, 2]


def test_float32_frame_equals_its_parquet_file(cli, tmp_path):
    frame = NUMBERS.round(1).astype(np.float32)
    frame.assign(label=Y).to_parquet(path := tmp_path / "table.parquet")
    cli("train", path, "-m", "none:logistic", "-o", tmp_path / "model")
    classifier = rarefit.Classifier("none:logistic").fit(frame, Y)
    for model in rarefit.load(tmp_path / "model"), classifier:
        expected = model.positive_score(rarefit.read(path))
        for rows in frame, frame[:1], pl.read_parquet(path):
            np.testing.assert_allclose(model.positive_score(rows), expected[: len(rows)], 1e-12)
    loaded = rarefit.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.positive_score(frame.to_numpy()), expected, 1e-12)
