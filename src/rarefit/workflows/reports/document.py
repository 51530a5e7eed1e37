"""Components that both reports share: the document, glossary, warnings, tables and figures."""

from collections.abc import Iterable, Mapping
from importlib.resources import files

from rarefit.workflows.reports.markup import Html, render_tag

_META_TAGS = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy"'
    " content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_GLOSSARY = {
    "Recall": "The fraction of actual positives that are predicted positive.",
    "Precision": "The fraction of predicted positives that are actual positives.",
    "F1": "The harmonic mean of precision and recall. Macro F1 averages it over all classes.",
    "Average precision": "Precision averaged over all thresholds, which measures how well the "
    "scores rank positives first. Random scores get about the base rate; a perfect ranking gets 1.",
    "ROC AUC": "The probability that a positive row scores higher than a negative row. "
    "Random scores get 0.5.",
    "Gini": "Twice the ROC AUC, minus 1. Random scores get 0.",
    "KS": "The Kolmogorov-Smirnov statistic: the largest difference between recall and the false "
    "positive rate at any threshold.",
    "Brier score": "The mean squared error of the scores, read as probabilities. Lower is better.",
    "Lift": "Precision divided by the base rate: how many times more positives are found than in "
    "a random sample of the same size.",
    "95% interval": "The range in which the metric should lie on new rows: for dated "
    "rows, in the next period.",
    "Held-out rows": "Rows scored by a model that was not trained on them, as new rows would be.",
}


def render_document(title: str, main: Html) -> str:
    """Wrap `main` in an HTML document that has no scripts and loads no external resources."""
    stylesheet = Html(files(__package__).joinpath("style.css").read_text("utf-8"))
    head = render_tag(
        "head", _META_TAGS, render_tag("title", title), render_tag("style", stylesheet)
    )
    return f"<!doctype html>\n{render_tag('html', head, render_tag('body', main), lang='en')}\n"


def render_glossary(terms: Iterable[str]) -> Html:
    definitions = [
        render_tag("div", render_tag("dt", term), render_tag("dd", _GLOSSARY[term]))
        for term in terms
    ]
    return render_tag("dl", definitions)


def render_warnings(warnings: Iterable[str]) -> Html:
    """Render the section that lists a run's warnings, or nothing if there are none."""
    paragraphs = [render_tag("p.warning", warning) for warning in warnings]
    if not paragraphs:
        return Html("")
    return render_tag("section", render_tag("h2", "Warnings"), paragraphs, id="warnings")


def render_table(header_cells: object, rows: object, css_class: str = "") -> Html:
    """Render a table that scrolls horizontally on a narrow screen."""
    header = render_tag("thead", render_tag("tr", header_cells))
    table = render_tag(f"table.{css_class}", header, render_tag("tbody", rows))
    return render_tag("div.scroll", table)


def render_properties(properties: Mapping[str, str], table_id: str) -> Html:
    """Render a table with a row for each name whose value is not empty."""
    rows = [
        render_tag("tr", render_tag("th.text", name), render_tag("td.text", value))
        for name, value in properties.items()
        if value
    ]
    return render_tag("table.properties", render_tag("tbody", rows), id=table_id)


def render_panel(title: str, subtitle: str, markup: str) -> Html:
    """Render a captioned figure. `markup` is inserted without escaping."""
    caption = render_tag("figcaption", render_tag("b", title), render_tag("small", subtitle))
    return render_tag("figure", caption, Html(markup))
