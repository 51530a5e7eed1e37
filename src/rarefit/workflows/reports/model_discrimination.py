"""The model report's table of AUC, Gini, KS and Brier score, beside a baseline."""

import math

from rarefit.errors import RarefitError
from rarefit.messages import format_weight
from rarefit.metrics.classification import compute_score_metrics
from rarefit.training.cross_validation import OutOfFoldPredictions
from rarefit.training.reference_scores import predict_baseline, predict_training_rows
from rarefit.training.result import TrainingResult
from rarefit.training.training_set import TrainingSet
from rarefit.workflows.reports.document import render_table
from rarefit.workflows.reports.markup import Html, join_html, render_tag

_METRIC_TITLES = {
    "ap": "Average precision",
    "auc": "ROC AUC",
    "gini": "Gini",
    "ks": "KS",
    "brier": "Brier score",
}


def render_discrimination(result: TrainingResult, training_set: TrainingSet) -> Html:
    """Render the metrics on held-out and training rows, and those of a logistic regression."""
    rows = [
        _render_row("This model, held-out rows", result.fitted.validation_predictions),
        _render_row("This model, training rows", predict_training_rows(result, training_set)),
    ]
    notes = ["Far better metrics on the training rows than on the held-out rows show overfitting."]
    if result.schema.history:
        notes.append("The earliest training rows have little history, which lowers their metrics.")
    try:
        baseline = predict_baseline(result, training_set)
    except RarefitError as error:
        notes.append(f"The logistic regression could not be fitted: {error}")
    else:
        rows.append(_render_row("Logistic regression, held-out rows", baseline))
        notes.append("The logistic regression has the same features and splits.")
    if len(result.schema.classes) > 2:
        notes.append("The Brier score is summed over classes, and the rest are averaged.")
    titles = [render_tag("th", title) for title in ("Rows", *_METRIC_TITLES.values())]
    table = render_table([render_tag("th.text", "Scores"), titles], rows, "discrimination")
    return join_html([_render_intervals(result), table, render_tag("p.note", " ".join(notes))])


def _render_intervals(result: TrainingResult) -> Html:
    estimate = result.model.metadata.estimate
    assert estimate is not None
    metrics, intervals = estimate.metrics, estimate.intervals
    (auc_low, auc_high), (lift_low, lift_high) = intervals["auc"], intervals["lift"]
    text = (
        f"Expect a ROC AUC of {metrics['auc']:.3f} (95% interval: {auc_low:.2f} to {auc_high:.2f}),"
        f" and an average precision of {metrics['lift']:,.1f} times the base rate"
        f" ({lift_low:,.1f} to {lift_high:,.1f})."
    )
    return render_tag("p", text, id="auc")


def _render_row(title: str, predictions: OutOfFoldPredictions) -> Html:
    metrics = compute_score_metrics(predictions.y, predictions.scores, predictions.weights)
    cells = [format_weight(predictions.sample_weight.sum())]
    for name in _METRIC_TITLES:
        decimals = 4 if name == "brier" else 3
        cells.append("\u2013" if math.isnan(metrics[name]) else f"{metrics[name]:.{decimals}f}")
    return render_tag(
        "tr", render_tag("th.text", title), [render_tag("td", cell) for cell in cells]
    )
