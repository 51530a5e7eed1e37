"""Sections of the model report on held-out rows: gains, thresholds and calibration."""

import numpy as np

from rarefit.arrays import Floats
from rarefit.messages import format_weight, quote_value
from rarefit.metrics.curves import ThresholdCurve, compute_curve
from rarefit.metrics.gains import GainsTable, compute_calibration_bins
from rarefit.models.score_reference import get_negative_class, select_positive_score
from rarefit.training.result import TrainingResult
from rarefit.workflows.compare.summary import format_percent
from rarefit.workflows.reports import charts
from rarefit.workflows.reports.document import render_panel, render_table
from rarefit.workflows.reports.markup import Html, join_html, render_tag

_REVIEW_FRACTIONS = np.array([0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5])
_MIN_ROWS_PER_POINT = 10  # in the gains table and the threshold chart
_POSITIVES_PER_BIN, _MIN_BINS, _MAX_BINS = 15, 3, 10  # in the calibration chart
_BLUE, _ORANGE = charts.COLORS[:2]


def render_ranking_quality(result: TrainingResult) -> Html:
    """Render the gains table and the gains, threshold and calibration charts.

    For a multiclass model, every class but the majority class counts as positive.
    """
    predictions, class_counts = result.fitted.validation_predictions, result.metadata.class_counts
    negative_class = get_negative_class(class_counts)
    is_positive = predictions.y != negative_class
    note = "Held-out rows, in descending order of score."
    if len(class_counts) > 2:
        negative_label = quote_value(result.schema.classes[negative_class])
        note += f" Here a positive is a row of any class but {negative_label}."
    scores = select_positive_score(predictions.scores, class_counts)
    curve = compute_curve(is_positive, scores, predictions.weights)

    gains = GainsTable.from_curve(curve, np.linspace(0, 1, 401))
    gains_chart = charts.render_line_chart(
        {"": (gains.fractions, gains.recall)},
        {"": _BLUE},
        ("Fraction of rows reviewed", "Recall"),
        baseline=(0, 1),
    )

    bin_count = int(np.clip(is_positive.sum() // _POSITIVES_PER_BIN, _MIN_BINS, _MAX_BINS))
    mean_scores, positive_rates = compute_calibration_bins(
        is_positive, scores, predictions.sample_weight, bin_count
    )
    axis_limit = charts.round_axis_limit(max(mean_scores.max(), positive_rates.max()))
    calibration_chart = charts.render_line_chart(
        {"": (mean_scores, positive_rates)},
        {"": _BLUE},
        ("Mean score", "Positive rate"),
        baseline=(0, 1),
        show_markers=True,
        axis_limits=(axis_limit, axis_limit),
    )

    max_threshold = np.sort(scores)[-_MIN_ROWS_PER_POINT:][0]
    panels = [
        render_panel("Gains", "Highest scores first. Dashed: random order.", gains_chart),
        _render_threshold_panel(curve, max_threshold, result.model.threshold_),
        render_panel("Calibration", "Dashed: perfect calibration.", calibration_chart),
    ]
    min_row_count = min(_MIN_ROWS_PER_POINT, len(scores) / 2)
    fractions = _REVIEW_FRACTIONS[_REVIEW_FRACTIONS * len(scores) >= min_row_count]
    table = _render_gains_table(curve, fractions)
    return join_html([render_tag("p.note", note), table, render_tag("div.charts", panels)])


def _render_gains_table(curve: ThresholdCurve, fractions: Floats) -> Html:
    gains = GainsTable.from_curve(curve, fractions)
    rows = []
    for index, fraction in enumerate(fractions):
        values = (
            format_weight(gains.row_counts[index]),
            format_weight(gains.true_positives[index]),
            f"{gains.recall[index]:.0%}",
            f"{gains.true_positives[index] / gains.row_counts[index]:.0%}",
            f"{gains.recall[index] / fraction:.1f}x",
            f"{gains.thresholds[index]:.3g}",
        )
        cells = [render_tag("td", value) for value in values]
        rows.append(render_tag("tr", render_tag("th.text", format_percent(fraction)), cells))
    titles = "Rows", "True positives", "Recall", "Precision", "Lift", "Threshold"
    header = [render_tag("th.text", "Top scores"), [render_tag("th", title) for title in titles]]
    return render_table(header, rows, "gains")


def _render_threshold_panel(
    curve: ThresholdCurve, max_threshold: float, model_threshold: float | None
) -> Html:
    """Plot precision and recall up to `max_threshold`, or to `model_threshold` if it is higher."""
    upper_limit = min(max(max_threshold, model_threshold or 0, 1e-6), curve.thresholds[0])
    thresholds = np.linspace(0, upper_limit, 201)
    indices = np.searchsorted(-curve.thresholds, -thresholds, "right") - 1  # they descend
    chart = charts.render_line_chart(
        {
            "precision": (thresholds, curve.precision[indices]),
            "recall": (thresholds, curve.recall[indices]),
        },
        {"precision": _BLUE, "recall": _ORANGE},
        ("Threshold", "Precision and recall"),
        baseline=None,
        axis_limits=(charts.round_axis_limit(max(thresholds[-1], model_threshold or 0)), 1),
        vertical_line=model_threshold,
        show_legend=True,
    )
    if model_threshold is None:
        return render_panel("By threshold", "With one threshold for all rows.", chart)
    return render_panel("By threshold", "Dashed: the model's threshold.", chart)
