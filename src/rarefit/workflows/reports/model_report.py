"""The report of `train`: a model's purpose, expected performance and validation, for sign-off."""

from collections.abc import Mapping, Sequence

from rarefit.data.schema.options import ColumnOptions
from rarefit.messages import format_count, quote_value
from rarefit.metrics.baselines import compute_base_rate, describe_expected_counts
from rarefit.models.metadata import Estimate
from rarefit.models.model import Model
from rarefit.models.postprocessing.costs import describe_costs
from rarefit.training.result import TrainingResult
from rarefit.training.training_set import LabeledTable, TrainingSet
from rarefit.workflows.compare.summary import format_percent
from rarefit.workflows.reports.document import render_document, render_glossary, render_warnings
from rarefit.workflows.reports.markup import Html, join_html, render_tag
from rarefit.workflows.reports.matrices import render_confusion_matrix
from rarefit.workflows.reports.model_composition import describe_decision_rule, render_composition
from rarefit.workflows.reports.model_discrimination import render_discrimination
from rarefit.workflows.reports.model_exclusions import render_exclusions
from rarefit.workflows.reports.model_features import render_feature_importance
from rarefit.workflows.reports.model_history import render_history_inputs
from rarefit.workflows.reports.model_periods import render_period_results
from rarefit.workflows.reports.model_provenance import Provenance, render_provenance
from rarefit.workflows.reports.model_results import render_ranking_quality
from rarefit.workflows.reports.segments import render_segment_tables

_MIN_RELIABLE_CLASS_ROWS = 50  # held-out rows of the rarest class; fewer get a warning
_GLOSSARY_TERMS = (
    *("Recall", "Precision", "Average precision"),
    *("ROC AUC", "Gini", "KS", "Brier score"),
    *("Lift", "95% interval", "Held-out rows"),
)
# The title and the caption of each headline metric.
_METRIC_TILES = {
    "recall": ("Recall", "of actual positives are found"),
    "precision": ("Precision", "of alerts are actual positives"),
    "ap": ("Average precision", "over all thresholds"),
}


def render_model_report(
    result: TrainingResult,
    training_set: TrainingSet,
    labeled_table: LabeledTable,
    column_options: ColumnOptions,
    provenance: Provenance,
    warnings: Sequence[str] = (),
) -> str:
    """Render `result`, which must have a validation estimate, as a self-contained HTML document.

    `labeled_table` is the input as it was loaded, before any row or column was excluded to give
    `training_set`.
    """
    model, estimate = result.model, result.model.metadata.estimate
    assert estimate is not None and labeled_table.table is not None
    schema, is_binary = model.schema, len(model.schema.classes) == 2
    is_walk_forward = result.fitted.validation_predictions.times is not None
    signature_lines = [render_tag("p", label) for label in ("Name", "Signature", "Date")]
    sections = {
        "Expected performance": join_html(
            [_render_metric_tiles(estimate, is_binary), _render_size_warning(model, estimate)]
        ),
        "Validation": _render_validation(model, estimate, is_walk_forward=is_walk_forward),
        "Discrimination and baseline": render_discrimination(result, training_set),
        "Results by number of rows reviewed": render_ranking_quality(result),
        "Results by period": render_period_results(result, training_set, labeled_table.table),
        "Results by segment": estimate.segments and render_segment_tables(estimate.segments),
        "Feature importance": render_feature_importance(result),
        "History needed for scoring": render_history_inputs(schema),
        "Excluded columns and rows": render_exclusions(result, labeled_table, column_options),
        "Model composition": render_composition(result),
        "Reproducing the model": render_provenance(provenance, model.metadata),
        "Sign-off": render_tag("div.sign-off", signature_lines),
    }
    return _render_page(model, estimate, sections, warnings)


def _render_page(
    model: Model, estimate: Estimate, sections: Mapping[str, object], warnings: Sequence[str]
) -> str:
    """Render the title, the verdict and the `sections` that are not empty, by their headings."""
    target, classes = model.schema.target or "", model.schema.classes
    title = f"Predicting {target}"
    if len(classes) == 2:
        title = f"Finding rows where {target} is {quote_value(classes[1])}"
    header = render_tag(
        "header",
        render_tag("p.brand", "rarefit model"),
        render_tag("h1", title),
        render_tag("p", _describe_task(model)),
    )
    verdict = render_tag(
        "div.verdict",
        render_tag("p", _describe_performance(model, estimate), id="verdict"),
        render_tag("p", _describe_scores(model)),
    )
    body = [
        render_tag("section", render_tag("h2", heading), content)
        for heading, content in sections.items()
        if content
    ]
    glossary = render_glossary(_GLOSSARY_TERMS)
    footer = render_tag("footer", render_tag("h2", "How to read this"), glossary)
    main = render_tag("main", header, verdict, render_warnings(warnings), body, footer)
    return render_document(title, main)


