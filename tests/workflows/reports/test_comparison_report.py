"""The report of `compare`, in a real browser."""

import numpy as np
import pytest

from rarefit.workflows.compare.leaderboard import FriedmanTest, Leaderboard
from rarefit.workflows.reports.charts import render_critical_difference

pytestmark = pytest.mark.slow

TEXT_WITH_MARKUP = "<img src=x onerror=alert(1)>$\\frac{$&amp;"


def test_report_matches_json_and_fits_wide_and_narrow_screens(open_report, samples):
    options = "-m", "cart", "-m", "logistic", "--repeats", 2
    page, output = open_report("compare", samples / "credit.csv", *options)
    assert page.inner_text("#verdict") == output["verdict"]
    cart_ap, logistic_ap = (result["metrics"]["ap"] for result in output["results"])
    metric_cells = page.locator("table").first.locator("td.primary").all_inner_texts()
    assert [cell.split()[0] for cell in metric_cells] == [f"{logistic_ap:.3f}", f"{cart_ap:.3f}"]
    matrix_cells = page.locator(".matrix").first.locator("td").all_inner_texts()
    true_positives, false_negatives, false_positives, true_negatives = map(int, matrix_cells)
    assert (true_positives + false_negatives, false_positives + true_negatives) == (300, 700)
    assert f'found {true_positives} of the 300 actual "bad" rows' in page.inner_text(".verdict")
    for width in 1280, 375:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        chart_widths = [chart.bounding_box()["width"] for chart in page.locator("svg").all()]
        assert len(chart_widths) == 3 and min(chart_widths) > 250


def test_multi_table_report_has_rank_diagram_and_links_to_details(open_report, samples):
    tables = samples / "diabetes.arff", samples / "glass.arff"
    options = "-m", "nb", "-m", "cart", "-m", "lda", "--holdout", 0.3
    page, output = open_report("compare", *tables, *options)
    diagram = page.locator(".ranks").text_content()
    assert "critical difference" in diagram
    assert all(f"{rank:.2f}" in diagram for rank in output["mean_ranks"].values())
    matrix = page.locator("details").last.locator(".matrix").first
    assert not matrix.is_visible()
    page.get_by_role("link", name="glass.arff").click()
    assert matrix.is_visible() and matrix.locator("td").count() == 36


def test_user_text_is_escaped(open_report, tmp_path):
    values = np.random.default_rng(0).random(40)
    rows = [
        f"{value},{TEXT_WITH_MARKUP if index % 4 == 0 else '</td>'}"
        for index, value in enumerate(values)
    ]
    table = tmp_path / "<i>a&b.csv"
    table.write_text("\n".join(["x,<script>", *rows]))
    page, _ = open_report("compare", table, "-m", "nb", "--header")
    assert page.title() == page.inner_text("h1") == "nb on <i>a&b.csv"
    assert f'<script> "{TEXT_WITH_MARKUP}"' in page.inner_text("header")
    assert page.locator(".matrix tbody th").all_inner_texts() == [TEXT_WITH_MARKUP, "</td>"]
    assert page.locator("img, script").count() == 0


def test_chart_labels_are_not_parsed_as_html_or_mathtext(browser):
    ranks = {TEXT_WITH_MARKUP: 1.2, "$b$": 2.0, "c": 2.8}
    friedman = FriedmanTest(statistic=1, p_value=0.1, critical_difference=1)
    leaderboard = Leaderboard(list(ranks), [], {}, mean_ranks=ranks, friedman=friedman)
    with browser.new_page() as page:
        page.set_content(render_critical_difference(leaderboard, dict.fromkeys(ranks, "red")))
        labels = set(page.locator("text").all_text_contents())
        assert {f"{TEXT_WITH_MARKUP}  1.20", "$b$  2.00"} < labels
