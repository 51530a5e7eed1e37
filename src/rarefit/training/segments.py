"""`--by`: metrics per segment of a column, to show where a model underperforms."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.data.parsers.text import CategoryLookup, canonicalize_text, merge_spellings
from rarefit.data.schema.numeric_codes import are_codes
from rarefit.data.schema.personal_values import match_identifiers
from rarefit.data.schema.schema import Schema
from rarefit.data.schema.targets import sort_labels
from rarefit.data.schema.type_inference import infer_column_types, parse_column
from rarefit.data.table.table import Table
from rarefit.messages import quote_value
from rarefit.models.metadata import SegmentMetrics
from rarefit.training.cross_validation import OutOfFoldPredictions
from rarefit.training.estimate import compute_estimate

MISSING_SEGMENT, OTHER_SEGMENT = "(blank)", "(others)"  # values in the JSON output
_MAX_UNBINNED_COUNT = 24  # a column with more distinct numbers or dates is cut into quantile bins
_BIN_COUNT = 5
_MAX_SEGMENT_COUNT = 60  # less frequent values go to OTHER_SEGMENT
_MAX_LISTED_COUNT = 5  # weak segments in a message


@dataclass(frozen=True, eq=False)
class Segmentation:
    """A partition of the rows by one column."""

    column: str
    values: tuple[str, ...]  # the segments' names
    codes: Ints  # each row's index into `values`


def build_segmentation(
    table: Table, schema: Schema, *, show_personal: bool = False
) -> Segmentation:
    """Segment a one-column `table` by value, or by quantile bin if it has many numbers or dates.

    Personal identifiers are replaced by their rank in row count, unless `show_personal`.
    """
    name, distinct = table.names[0], table.columns[0].get_distinct()
    feature = {field.name: field for field in schema.features}.get(name)
    is_personal = name in schema.personal_names
    inferred = infer_column_types(table)[0]
    kind = "categorical" if is_personal else feature.kind if feature else inferred.kind
    is_ordered = kind == inferred.kind and kind in ("numeric", "date")
    if is_ordered and len(distinct) > _MAX_UNBINNED_COUNT:
        numbers = parse_column(table, 0, kind, inferred.parse_format).values
        if feature or kind == "date" or not are_codes(name, numbers):
            return _segment_by_quantile(table, numbers)

    counts = _merge_value_counts(distinct.count_values(), is_numeric=inferred.kind == "numeric")
    values = sorted(counts, key=lambda value: -counts[value])[:_MAX_SEGMENT_COUNT]
    hides_all = is_personal and not show_personal
    if not hides_all:
        values = sort_labels(values)
    lookup, missing_code = CategoryLookup(values), len(values) + 1
    # The modulo maps -1, for a value that is not found, to OTHER_SEGMENT.
    value_codes = [lookup.find(text) % missing_code for text in distinct.to_list()]
    if not show_personal:
        is_hidden = match_identifiers(arrow_arrays.from_strings(values)) | hides_all
        values = [
            f"(hidden {index + 1})" if is_hidden[index] else value
            for index, value in enumerate(values)
        ]
    codes = distinct.map_values(value_codes, missing_code)
    return Segmentation(name, (*values, OTHER_SEGMENT, MISSING_SEGMENT), codes)


def _merge_value_counts(counts: Mapping[str, int], *, is_numeric: bool) -> dict[str, int]:
    """Merge the spellings of each value, such as 117 and 117.0, under the most frequent one."""
    if not is_numeric:
        return merge_spellings(counts)
    top_spellings = {
        canonicalize_text(text): text for text in sorted(counts, key=counts.__getitem__)
    }
    merged = Counter[str]()
    for text, count in counts.items():
        merged[top_spellings[canonicalize_text(text)]] += count
    return merged


def _segment_by_quantile(table: Table, numbers: Floats) -> Segmentation:
    """Name each bin by its lowest and highest cell, as the table spells them."""
    is_present = ~np.isnan(numbers)
    quantiles = np.arange(1, _BIN_COUNT + 1) / _BIN_COUNT
    upper_edges = np.unique(np.quantile(numbers[is_present], quantiles, method="lower"))
    codes = np.where(is_present, np.searchsorted(upper_edges, numbers), len(upper_edges))
    names = []
    for code in range(len(upper_edges)):
        rows = np.flatnonzero(codes == code)
        extreme_rows = rows[[numbers[rows].argmin(), numbers[rows].argmax()]]
        bounds = dict.fromkeys(table.get_row(row)[0].strip() for row in extreme_rows)
        names.append(" to ".join(bounds))
    return Segmentation(table.names[0], (*names, MISSING_SEGMENT), codes)


def evaluate_segments(
    segmentations: Sequence[Segmentation], predictions: OutOfFoldPredictions, predicted: Ints
) -> tuple[SegmentMetrics, ...]:
    """Evaluate each non-empty segment. `segmentations` have a code per row of `predictions`."""
    if not segmentations:
        return ()
    overall_recall = compute_estimate(predictions, predicted).metrics["recall"]
    has_weight, segments = predictions.sample_weight > 0, []
    for segmentation in segmentations:
        for code in np.unique(segmentation.codes[has_weight]):
            mask = (segmentation.codes == code) & has_weight
            estimate = compute_estimate(predictions.take(mask), predicted[mask])
            is_weak = bool(estimate.intervals["recall"][1] < overall_recall)
            segments.append(
                SegmentMetrics(
                    segmentation.column,
                    segmentation.values[code],
                    int(mask.sum()),
                    estimate.metrics,
                    estimate.intervals,
                    estimate.confusion,
                    is_weak,
                )
            )
    return tuple(segments)


def describe_weak_segments(segments: Sequence[SegmentMetrics]) -> str:
    """Name the segments whose recall is significantly below the overall one; "" if none is."""
    weak_segments = [segment for segment in segments if segment.is_weak]
    if not weak_segments:
        return ""
    weak_segments.sort(key=lambda segment: segment.metrics["recall"])
    listed = ", ".join(
        f"{quote_value(segment.column)} is {quote_value(segment.value)} "
        f"({segment.metrics['recall']:.2f})"
        for segment in weak_segments[:_MAX_LISTED_COUNT]
    )
    unlisted_count = len(weak_segments) - _MAX_LISTED_COUNT
    remainder = f", and in {unlisted_count} more" if unlisted_count > 0 else ""
    return f"Recall is clearly lower than overall where {listed}{remainder}."
