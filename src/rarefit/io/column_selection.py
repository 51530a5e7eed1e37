"""Selection of the columns to read, by name."""

from collections.abc import Collection, Sequence
from functools import lru_cache

from rarefit.data.parsers.text import canonicalize_text, strip_separators
from rarefit.data.table.dialect import MAX_COLUMNS


@lru_cache(maxsize=MAX_COLUMNS)
def get_name_key(name: str) -> str:
    """Return `name` without case and separators, so that `Card ID` matches `card_id`."""
    return canonicalize_text(strip_separators(name))


def select_indices(names: Sequence[str], selected_names: Collection[str] | None) -> list[int]:
    """Return the indices of the `names` that match one of `selected_names`, or all for None."""
    if selected_names is None:
        return list(range(len(names)))
    keys = set(map(get_name_key, selected_names))
    return [index for index, name in enumerate(names) if get_name_key(name) in keys]


def select_nonempty_indices(names: Sequence[str], selected_names: Collection[str]) -> list[int]:
    """Return `select_indices` or, if it is empty, one index, since a table needs a column.

    That column is the first by name, so that files with different column orders agree on it.
    """
    return select_indices(names, selected_names) or [names.index(min(names))]
