"""Logging of the decisions in an inferred schema, and of suspicious spellings."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence

from rarefit.data import arrow_arrays
from rarefit.data.parsers.text import CategoryLookup
from rarefit.data.schema.column_type import ColumnType
from rarefit.data.schema.label_typos import find_likely_typos
from rarefit.data.schema.personal_values import match_identifiers
from rarefit.data.schema.schema import Field, Schema
from rarefit.data.schema.targets import find_ambiguous_missing_labels
from rarefit.data.table.table import Table
from rarefit.messages import format_count, format_list, quote_value

logger = logging.getLogger(__name__)

_MAX_LISTED_CATEGORIES, _MAX_LISTED_VARIANTS = 2, 3
_MAX_LISTED_COLUMNS = 20


def log_schema(
    table: Table,
    schema: Schema,
    label_counts: Mapping[str, int],
    column_types: Sequence[ColumnType],
    assigned_indices: Collection[int],
    weight_indices: Collection[int],
) -> None:
    """Log the target, the columns that are not ordinary features, and any warnings.

    An ignored column is reported as empty unless it is in `assigned_indices`, the columns whose
    role was set before their fields were built.
    """
    if not table.dialect.header and table.dialect.traits.is_free_form:
        logger.info("%s has no header, so its columns are column_1 and so on.", table.source)
    _log_target(schema, label_counts)
    _warn_suspicious_labels(label_counts)

    names_by_notice: dict[str, list[str]] = {}
    warnings_by_topic: dict[str, list[tuple[str, str]]] = {}
    for index, field in enumerate(schema.columns):
        if notice := _get_notice(field, index in assigned_indices, index in weight_indices):
            names_by_notice.setdefault(notice, []).append(field.name)
        elif field.role == "feature" and (warning := column_types[index].warning):
            warnings_by_topic.setdefault(field.kind, []).append((field.name, " ".join(warning)))
        elif field.role == "feature" and (notes := describe_spelling_variants(table, index, field)):
            warnings_by_topic.setdefault("spelling", []).append((field.name, " ".join(notes)))
    for notice, names in names_by_notice.items():
        is_personal = notice.startswith("Personal")  # these are always listed in full
        logger.info(notice, format_list(names, len(names)) if is_personal else format_list(names))
    for (_, message), *others in warnings_by_topic.values():
        other_names = format_list((name for name, _ in others), _MAX_LISTED_COLUMNS)
        logger.warning("%s%s", message, f" Likewise {other_names}." if others else "")


def _log_target(schema: Schema, label_counts: Mapping[str, int]) -> None:
    if schema.target is None:
        return
    if schema.positive is None:
        class_count = format_count(len(label_counts), "class", "classes")
        logger.info("Target %s; %s.", quote_value(schema.target), class_count)
        return
    positive_count, row_count = label_counts[schema.positive], sum(label_counts.values())
    logger.info(
        "Target %s; positive class %s%s (%s of %s, %.3g%%).",
        quote_value(schema.target),
        quote_value(schema.positive),
        " against the rest" if len(label_counts) > 2 else "",
        f"{positive_count:,}",
        format_count(row_count, "row"),
        100 * positive_count / row_count,
    )


def _warn_suspicious_labels(label_counts: Mapping[str, int]) -> None:
    """Warn of labels that may be typos or missing values."""
    if typos := find_likely_typos(label_counts):
        rare, common = typos[0]
        other_labels = dict.fromkeys(label for label, _ in typos if label != rare)
        logger.warning(
            "The label %s (%s) may be a typo of %s; they are separate classes.%s",
            quote_value(rare),
            format_count(label_counts[rare], "row"),
            quote_value(common),
            f" Likewise {format_list(other_labels)}." if other_labels else "",
        )
    for label in find_ambiguous_missing_labels(label_counts):
        logger.warning(
            "The label %s (%s) is a class. If it means no label, pass --missing %s.",
            quote_value(label),
            format_count(label_counts[label], "row"),
            quote_value(label),
        )


def _get_notice(field: Field, is_role_assigned: bool, is_weight: bool) -> str:
    """Return the log format for a list of such columns, or "" for an ordinary column."""
    if field.is_personal and field.role in ("feature", "text"):
        return "Personal identifiers, learned from on request and stored as hashes: %s."
    if field.is_personal:
        return "Personal identifiers, neither stored nor learned from unless --feature: %s."
    if field.role == "id":
        return "Ids, not used as features: %s."
    if field.role == "ignored" and is_weight:
        return "Weights, not used as a feature: %s."
    if field.role == "ignored":
        return "Ignored: %s." if is_role_assigned else "Ignored as empty: %s."
    if field.role == "text":
        return "Free text: %s."
    if field.has_ranges:
        return "Ranges or mixed units, read as numbers unless --categorical: %s."
    if field.status_words:
        return "Dates with status words, which are learned from as categories: %s."
    if field.is_numeric_code:
        return "Codes, read as categories unless --numeric: %s."
    return ""


def describe_spelling_variants(table: Table, column_index: int, field: Field) -> list[str]:
    """Return messages about a feature's categories that were merged, or may be typos."""
    is_declared = bool(table.dialect.get_attribute(column_index).values)
    if not field.categories or field.is_personal or is_declared:
        return []
    counts = table.columns[column_index].get_distinct().count_values()
    if match_identifiers(arrow_arrays.from_strings(counts)).any():
        return []  # reports include every warning, so it must not quote a personal identifier
    categories, lookup = set(field.categories), CategoryLookup(field.categories)
    merged_pairs = [
        (text, field.categories[lookup.find(text)]) for text in counts if text not in categories
    ]
    messages = []
    if merged_pairs and not field.is_numeric_code:
        variants = _format_variants(merged_pairs, "is read as", "are read as")
        messages.append(f"In {quote_value(field.name)}, {variants}.")
    word_counts = {
        text: counts[text] for text in field.categories if re.search(r"[^\W\d]{3}", text)
    }
    if typos := find_likely_typos(word_counts, allow_edits=False):
        variants = _format_variants(typos, "may be a typo of", "may be typos of")
        messages.append(f"In {quote_value(field.name)}, {variants}; they are separate categories.")
    return messages


def _format_variants(pairs: Sequence[tuple[str, str]], singular_verb: str, plural_verb: str) -> str:
    """Format (variant, category) `pairs`, grouped by category. A variant's first pair is used."""
    variants_by_category: dict[str, list[str]] = {}
    for variant, category in dict(reversed(pairs)).items():
        variants_by_category.setdefault(category, []).insert(0, variant)
    groups = sorted(variants_by_category.items(), key=lambda group: -len(group[1]))
    clauses = [
        f"{format_list(variants, _MAX_LISTED_VARIANTS)} "
        f"{plural_verb if len(variants) > 1 else singular_verb} {quote_value(category)}"
        for category, variants in groups[:_MAX_LISTED_CATEGORIES]
    ]
    omitted_count = len(groups) - len(clauses)
    suffix = f", and likewise for {omitted_count:,} more" if omitted_count else ""
    return "; ".join(clauses) + suffix
