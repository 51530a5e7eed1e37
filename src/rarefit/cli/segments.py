"""Print the metrics of each segment."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from rarefit.cli.terminal import make_plain_text, make_table
from rarefit.messages import format_weight
from rarefit.models.metadata import SegmentMetrics
from rarefit.training.segments import describe_weak_segments

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

_METRIC_NAMES = "recall", "precision", "ap"


def show_segments(segments: Sequence[SegmentMetrics], console: Console, title: str = "") -> None:
    for column, column_segments in groupby(segments, lambda segment: segment.column):
        is_binary = len(segments[0].confusion) == 2
        console.print(make_plain_text(f"{title}By {column}, with 95% intervals:", "bold"))
        table = make_table("", "rows", *["positives", "alerts"] * is_binary, *_METRIC_NAMES)
        for segment in column_segments:
            confusion = segment.confusion
            counts = [confusion.sum(), confusion[1].sum(), confusion[:, 1].sum()]
            table.add_row(
                make_plain_text(f"  {segment.value}"),
                *map(format_weight, counts[: 3 if is_binary else 1]),
                *(_format_metric(segment, name) for name in _METRIC_NAMES),
                style="yellow" if segment.is_weak else None,
            )
        console.print(table, "")
    if warning := describe_weak_segments(segments):
        console.print(make_plain_text(warning, "yellow"), "", sep="\n", soft_wrap=True)


def _format_metric(segment: SegmentMetrics, name: str) -> Text:
    value, (low, high) = segment.get_display_metric(name), segment.intervals[name]
    if math.isnan(value):
        return make_plain_text("-")
    return make_plain_text(f"{value:.2f}").append(f" ({low:.2f}-{high:.2f})", "dim")
