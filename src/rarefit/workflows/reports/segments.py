"""Tables of metrics by segment or by period."""

import math
from collections.abc import Sequence
from itertools import groupby

from rarefit.messages import format_weight
from rarefit.models.metadata import SegmentMetrics
from rarefit.training.segments import describe_weak_segments
from rarefit.workflows.reports.document import render_table
from rarefit.workflows.reports.markup import Html, join_html, render_tag

_METRIC_TITLES = {"recall": "Recall", "precision": "Precision", "ap": "Average precision"}


def render_segment_tables(segments: Sequence[SegmentMetrics]) -> Html:
    """Render one table per segmentation column, and a warning about any weak segments."""
    tables = [
        _render_column_table(column, list(column_segments))
        for column, column_segments in groupby(segments, lambda segment: segment.column)
    ]
    return join_html([tables, render_tag("p.warning", describe_weak_segments(segments))])


def _render_column_table(column: str, segments: list[SegmentMetrics]) -> Html:
    is_binary = len(segments[0].confusion) == 2
    count_titles = ["Rows", "Positives", "Alerts"] if is_binary else ["Rows"]
    rows = []
    for segment in segments:
        confusion = segment.confusion
        counts = confusion.sum(), confusion[1].sum(), confusion[:, 1].sum()
        cells = [render_tag("td", format_weight(count)) for count in counts[: len(count_titles)]]
        cells += [_render_metric_cell(segment, metric) for metric in _METRIC_TITLES]
        selector = "tr.weak" if segment.is_weak else "tr"
        rows.append(render_tag(selector, render_tag("th.text", segment.value), cells))
    titles = [render_tag("th", title) for title in (*count_titles, *_METRIC_TITLES.values())]
    return render_table([render_tag("th.text", column), titles], rows, "segments")


def _render_metric_cell(segment: SegmentMetrics, metric: str) -> Html:
    value = segment.get_display_metric(metric)
    if math.isnan(value):
        return render_tag("td", "\u2013")
    low, high = segment.intervals[metric]
    return render_tag("td", f"{value:.2f} ", render_tag("small", f"{low:.2f}\u2013{high:.2f}"))
