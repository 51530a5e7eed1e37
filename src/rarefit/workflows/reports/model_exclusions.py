"""The model report's table of columns and rows that were excluded from training."""

from collections import defaultdict
from collections.abc import Iterator

from rarefit.data.schema.explicit_roles import resolve_column_indices, resolve_explicit_roles
from rarefit.data.schema.options import ColumnOptions
from rarefit.messages import format_count
from rarefit.training.result import TrainingResult
from rarefit.training.training_set import LabeledTable
from rarefit.workflows.reports.document import render_table
from rarefit.workflows.reports.markup import Html, render_tag


def render_exclusions(
    result: TrainingResult, labeled_table: LabeledTable, column_options: ColumnOptions
) -> Html:
    """Render what `result` excludes from `labeled_table`, the input as it was loaded."""
    names_by_reason: dict[str, list[str]] = defaultdict(list)
    for name, reason in _iter_excluded_columns(result, labeled_table, column_options):
        names_by_reason[reason].append(name)
    exclusions = [(", ".join(names), reason) for reason, names in names_by_reason.items()]
    exclusions += [
        (format_count(row_count, "row"), reason)
        for reason, row_count in _count_excluded_rows(result, labeled_table).items()
        if row_count > 0
    ]
    if not exclusions:
        return render_tag("p.note", "None: every row and every column was used in training.")
    rows = [
        render_tag("tr", render_tag("th.text", subject), render_tag("td.text", reason))
        for subject, reason in exclusions
    ]
    header = [render_tag("th.text", "Excluded"), render_tag("th.text", "Reason")]
    return render_table(header, rows, "exclusions")


def _iter_excluded_columns(
    result: TrainingResult, labeled_table: LabeledTable, column_options: ColumnOptions
) -> Iterator[tuple[str, str]]:
    """Yield the name of each excluded column and the reason."""
    table, metadata = labeled_table.table, result.metadata
    assert table is not None
    explicit_roles = resolve_explicit_roles(table, column_options)
    history = result.schema.history
    entities = history.entities if history else column_options.entities
    for index, field in enumerate(result.schema.input_columns):
        if field.role in ("feature", "target") or field.name == result.schema.entity_key_column:
            continue
        if field.name in entities:
            reason = "An --entity: its values are only used to find its other rows."
        elif field.is_personal:
            reason = "A personal identifier, which is neither stored nor used as a feature."
        elif field.role == "id":
            reason = "A row id, which does not generalize to new rows."
        elif field.role == "group":
            reason = "The group column: each group's rows stayed on one side of every split."
        elif field.name == metadata.weight_column:
            reason = "The sample weights."
        elif field.name == metadata.time_column:
            reason = "The time column: new rows will be outside its training range."
        elif field.name in metadata.time_proxies:
            reason = "A proxy for time: new rows will have unseen values."
        elif index in resolve_column_indices(table, column_options.ignore):
            reason = "Excluded with --ignore."
        elif index in explicit_roles:
            reason = "The file declares that it is not a feature."
        else:
            reason = "All values are missing."
        yield field.name, reason


def _count_excluded_rows(result: TrainingResult, labeled_table: LabeledTable) -> dict[str, int]:
    """Return the number of excluded rows by reason."""
    assert labeled_table.table is not None
    loaded_count, weights = len(labeled_table.dataset), labeled_table.dataset.weights
    immature_count = result.metadata.immature_row_count
    unsampled_count = int(labeled_table.class_counts.sum()) - loaded_count
    redundant_count = loaded_count - sum(result.metadata.training_class_counts) - immature_count
    return {
        "The label is missing.": len(labeled_table.table) - loaded_count,
        "The large classes were subsampled to fit in memory.": unsampled_count,
        "They are too recent for their labels to be complete.": immature_count,
        "Duplicates or synthetic rows, which would overestimate the metrics.": redundant_count,
        "Their weight is 0.": 0 if weights is None else int((weights == 0).sum()),
    }
