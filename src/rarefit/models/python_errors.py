"""Rendering of an error's option references as the keyword arguments of the Python API.

This is part of the Python front end. It is not in `api` because `Model` uses it too.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import groupby
from string.templatelib import Interpolation, Template

from rarefit.errors import OptionRef, RarefitError, Text, iter_options, join_hints, render_text

# The options of `Classifier` and of the scoring methods. A test compares them with the signature.
MODEL_KEYWORDS = frozenset(
    {"method", "positive", "optimize", "min_recall", "min_precision", "capacity", "cost"}
    | {"calibrate", "monotone", "estimate", "by", "weight", "time", "label_delay", "group", "ids"}
    | {"ignore", "feature", "categorical", "numeric", "text", "allow_blank"}
    | {"entity", "related_time", "history", "related", "estimator"}
)
# The hint that replaces advice to pass an option, if the caller has no such keyword.
_ALTERNATIVE_HINTS = {
    "missing": "To treat a value as missing, replace it with NaN in the input.",
    "decimal": "If the column is text, convert it to a numeric dtype first.",
    "date_order": "To set the date format, convert the column with pandas.to_datetime first.",
    "timezone": "To set the time zone, use Series.dt.tz_localize or Series.dt.tz_convert.",
    "numeric": "To read a column as numbers, convert it with pandas.to_numeric first.",
    "categorical": 'To read a column as categories, convert it with astype("category") first.',
    "ignore": "To exclude a column, drop it from the input.",
    "list_methods": "The command `rarefit train --list-methods` shows them all.",
}
_BOOLEAN_KEYWORDS = frozenset({"header", "calibrate", "estimate"})
_TABLE_KEYWORDS = frozenset({"history", "related"})  # alone, they would read as ordinary words


@contextmanager
def render_options_as_keywords(keywords: Collection[str] = MODEL_KEYWORDS) -> Iterator[None]:
    """Render any `RarefitError` again, for a Python caller that accepts `keywords`.

    A hint that refers to any other option is dropped, or replaced by its Python alternative.
    """
    try:
        yield
    except RarefitError as error:
        hints = [text for hint in error.hint_templates for text in _render_hint(hint, keywords)]
        error.message = _render_keywords(error.message_template, keywords)
        error.hint = join_hints([hint for hint, _ in groupby(hints)])  # skips adjacent duplicates
        error.args = error.message, error.hint
        raise


def _render_hint(hint: Text, keywords: Collection[str]) -> list[str]:
    """Return the rendered `hint` or, if it needs an unavailable option, any alternatives."""
    unavailable = set(map(_get_keyword, iter_options(hint))).difference(keywords)
    if unavailable:
        return [text for keyword, text in _ALTERNATIVE_HINTS.items() if keyword in unavailable]
    return [_render_keywords(hint, keywords)]


def _render_keywords(text: Text, keywords: Collection[str]) -> str:
    def format_option(option: OptionRef) -> str:
        return _format_argument(option) if _get_keyword(option) in keywords else str(option)

    return render_text(_insert_commas(text), format_option)


def _format_argument(option: OptionRef) -> str:
    """Format `option` in Python syntax, such as `ids=["a", "b"]`."""
    keyword = _get_keyword(option)
    if keyword in _TABLE_KEYWORDS and not option.values:
        return f"{keyword}=..."
    if not option.values:
        return f"{keyword}=True" if keyword in _BOOLEAN_KEYWORDS else keyword
    literals = [
        json.dumps(value, ensure_ascii=False) if isinstance(value, str) else str(value)
        for value in option.values
    ]
    return (
        f"{keyword}={literals[0]}" if len(literals) == 1 else f"{keyword}=[{', '.join(literals)}]"
    )


def _insert_commas(text: Text) -> Text:
    """Separate adjacent options with a comma, where the command line has a space."""
    if isinstance(text, str):
        return text
    parts: list[str | Interpolation[object]] = []
    follows_option = False
    for prefix, interpolation in zip(text.strings, text.interpolations, strict=False):
        value = interpolation.value
        is_option = isinstance(value, OptionRef)
        parts.append(", " if follows_option and is_option and prefix == " " else prefix)
        is_nested = isinstance(value, Template)
        parts.append(Interpolation(_insert_commas(value)) if is_nested else interpolation)
        follows_option = is_option
    return Template(*parts, text.strings[-1])


def _get_keyword(option: OptionRef) -> str:
    return "ids" if option.name == "id" else option.name.replace("-", "_")
