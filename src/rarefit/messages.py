"""Formatting of values, lists and counts in messages."""

from collections.abc import Iterable


def quote_value(text: str, width: int = 60) -> str:
    """Quote a cell or a name for a message, truncated to `width` characters."""
    text = text.replace("\r", "\\r").replace("\n", "\\n")
    return f'"{text}"' if len(text) <= width else f'"{text[: width - 3]}..."'


def format_list(texts: Iterable[str], max_count: int = 8) -> str:
    """Quote the first `max_count` texts, and count the rest."""
    texts = list(texts)
    suffix = f" and {len(texts) - max_count:,} more" if len(texts) > max_count else ""
    return ", ".join(map(quote_value, texts[:max_count])) + suffix


def format_count(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_weight(count: float) -> str:
    """Format a sum of row weights as an integer, unless it would round to 0."""
    return f"{count:.2g}" if 0 < count < 1 else f"{count:,.0f}"
