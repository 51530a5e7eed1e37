"""Describe a model as text, tables and JSON, for `train` and `inspect`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rarefit.cli.segments import show_segments
from rarefit.cli.terminal import make_plain_text, make_table
from rarefit.errors import OptionRef
from rarefit.messages import format_count, format_weight, quote_value
from rarefit.metrics.baselines import compute_base_rate, describe_expected_counts
from rarefit.metrics.names import METRICS
from rarefit.models.explain.history_inputs import build_history_json
from rarefit.models.metadata import Estimate
from rarefit.models.model import Model
from rarefit.models.persistence.migrations import FORMAT_VERSION
from rarefit.models.postprocessing.costs import describe_costs

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

_METRIC_TITLES = METRICS | {"auc": "ROC AUC"}
_MAX_HEADING_WIDTH = 70  # characters; a wider confusion matrix is summarized by class


def describe_method(model: Model) -> str:
    """Return a phrase such as `auto (30 members) on 1,000 rows and 20 columns`."""
    metadata = model.metadata
    members = f" ({format_count(metadata.member_count, 'member')})" if metadata.member_count else ""
    rows = format_count(sum(metadata.training_class_counts), "row")
    columns = format_count(len(model.schema.features), "column")
    return f"{metadata.method}{members} on {rows} and {columns}"


def describe_decision(model: Model) -> str:
    """Return a sentence on whether scores are calibrated, and how they become predictions."""
    scores = f"Scores are {'probabilities' if model.pipeline.calibration else 'not calibrated'}"
    objective = f" ({model.metadata.objective})" if model.metadata.objective else ""
    if model.pipeline.decision.costs:
        return f"{scores}; each row has its own threshold{objective}."
    if (threshold := model.threshold_) is None:
        weighting = ", after class weights" if objective else ""
        return f"{scores}; the class with the highest is predicted{weighting}{objective}."
    return f"{scores}; threshold {threshold}{objective}."


def get_entity_effect_column(model: Model) -> str | None:
    """Return the name of the column whose entity effects the model stores."""
    effects = model.pipeline.entity_effects
    return model.schema.features[effects.key_index].name if effects else None


def describe_entity_effects(model: Model, column_name: str) -> str:
    """Return a notice that the model stores a risk for each value of `column_name`."""
    notice = f"The model stores a risk for each {quote_value(column_name)}"
    if column_name in model.schema.personal_names:
        return f"{notice}, which anyone with the model and an id can look up."
    option = OptionRef("id" if model.schema.entity_key_column else "ignore", column_name)
    return f"{notice}; {option} turns that off."


def rank_features(model: Model) -> list[int]:
    """Return the feature indices, most important first."""
    return np.argsort(-model.metadata.feature_importances, kind="stable").tolist()


def show_estimate(model: Model, estimate: Estimate, console: Console) -> None:
    """Print the validation protocol, the metrics, the confusion matrix and any segments."""

    def print_paragraph(text: str) -> None:
        console.print(make_plain_text(text), "", sep="\n", soft_wrap=True)

    classes = model.schema.classes
    averaging = ", averaged over classes" if len(classes) > 2 else ""
    print_paragraph(f"Held out {estimate.protocol}.")
    console.print(f"Expected on new data, from held-out rows{averaging}:", style="bold")
    console.print(_build_metrics_table(estimate), "")
    if len(classes) == 2:
        print_paragraph(describe_expected_counts(estimate.confusion, classes[1]))
    if estimate.decay:
        print_paragraph(estimate.decay.format_advice(model.metadata.time_column or ""))
    if estimate.entities:
        print_paragraph(_describe_entity_metrics(model, estimate))
    console.print(_build_confusion_table(estimate, classes), "")
    if estimate.cost:
        print_paragraph(describe_costs(estimate.cost))
    show_segments(estimate.segments, console)


def _build_metrics_table(estimate: Estimate) -> Table:
    table, base_rate = make_table("", "", "", ""), compute_base_rate(estimate.confusion)
    table.columns[3].justify = "left"
    intervals = dict(estimate.intervals)
    lift_bounds = intervals.pop("lift", None)  # a model of an earlier release has none
    for name, (low, high) in intervals.items():
        interval = make_plain_text(f"95%: {low:.2f} to {high:.2f}", "dim")
        value = estimate.metrics[name]
        lift = f"lift {value / base_rate:,.1f}x" if name in ("ap", "precision") else ""
        if name == "ap" and lift_bounds:
            lift += " ({:,.1f} to {:,.1f})".format(*lift_bounds)
        table.add_row(f"  {_METRIC_TITLES.get(name, name)}", f"{value:.3f}", interval, lift)
    return table


def _build_confusion_table(estimate: Estimate, classes: Sequence[str]) -> Table:
    """Of two classes, the positive one comes first."""
    order = [1, 0] if len(classes) == 2 else list(range(len(classes)))
    matrix = estimate.confusion[np.ix_(order, order)]
    headings = [f"predicted {classes[index]}" for index in order]
    if len(classes) > 2 and len("  ".join(headings)) > _MAX_HEADING_WIDTH:
        correct = matrix.diagonal()
        headings = ["true positives", "false negatives", "false positives"]
        matrix = np.column_stack([correct, matrix.sum(1) - correct, matrix.sum(0) - correct])
    table = make_table("", *headings)
    for index, row in zip(order, matrix, strict=True):
        table.add_row(make_plain_text(f"  actual {classes[index]}"), *map(format_weight, row))
    return table


def _describe_entity_metrics(model: Model, estimate: Estimate) -> str:
    """The estimate is for "new" or for "known" entities, whichever has the lower AP."""
    worse, better = sorted(estimate.entities, key=lambda kind: estimate.entities[kind]["ap"])
    column, metrics = quote_value(model.metadata.entity_column or ""), estimate.entities[better]
    names = [name for name in estimate.intervals if name != "lift"]
    values = ", ".join(f"{_METRIC_TITLES[name]} {metrics[name]:.3f}" for name in names)
    hint = " If all future rows will be of known ones, pass --group none." if worse == "new" else ""
    return f"That is for a {worse} {column}. For a {better} one: {values}.{hint}"


def build_model_json(model: Model) -> dict[str, Any]:
    """Return the output of `--json`, whose keys are a released interface."""
    schema, metadata = model.schema, model.metadata
    names, selection_rates = schema.feature_names, metadata.selection_rates
    return {
        "format": FORMAT_VERSION,
        "version": metadata.version,
        "method": metadata.method,
        "settings": metadata.settings,
        "seed": metadata.seed,
        "members": metadata.member_count,
        "source": metadata.source,
        "rows": sum(metadata.class_counts),
        "rows_used": sum(metadata.training_class_counts),
        "target": schema.target,
        "positive": schema.positive,
        "classes": dict(zip(schema.classes, metadata.class_counts, strict=True)),
        "columns": [
            {"name": field.name, "kind": field.kind, "role": field.role}
            for field in schema.input_columns
        ],
        "personal": schema.personal_names,
        "time": metadata.time_column,
        "label_delay": metadata.label_delay,
        "immature_rows": metadata.immature_row_count,
        "time_proxies": list(metadata.time_proxies),
        "group": schema.group or metadata.entity_column,
        "history": get_entity_effect_column(model),
        "history_features": build_history_json(schema),
        "weight": metadata.weight_column,
        "monotone": metadata.monotone,
        "calibrated": model.pipeline.calibration is not None,
        "threshold": model.threshold_,
        "aim": metadata.objective or None,
        "importance": {
            names[index]: float(metadata.feature_importances[index])
            for index in rank_features(model)
        },
        "selected": None
        if selection_rates is None
        else dict(zip(names, selection_rates.tolist(), strict=True)),
        "estimate": model.estimate_,
    }