def _describe_task(model: Model) -> str:
    class_counts, classes = model.metadata.class_counts, model.schema.classes
    row_count = sum(class_counts)
    derived_count = len(model.schema.derived_features)
    inputs = format_count(len(model.schema.features) - derived_count, "column")
    if derived_count:
        inputs += f" and {format_count(derived_count, 'history feature')}"
    training = f"It was trained on {format_count(row_count, 'row')} of {model.metadata.source}"
    if len(classes) > 2:
        return f"This model predicts one of {len(classes)} classes from {inputs}. {training}."
    positive_rate = format_percent(class_counts[1] / row_count)
    return (
        f"This model scores each new row for the positive class, {quote_value(classes[1])}, from"
        f" {inputs}. {training}, of which {class_counts[1]:,} ({positive_rate}) were positive."
    )


def _describe_performance(model: Model, estimate: Estimate) -> str:
    matrix = estimate.confusion
    if len(matrix) == 2:
        return describe_expected_counts(matrix, model.schema.classes[1])
    correct_count = 1000 * matrix.trace() / matrix.sum()
    majority_count = 1000 * matrix.sum(axis=1).max() / matrix.sum()
    return (
        f"Of every 1,000 rows, the model classifies about {correct_count:,.0f} correctly; always"
        f" predicting the majority class would get {majority_count:,.0f}."
    )


def _describe_scores(model: Model) -> str:
    sentences = [describe_decision_rule(model)]
    if model.pipeline.calibration:
        sentences.append("Scores are calibrated probabilities.")
    else:
        sentences.append("Scores are not calibrated.")
    for name, direction in model.metadata.monotone.items():
        change = "decreases" if direction == "up" else "increases"
        sentences.append(f"The score never {change} as {quote_value(name)} increases.")
    return " ".join(sentences)


def _render_metric_tiles(estimate: Estimate, is_binary: bool) -> Html:
    base_rate = compute_base_rate(estimate.confusion)
    tiles = []
    for metric, (title, caption) in _METRIC_TILES.items():
        value, (low, high) = estimate.metrics[metric], estimate.intervals[metric]
        format_spec = ".2f" if metric == "ap" else ".0%"
        tile = render_tag(
            "div",
            render_tag("small", title),
            render_tag("b", format(value, format_spec), id=metric),
            render_tag("p", caption if is_binary else "on average over classes"),
            render_tag("small", f"95% interval: {low:{format_spec}} to {high:{format_spec}}"),
            render_tag("p.lift", "" if metric == "recall" else f"lift {value / base_rate:,.1f}x"),
        )
        tiles.append(tile)
    return render_tag("div.tiles", tiles)


def _render_size_warning(model: Model, estimate: Estimate) -> Html:
    """Warn if the rarest class is small. A weighted matrix has no row counts to check."""
    class_counts = estimate.confusion.sum(axis=1)
    minority_count = class_counts[class_counts > 0].min()
    if minority_count >= _MIN_RELIABLE_CLASS_ROWS or model.metadata.weight_column:
        return Html("")
    return render_tag(
        "p.warning",
        f"Only {minority_count:,.0f} held-out rows are of the rarest class, so these metrics are"
        " imprecise.",
    )


def _render_validation(model: Model, estimate: Estimate, *, is_walk_forward: bool) -> Html:
    metadata = model.metadata
    sentences = [f"Held out {estimate.protocol}."]
    if metadata.objective and not model.pipeline.decision.costs:
        sentences.append("Each row was evaluated with a threshold tuned on other rows.")
    if metadata.weight_column:
        sentences.append(f"Every count is weighted by {quote_value(metadata.weight_column)}.")
    entity = quote_value(metadata.entity_column or "")
    for population, metrics in estimate.entities.items():
        sentences.append(f"For a {population} {entity}, average precision is {metrics['ap']:.2f}.")
    if estimate.cost:
        sentences.append(describe_costs(estimate.cost))
    if is_walk_forward:
        sentences.append(
            "The intervals are for the next period: they allow for variation between periods and"
            " for a base rate that moves as it has so far."
        )
    else:
        sentences.append("The metrics hold only while new rows are distributed as these are.")
    if estimate.decay:
        sentences.append(estimate.decay.format_advice(metadata.time_column or ""))
    matrix = render_confusion_matrix(estimate.confusion, model.schema.classes)
    return render_tag("div.side-by-side", render_tag("p", " ".join(sentences)), matrix)
