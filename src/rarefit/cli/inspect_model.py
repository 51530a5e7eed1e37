"""`rarefit inspect MODEL`: a model's metadata, estimate and feature importances."""

from functools import partial

from rich.console import Console

from rarefit.cli import model_summary
from rarefit.cli.terminal import make_console, make_plain_text, make_table
from rarefit.data.parsers.dates import format_date
from rarefit.data.parsers.parse_format import ParseFormat
from rarefit.messages import format_list
from rarefit.models.explain.history_inputs import describe_history_inputs
from rarefit.models.explain.tree_rules import format_tree_rules
from rarefit.models.model import Model

_BAR_WIDTH = 24
_MAX_LISTED_COLUMNS = 30


def show_model(model: Model) -> None:
    console = make_console()
    _show_metadata(model, console)
    if model.metadata.estimate:
        model_summary.show_estimate(model, model.metadata.estimate, console)
    else:
        console.print("\nThe model has no validation estimate; train --estimate adds one.\n")
    _show_importance(model, console)
    features = model.pipeline.get_input_fields(model.schema.features)
    lines = format_tree_rules(
        model.pipeline.predictor,
        model.pipeline.encoder,
        [field.name for field in features],
        [field.display_categories for field in features],
        model.schema.classes,
        [
            partial(_format_threshold_date, field.parse_format) if field.kind == "date" else None
            for field in features
        ],
    )
    if lines:
        console.print("\nRules:", style="bold")
        console.out("\n".join(make_plain_text(line).plain for line in lines))


def _show_metadata(model: Model, console: Console) -> None:
    schema, metadata = model.schema, model.metadata
    classes = [
        f"{label} {count:,}" + (f" ({used_count:,} used)" if used_count != count else "")
        for label, count, used_count in zip(
            schema.classes, metadata.class_counts, metadata.training_class_counts, strict=True
        )
    ]
    entities = schema.history.entities if schema.history else ()
    excluded_names = schema.get_names_by_role("text") + schema.get_names_by_role("ignored")
    properties = {
        "Method": model_summary.describe_method(model),
        "Options": "; ".join([*metadata.describe_settings(), f"seed {metadata.seed}"]),
        "Trained on": f"{metadata.source}, by rarefit {metadata.version}",
        "Target": schema.target,
        "Positive": schema.positive,
        "Classes": ", ".join(classes),
        "Ids": format_list(schema.id_names),
        "Personal": format_list(schema.personal_names),
        "Time": metadata.time_column,
        "Label delay": metadata.label_delay if metadata.time_column else None,
        "Group": schema.group or metadata.entity_column,
        "Entity effects": model_summary.get_entity_effect_column(model),
        "Entities": format_list(entities),
        "Excluded": format_list([name for name in excluded_names if name not in entities]),
        "Weight": metadata.weight_column,
        "Monotone": ", ".join(
            f"{name}={direction}" for name, direction in metadata.monotone.items()
        ),
        "Decision": model_summary.describe_decision(model),
    }
    table = make_table("", "", left=2)
    for name, value in properties.items():
        if value:
            table.add_row(make_plain_text(name, "bold"), make_plain_text(value))
    for flag, description in describe_history_inputs(schema):
        table.add_row(make_plain_text(f"Needs {flag}", "bold"), make_plain_text(description))
    console.print(table)


def _show_importance(model: Model, console: Console) -> None:
    importance, selection_rates = model.metadata.feature_importances, model.metadata.selection_rates
    table = make_table(
        "Column", "Importance", "", *([] if selection_rates is None else ["Selected by"])
    )
    table.columns[2].justify = "left"
    order = model_summary.rank_features(model)
    for index in order[:_MAX_LISTED_COLUMNS]:
        bar = make_plain_text(
            "█" * round(_BAR_WIDTH * importance[index] / (importance.max() or 1)), "cyan"
        )
        rate_cells = [] if selection_rates is None else [f"{selection_rates[index]:.0%}"]
        table.add_row(
            make_plain_text(model.schema.features[index].name),
            f"{importance[index]:.1%}",
            bar,
            *rate_cells,
        )
    console.print(table)
    if len(order) > _MAX_LISTED_COLUMNS:
        console.print(f"and {len(order) - _MAX_LISTED_COLUMNS:,} more, which --json lists.")


def _format_threshold_date(parse_format: ParseFormat, days: float) -> str:
    return format_date(days, parse_format, with_time=bool(days % 1))
