"""Detection of the target column, its classes and the positive class."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import compress

import numpy as np

from rarefit.data.parsers.numbers import BARE_NUMBER_PATTERN, MISSING_TOKENS, NULL_TOKENS
from rarefit.data.parsers.text import (
    BOOLEAN_WORDS,
    CategoryLookup,
    TextLookup,
    canonicalize_text,
    parse_boolean,
)
from rarefit.data.schema.column_names import is_generic_name
from rarefit.data.schema.label_typos import YES_NO_WORDS
from rarefit.data.schema.schema import TARGET_NAMES
from rarefit.data.schema.target_names import (
    TargetNameScore,
    is_better_target_name,
    score_target_name,
)
from rarefit.data.table.dialect import MAX_CLASSES
from rarefit.data.table.table import Table
from rarefit.errors import DataError, OptionRef, suggest_name
from rarefit.messages import format_list, quote_value
from rarefit.runtime.parallel import thread_map

TARGET_HINT = t"If another column has the classes, name it with {OptionRef('target')}."
_POSITIVE_WORDS = ("1", "yes", "true", "positive")
_MAX_TYPICAL_CLASSES = 30
_MAX_SPELLINGS_PER_LABEL = 3  # on average; with more distinct values, merging is not attempted
_SAMPLE_SIZE = 5000
_FRACTION_PATTERN = re.compile(r"[+-]?\d+[.,](\d+)")


class TargetNotFoundError(DataError):
    """No column is clearly the target. `candidates` names the plausible ones, best first."""

    candidates: tuple[str, ...] = ()


def find_target(table: Table, excluded_indices: Collection[int]) -> int:
    """Return the index of the target, for a user who did not name it.

    It is KEEL's output, else the only column with a name in TARGET_NAMES, else the last column if
    that is plausible. Otherwise raise TargetNotFoundError.
    """
    indices = [index for index in range(len(table.names)) if index not in excluded_indices]
    if table.dialect.outputs:
        return table.resolve_index(table.dialect.outputs[-1])
    named_indices = [
        index
        for index in indices
        if canonicalize_text(table.names[index]) in TARGET_NAMES
        and _has_class_labels(table, index, allow_numeric_multiclass=True)
    ]
    if len(named_indices) == 1:
        return named_indices[0]
    if indices and not _find_last_column_objection(table, indices):
        return indices[-1]
    raise build_target_error(table, excluded_indices)


def build_target_error(table: Table, excluded_indices: Collection[int]) -> TargetNotFoundError:
    """Return the error for an ambiguous target, with the candidate columns ranked."""
    indices = [index for index in range(len(table.names)) if index not in excluded_indices]
    counts_by_index = _find_candidates(table, indices, allow_numeric_multiclass=True)

    def get_sort_key(index: int) -> tuple[int, ...]:
        counts, score = counts_by_index[index], score_target_name(table.names[index])
        is_unlikely = not _has_class_labels(table, index, allow_numeric_multiclass=False)
        name_length = len(table.names[index]) if score == TargetNameScore.OUTCOME else 0
        return is_unlikely, -score, len(counts), name_length, not _has_rare_class(counts), -index

    names = tuple(table.names[index] for index in sorted(counts_by_index, key=get_sort_key))
    reason = ""
    if indices:
        objection = _find_last_column_objection(table, indices)
        reason = f": the last column, {quote_value(table.names[indices[-1]])}, {objection}"
    error = TargetNotFoundError(
        f"cannot tell which column of {table.source} is the target{reason}.",
        t"Name it with {OptionRef('target')}.",
        f"Likely ones: {format_list(names)}." if names else "",
    )
    error.candidates = names
    return error


def _find_last_column_objection(table: Table, indices: Sequence[int]) -> str:
    """Return why the last of `indices` cannot be assumed to be the target, or "" if it can."""
    *other_indices, last_index = indices
    name = table.names[last_index]
    has_target_name = canonicalize_text(name) in TARGET_NAMES
    if not _has_class_labels(table, last_index, allow_numeric_multiclass=has_target_name):
        return "does not look like classes"
    is_conventional = table.dialect.traits.has_target_last or all(map(is_generic_name, table.names))
    if is_conventional or has_target_name or not len(table):
        return ""
    score = score_target_name(name)
    if score == TargetNameScore.ATTRIBUTE:
        return "is not named like an outcome"
    better = [index for index in other_indices if is_better_target_name(table.names[index], name)]
    for index in _find_candidates(table, better):
        if score_target_name(table.names[index]) == TargetNameScore.OUTCOME:
            return f"looks less like an outcome than {quote_value(table.names[index])}"
    if score >= TargetNameScore.KIND:
        return ""
    alternatives = [
        counts
        for index, counts in _find_candidates(table, other_indices).items()
        if score != TargetNameScore.FLAG or score_target_name(table.names[index]) >= score
    ]
    if _has_rare_class(count_labels(table, last_index)):
        alternatives = list(filter(_has_rare_class, alternatives))
    return "is one of several that could be" if alternatives else ""


def _find_candidates(
    table: Table, indices: Sequence[int], allow_numeric_multiclass: bool = False
) -> dict[int, dict[str, int]]:
    """Return the label counts, by column index, of the columns that have a few classes."""
    has_labels = thread_map(
        lambda index: _has_class_labels(table, index, allow_numeric_multiclass), indices
    )
    counts_by_index = {index: count_labels(table, index) for index in compress(indices, has_labels)}
    return {
        index: counts
        for index, counts in counts_by_index.items()
        if 2 <= len(counts) <= _MAX_TYPICAL_CLASSES
    }


def _has_class_labels(table: Table, column_index: int, allow_numeric_multiclass: bool) -> bool:
    """Return whether a column could be a target. By default, a numeric one must be binary."""
    column = table.columns[column_index]
    if table.dialect.get_attribute(column_index).values:
        return True
    values = column.parse_plain_numbers()
    max_count = MAX_CLASSES if allow_numeric_multiclass else 3  # two labels and NaN
    if values is not None and len(np.unique(values[:_SAMPLE_SIZE])) > max_count:
        return False
    if len(column.get_distinct()) > _MAX_SPELLINGS_PER_LABEL * MAX_CLASSES:
        return False
    counts = count_labels(table, column_index)
    labels, row_count = list(counts), sum(counts.values())
    if len(labels) <= 2:
        return bool(labels) or not len(table)
    start_with_numbers = all(re.match(r"[-+$€£]?[\d.,]", label) for label in labels)
    if start_with_numbers and (_are_numbers(labels) or len(labels) > _MAX_TYPICAL_CLASSES):
        limit = max(3, min(_MAX_TYPICAL_CLASSES, row_count / 3), min(MAX_CLASSES, row_count / 50))
        return allow_numeric_multiclass and len(labels) <= limit and not _are_continuous(labels)
    return len(labels) <= min(MAX_CLASSES, max(3, row_count / 2))


def _has_rare_class(counts: Mapping[str, int]) -> bool:
    """Return whether there are two classes, with an imbalance ratio of at least 2."""
    return len(counts) == 2 and max(counts.values()) >= 2 * min(counts.values())


def _are_numbers(labels: Sequence[str]) -> bool:
    return all(map(BARE_NUMBER_PATTERN.fullmatch, labels))


def _are_continuous(labels: Sequence[str]) -> bool:
    return _are_numbers(labels) and any(float(label.replace(",", ".")) % 1 for label in labels)


def count_labels(
    table: Table, column_index: int, spelling_counts: Mapping[str, int] | None = None
) -> dict[str, int]:
    """Return the row count by label, in declared or else sorted order.

    The spellings of one label are merged under the most frequent. If `table` is a sample, pass
    the `spelling_counts` of the whole input.
    """
    if spelling_counts is None:
        spelling_counts = table.columns[column_index].get_distinct(keep_nulls=True).count_values()
    if declared := table.dialect.get_attribute(column_index).values:
        lookup, totals = TextLookup(declared), Counter[str]()
        for text, count in spelling_counts.items():
            index = lookup.find(text)
            totals[declared[index] if index >= 0 else text] += count
        return {label: totals[label] for label in (*declared, *totals) if totals[label]}
    spellings_by_key: dict[str, Counter[str]] = {}
    texts = _drop_missing_labels(spelling_counts)
    is_boolean = _are_booleans(texts)
    for text in texts:
        key = str(parse_boolean(text)) if is_boolean else _get_label_key(text)
        spellings_by_key.setdefault(key, Counter())[text] = spelling_counts[text]
    counts = {group.most_common(1)[0][0]: group.total() for group in spellings_by_key.values()}
    return {label: counts[label] for label in sort_labels(list(counts))}


def _get_label_key(text: str) -> str:
    """Return a key that is equal for 1 and 1.0, but not for 4.1 and 4.10, which may be versions."""
    key, fraction = canonicalize_text(text), _FRACTION_PATTERN.fullmatch(text)
    return f"{key} {fraction[1]}" if fraction and "." in key else key


def _are_booleans(texts: Collection[str]) -> bool:
    """Return whether all labels spell true or false. A letter needs its word or its opposite."""
    keys = set(map(canonicalize_text, texts))
    if not keys <= BOOLEAN_WORDS.keys():
        return False
    letters = keys & set("yntf")
    initials = {key[0] for key in keys - letters}
    return bool(initials) and (letters <= initials or letters in (set("yn"), set("tf")))


def _drop_missing_labels(texts: Collection[str]) -> Collection[str]:
    """Remove missing-value tokens. NA may be a class, unless the labels are numbers or yes/no."""
    labels = [text for text in texts if text not in MISSING_TOKENS]
    if labels and _are_numbers(labels):
        return labels
    keys = set(map(canonicalize_text, labels))
    if len(keys) < 2:
        return texts
    if keys <= YES_NO_WORDS.keys():
        return labels
    return [text for text in texts if text not in NULL_TOKENS]


def find_ambiguous_missing_labels(labels: Collection[str]) -> list[str]:
    """Return the labels, such as NA, that may mean a missing value."""
    return [label for label in labels if len(labels) > 2 and label.upper() in ("NA", "N/A")]


def sort_labels(texts: list[str]) -> list[str]:
    """Sort numerically if all `texts` are numbers, and otherwise lexicographically."""
    if _are_numbers(texts):
        return sorted(texts, key=lambda text: (float(text.replace(",", ".")), text))
    return sorted(texts)


def check_class_count(class_count: int, target_name: str) -> None:
    if class_count > MAX_CLASSES:
        raise DataError(
            f"the target {quote_value(target_name)} has more than {MAX_CLASSES:,} different "
            "values, which is the maximum number of classes.",
            TARGET_HINT,
        )


def check_target(table: Table, column_index: int, is_categorical: bool = False) -> None:
    """Raise DataError if the target has too many classes or is continuous.

    Labels such as 4.1 and 4.10 are an error too, unless the user declared it `is_categorical`.
    """
    name = table.names[column_index]
    spelling_count = len(table.columns[column_index].get_distinct())
    check_class_count(spelling_count // _MAX_SPELLINGS_PER_LABEL, name)
    labels = list(count_labels(table, column_index))
    check_class_count(len(labels), name)
    if len(labels) > _MAX_TYPICAL_CLASSES and _are_continuous(labels):
        raise DataError(
            f"the target {quote_value(name)} has continuous values, not classes.",
            "rarefit does not do regression.",
            TARGET_HINT,
        )
    if is_categorical or table.dialect.get_attribute(column_index).values:
        return
    labels_by_key: dict[str, str] = {}
    for label in labels:
        if (other := labels_by_key.setdefault(canonicalize_text(label), label)) != label:
            raise DataError(
                f"the target {quote_value(name)} has the labels {quote_value(other)} and "
                f"{quote_value(label)}, which are equal as numbers but differ as text.",
                t"If they are two classes, pass {OptionRef('categorical', name)}.",
                "If they are one class, spell them identically.",
            )


def order_classes(
    counts: Mapping[str, int], positive: str | None, target_name: str, allow_tie: bool
) -> tuple[str, ...]:
    """Return the classes in the order of their codes: if binary, (negative, positive).

    An explicit `positive` makes the problem one-vs-rest. By default it is the minority class.
    """
    labels = list(counts)
    if positive is not None:
        index = CategoryLookup(labels).find(positive)
        if index < 0:
            raise DataError(
                f"no row has the label {quote_value(positive)} in {quote_value(target_name)}."
                + suggest_name(positive, labels),
                f"Its labels are {format_list(labels)}.",
            )
        positive_label = labels.pop(index)
        return (labels[0] if len(labels) == 1 else f"not {positive_label}", positive_label)
    if len(labels) != 2:
        return tuple(labels)
    first, second = labels
    if counts[first] != counts[second]:
        return (first, second) if counts[second] < counts[first] else (second, first)
    if are_classes_tied(counts) and not allow_tie:
        raise DataError(
            f"{quote_value(first)} and {quote_value(second)} have {counts[first]:,} rows each, "
            "so neither is the rare class.",
            t"Name the positive class with {OptionRef('positive')}.",
        )
    return (second, first) if canonicalize_text(first) in _POSITIVE_WORDS else (first, second)


def are_classes_tied(counts: Mapping[str, int]) -> bool:
    """Return whether neither the counts nor the labels of two classes identify the positive one."""
    positive_word_count = sum(canonicalize_text(label) in _POSITIVE_WORDS for label in counts)
    return len(counts) == 2 and len(set(counts.values())) == 1 and positive_word_count != 1
