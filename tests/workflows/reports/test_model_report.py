"""The report of `train`, in a real browser."""

import shlex
from functools import partial
from hashlib import sha256

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score
from synthetic_payments import make_payments, write_csv

import rarefit
from rarefit.metrics.curves import compute_curve
from rarefit.metrics.gains import GainsTable, compute_calibration_bins

pytestmark = pytest.mark.slow

TEXT_WITH_MARKUP = "<img src=x onerror=alert(1)>$\\frac{$&amp;"


@pytest.fixture
def open_model_report(open_report, tmp_path):
    return partial(open_report, "train", "-o", tmp_path / "model")


def read_table_rows(table):
    return [row.locator("th, td").all_inner_texts() for row in table.locator("tbody tr").all()]


def test_report_matches_data_fits_screen_and_print_and_is_reproducible(
    open_model_report, cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1709200000")
    dates = pd.date_range("2025-01-01", periods=300).repeat(10).strftime("%Y-%m-%d")
    rows = make_payments(3000, 0).assign(date=dates, empty=np.nan)
    rows["fraud"] = rows.pop("fraud")
    table = write_csv(rows, tmp_path / "my payments.csv")
    options = "-m", "logistic", "--capacity", "5%", "--ignore", "noise", "--by", "region"
    page, output = open_model_report(table, *options)
    metrics, is_fraud = output["estimate"]["metrics"], rows["fraud"] == "yes"
    base_rate = is_fraud[1500:].mean()  # of the held-out rows
    assert page.inner_text("#recall") == f"{metrics['recall']:.0%}"
    expected_lift = metrics["precision"] / base_rate
    assert page.locator(".lift").all_inner_texts()[1] == f"lift {expected_lift:.1f}x"

    periods, regions = map(read_table_rows, page.locator(".segments").all())
    assert [row[0] for row in regions] == ["east", "north", "west"]
    assert [row[0] for row in periods] == [f"2025-{month:02}" for month in range(5, 11)]
    for label, row_count, positive_count, *_ in periods:
        is_in_period = rows["date"].str.startswith(label) & (rows.index >= 1500)
        assert int(row_count) == is_in_period.sum()
        assert int(positive_count) == (is_in_period & is_fraud).sum()
    gains = {row[0]: row[1:] for row in read_table_rows(page.locator(".gains"))}
    row_count, true_positives, _, _, lift, _ = gains["5%"]
    assert row_count == "75" and lift == f"{int(true_positives) / 75 / base_rate:.1f}x"

    model, first_plot = rarefit.load(tmp_path / "model"), page.locator(".effects figure").first
    assert first_plot.locator("b").inner_text() == "signal"
    for value, _, score in read_table_rows(first_plot):
        expected = model.positive_score(rows.assign(signal=float(value))).mean()
        assert float(score) == pytest.approx(expected, rel=0.1, abs=0.001)
    reasons = dict(read_table_rows(page.locator(".exclusions")))
    assert list(reasons) == ["payment_id", "noise", "empty"] and "--ignore" in reasons["noise"]

    held_out, training, baseline = read_table_rows(page.locator(".discrimination"))
    assert held_out[1] == "1,500" and held_out[3] == f"{metrics['auc']:.3f}"
    assert baseline[1:6] == held_out[1:6]  # the model is the same logistic regression
    scores = model.positive_score(rows)
    auc = roc_auc_score(is_fraud, scores)
    expected_metrics = (
        *(average_precision_score(is_fraud, scores), auc, 2 * auc - 1),
        ks_2samp(scores[is_fraud], scores[~is_fraud]).statistic,
        brier_score_loss(is_fraud, scores),
    )
    assert list(map(float, training[2:])) == pytest.approx(expected_metrics, abs=6e-4)
    provenance = page.inner_text("#provenance")
    assert "2024-02-29" in provenance and sha256(table.read_bytes()).hexdigest() in provenance
    assert str(output["threshold"]) in page.inner_text("#composition")

    fits_container = "tables => tables.map(table => table.scrollWidth <= table.clientWidth)"
    for width in 1280, 375:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert all(page.locator(".scroll").evaluate_all(fits_container))
        chart_widths = [chart.bounding_box()["width"] for chart in page.locator("svg").all()]
        assert len(chart_widths) == 3 and min(chart_widths) > 250
    assert 2 <= page.pdf(format="A4").count(b"/Type /Page\n") <= 3

    output_paths = tmp_path / "model", tmp_path / "report.html"
    original_contents = [path.read_bytes() for path in output_paths]
    (tmp_path / "model").unlink()
    assert cli(*shlex.split(page.text_content("#command"))[1:]).status == 0
    assert [path.read_bytes() for path in output_paths] == original_contents


def test_report_lists_the_blend_weights_and_the_student(open_model_report, tmp_path):
    table = write_csv(make_payments(400, 0), tmp_path / "payments.csv")
    page, output = open_model_report(table, "-m", "auto,rounds=1,distil=no")
    composition = dict(read_table_rows(page.locator("#composition")))
    blend = rarefit.load(tmp_path / "model").pipeline.predictor
    assert composition["Members"].startswith(f"{output['members']} fitted models")
    assert all(f" {weight:.2f}" in composition["Members"] for weight in blend.weights)
    assert composition["Student"].startswith("None") and "slope" in composition["Calibration"]
    held_out, _, baseline = read_table_rows(page.locator(".discrimination"))
    assert held_out[1] == baseline[1] == "400"


def test_user_text_is_escaped(open_model_report, tmp_path):
    rows = make_payments(600, 0).replace({"yes": TEXT_WITH_MARKUP, "east": "</td><script>"})
    rows = rows.rename(columns={"region": "<b>", "fraud": "<script>", "noise": "<img>"})
    table = write_csv(rows, tmp_path / "<i>a&b.csv")
    options = "-t", "<script>", "-m", "nb", "--by", "<b>", "--ignore", "<img>"
    page, _ = open_model_report(table, *options)
    expected_title = f'Finding rows where <script> is "{TEXT_WITH_MARKUP}"'
    assert page.title() == page.inner_text("h1") == expected_title
    assert "</td><script>" in page.inner_text(".segments") + page.inner_text(".effects")
    assert "<i>a&b.csv" in page.inner_text("header") and "<img>" in page.inner_text(".exclusions")
    assert page.locator("img, script").count() == 0


def test_multiclass_report_states_accuracy(open_model_report, samples):
    page, output = open_model_report(samples / "glass.arff", "-m", "cart")
    correct_count = 1000 * np.trace(output["estimate"]["confusion"]) / 214
    assert f"classifies about {correct_count:.0f} correctly" in page.inner_text("#verdict")
    assert "There is no time column" in page.inner_text("main")


def test_failed_quality_gate_preserves_existing_report(cli, samples, tmp_path):
    report_path = tmp_path / "r.html"
    report_path.write_text("old")
    options = "-m", "nb", "--require", "ap=0.99", "--report", report_path, "-o", tmp_path / "m"
    assert cli("train", samples / "credit.csv", *options).status == 3
    assert report_path.read_text() == "old"


def test_gains_and_calibration_bins_equal_a_sorting_oracle():
    rng = np.random.default_rng(0)
    scores = rng.random(1000) ** 4
    is_positive, order = rng.random(1000) < scores, np.argsort(-scores)
    gains = GainsTable.from_curve(compute_curve(is_positive, scores), np.array([0.01, 0.2]))
    assert gains.true_positives.tolist() == [
        is_positive[order[:count]].sum() for count in (10, 200)
    ]
    assert gains.thresholds.tolist() == scores[order[[9, 199]]].tolist()
    tied_curve = compute_curve(np.array([1, 0, 0, 0]), np.ones(4))
    assert GainsTable.from_curve(tied_curve, np.array([0.5])).recall.tolist() == [0.5]
    rows = pd.DataFrame({"score": scores, "positive": is_positive}).sort_values("score")
    bins = (rows["score"].cumsum() / scores.sum() * 4).clip(upper=3).astype(int)
    expected = rows.groupby(bins).mean().to_numpy().T
    assert np.allclose(compute_calibration_bins(is_positive, scores, np.ones(1000), 4), expected)
