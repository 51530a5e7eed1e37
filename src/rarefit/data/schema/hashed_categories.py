"""Categories that a model stores as hashes, because their values identify people."""

from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b

from rarefit.data.parsers.text import CategoryLookup, canonicalize_text, normalize_text

_PREFIX = "#blake2b:"
HIDDEN_VALUE = "(hidden)"


def hash_category(value: str, column_name: str) -> str:
    """Return the stored form of `value`. It is part of the bundle format, so it never changes."""
    return _PREFIX + blake2b(f"{column_name}\0{value}".encode(), digest_size=8).hexdigest()


def hash_categories(
    categories: Sequence[str], selected: Sequence[bool], column_name: str
) -> tuple[str, ...]:
    """Hash the `selected` categories, by their normalized spelling where that is unambiguous."""
    keys = [canonicalize_text(category) for category in categories]
    key_counts = Counter(keys)
    return tuple(
        hash_category(key if key_counts[key] == 1 else category, column_name)
        if is_selected
        else category
        for category, key, is_selected in zip(categories, keys, selected, strict=True)
    )


def is_hashed(category: str) -> bool:
    return category.startswith(_PREFIX)


class HashedCategories(CategoryLookup):
    """A `CategoryLookup` in which some or all categories are hashed."""

    def __init__(self, categories: Sequence[str], column_name: str) -> None:
        super().__init__(categories)
        self._column_name = column_name
        self._hashed_codes = {text: code for code, text in enumerate(categories) if is_hashed(text)}
        self._is_fully_hashed = len(self._hashed_codes) == len(categories)

    def find(self, text: str) -> int:
        for spelling in normalize_text(text), canonicalize_text(text):
            code = self._hashed_codes.get(hash_category(spelling, self._column_name))
            if code is not None:
                return code
        return -1 if self._is_fully_hashed else super().find(text)
