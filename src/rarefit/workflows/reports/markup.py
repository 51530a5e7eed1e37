"""HTML generation that escapes all text unless it is marked as `Html`."""

import re
from collections.abc import Iterable
from html import escape

# Control characters, bidirectional overrides and lone surrogates.
_UNSAFE_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Html(str):
    """A string of markup, which is not escaped again."""


def render_tag(selector: str, *children: object, **attributes: object) -> Html:
    """Render an element. `selector` is a tag name and any CSS classes, as in "td.text.failure".

    Lists in `children` are flattened, and attributes with empty values are omitted.
    """
    name, *css_classes = selector.split(".")
    attributes = {"class": " ".join(filter(None, css_classes))} | attributes
    attribute_text = "".join(
        f' {key}="{_escape_value(value)}"' for key, value in attributes.items() if value
    )
    return Html(f"<{name}{attribute_text}>{join_html(children)}</{name}>")


def join_html(children: Iterable[object]) -> Html:
    """Concatenate `children`, flattening lists and escaping whatever is not `Html`."""
    parts = (
        join_html(child) if isinstance(child, list) else _escape_value(child) for child in children
    )
    return Html("".join(parts))


def _escape_value(value: object) -> str:
    if isinstance(value, Html):
        return value
    return escape(_UNSAFE_CHARACTERS.sub("\ufffd", str(value)))
