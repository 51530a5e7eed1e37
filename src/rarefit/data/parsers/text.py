"""Normalization and lookup of names and category values that differ only in formatting."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from rarefit.data.parsers.arff_syntax import unquote_token
from rarefit.errors import DataError, suggest_name
from rarefit.messages import format_list, quote_value

_NUMBER = re.compile(r"[+-]?[0-9]{1,40}(?:[.,][0-9]{0,40})?|-?[0-9]\.[0-9]{1,40}e[+-][0-9]{2}")
_AMBIGUOUS_COMMA = re.compile(r"[+-]?[0-9]{1,3},[0-9]{3}")  # a decimal mark or a separator: 1,200
_WEKA_QUOTED = re.compile(r"'(?:[^'\\]|\\.)++'")
BOOLEAN_WORDS = dict.fromkeys(("1", "true", "yes", "y", "t", "wahr", "vrai", "verdadero"), True)
BOOLEAN_WORDS |= dict.fromkeys(("0", "false", "no", "n", "f", "falsch", "faux", "falso"), False)
_MAX_LISTED_COLUMNS = 20


def normalize_text(text: str) -> str:
    """Strip surrounding whitespace, and apply Unicode NFC normalization."""
    return unicodedata.normalize("NFC", text.strip())


def canonicalize_text(text: str) -> str:
    """Return a key that ignores case, whitespace, Weka's quotes and number format (1.50 is 1.5)."""
    if _WEKA_QUOTED.fullmatch(text):
        text = unquote_token(text)
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if _NUMBER.fullmatch(text) and not _AMBIGUOUS_COMMA.fullmatch(text):
        number = f"{Decimal(text.replace(',', '.')):f}"
        number = number.rstrip("0").rstrip(".") if "." in number else number
        return "0" if number == "-0" else number
    return text


def strip_separators(name: str) -> str:
    """Remove the separators between words, so that `card age` and `card_age` are equal."""
    return re.sub(r"[\s_.-]+", "", name)


def parse_boolean(text: str) -> bool | None:
    """Return the value of a word such as TRUE, no or 1, or None if it is not in BOOLEAN_WORDS."""
    return BOOLEAN_WORDS.get(canonicalize_text(text))


def are_booleans(texts: Iterable[str]) -> bool:
    """Return whether all are boolean words. A single letter is not: it may be a grade or a code."""
    return all(
        parse_boolean(text) is not None and not (len(text) == 1 and text.isalpha())
        for text in texts
    )


def merge_spellings(counts: Mapping[str, int]) -> dict[str, int]:
    """Sum the `counts` of texts that differ only in case or spacing, under the most frequent one.

    Short or mixed-case codes, such as Aa and AaBb, are not merged, since their case may be
    significant. If every text is a boolean word, synonyms such as TRUE, yes and 1 are merged.
    """
    is_boolean = are_booleans(counts)
    texts_by_key: dict[str, list[str]] = {}
    for text in counts:
        key = str(parse_boolean(text)) if is_boolean else canonicalize_text(text)
        texts_by_key.setdefault(key, []).append(text)
    merged_counts = dict(counts)
    for key, texts in texts_by_key.items():
        if len(texts) > 1 and key != key.upper() and (len(key) > 2 or key == "no"):
            words = (word for text in texts for word in re.findall(r"[^\W\d_]+", text))
            if all(word.islower() or word.isupper() or word.istitle() for word in words):
                most_frequent = max(texts, key=counts.__getitem__)
                merged_counts[most_frequent] = sum(merged_counts.pop(text) for text in texts)
    return merged_counts


class TextLookup:
    """An index of `texts` that matches exactly or, if unambiguous, by `canonicalize_text`."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._exact_indices = {text: index for index, text in enumerate(texts)}
        self._folded_indices: dict[str, int] | None = None  # built on first use; -1 if ambiguous

    def find(self, text: str) -> int:
        """Return the index of `text`, or -1."""
        if text in self._exact_indices or (text := normalize_text(text)) in self._exact_indices:
            return self._exact_indices[text]
        if self._folded_indices is None:
            folded_indices: dict[str, int] = {}
            for known_text, index in self._exact_indices.items():
                key = canonicalize_text(known_text)
                folded_indices[key] = -1 if key in folded_indices else index
            self._folded_indices = folded_indices
        return self._folded_indices.get(canonicalize_text(text), -1)


class CategoryLookup(TextLookup):
    """A `TextLookup` that, in a boolean column, also matches synonyms such as 1 and TRUE."""

    def __init__(self, texts: Sequence[str]) -> None:
        super().__init__(texts)
        values = [parse_boolean(text) for text in texts[:3]]  # a third text cannot be distinct
        is_boolean = None not in values and len(set(values)) == len(texts)
        self._boolean_indices = (
            {value: index for index, value in enumerate(values)} if is_boolean else {}
        )

    def find(self, text: str) -> int:
        index = super().find(text)
        if index < 0 and self._boolean_indices:
            return self._boolean_indices.get(parse_boolean(text), -1)
        return index


def resolve_column_index(reference: str | int, names: Sequence[str], source: str) -> int:
    """Return the index in `names` of `reference`, which is a name or a 1-based position.

    `source` names the table in error messages.
    """
    text = str(reference)
    if isinstance(reference, str) and (index := TextLookup(names).find(text)) >= 0:
        return index
    if re.fullmatch(r"[0-9]{1,9}", text):
        if 1 <= int(text) <= len(names):
            return int(text) - 1
        raise DataError(f"no column {text} in {source}: positions run from 1 to {len(names):,}.")
    suggestion = suggest_name(text, names)
    hint = "" if suggestion else f"Its columns are {format_list(names, _MAX_LISTED_COLUMNS)}."
    raise DataError(f"no column named {quote_value(text)} in {source}.{suggestion}", hint)
