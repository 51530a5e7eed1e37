"""The model report's section on the history and related tables that scoring needs."""

from rarefit.data.schema.schema import Schema
from rarefit.messages import format_count, quote_value
from rarefit.models.explain.history_inputs import describe_history_inputs
from rarefit.workflows.reports.document import render_table
from rarefit.workflows.reports.markup import Html, join_html, render_tag


def render_history_inputs(schema: Schema) -> Html:
    """Render the tables from which the features of `schema` are computed; empty without any."""
    if schema.history is None:
        return Html("")
    entities = " or ".join(map(quote_value, schema.history.entities))
    note = (
        f"{format_count(len(schema.derived_features), 'feature is', 'features are')} computed for"
        f" each row from other rows with the same {entities}. An event"
        " counts only if it is earlier than the row, and a label only once its delay has passed."
        " The model stores none of these rows, so every scoring run needs these tables."
    )
    rows = [
        render_tag("tr", render_tag("th.text", flag), render_tag("td.text", description))
        for flag, description in describe_history_inputs(schema)
    ]
    header = [render_tag("th.text", "Option"), render_tag("th.text", "Contents")]
    return join_html([render_tag("p.note", note), render_table(header, rows, "history")])
