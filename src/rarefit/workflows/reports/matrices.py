"""Confusion matrices as HTML tables."""

from collections.abc import Sequence

import numpy as np

from rarefit.arrays import Floats
from rarefit.messages import format_weight
from rarefit.workflows.reports.document import render_table
from rarefit.workflows.reports.markup import Html, render_tag

_MAX_MATRIX_CLASSES = 30  # with more classes, only the most frequent errors are listed
_MAX_LISTED_ERRORS = 10
_MAX_OPACITY = 0.45
_BLUE_RGB, _RED_RGB = "11,98,176", "209,68,10"


def render_confusion_matrix(matrix: Floats, labels: Sequence[str]) -> Html:
    """Render `matrix[actual, predicted]`, shading each cell by its fraction of the actual class.

    In a binary matrix the positive class comes first.
    """
    if len(labels) > _MAX_MATRIX_CLASSES:
        return _render_frequent_errors(matrix, labels)
    class_order = [1, 0] if len(labels) == 2 else range(len(labels))
    label_cells = [render_tag("th", labels[code], title=labels[code]) for code in class_order]
    rows = []
    for actual, label_cell in zip(class_order, label_cells, strict=True):
        fractions = matrix[actual] / (matrix[actual].sum() or 1)
        cells = [
            render_tag(
                "td",
                format_weight(matrix[actual, predicted]),
                style=format_background(fractions[predicted] * _MAX_OPACITY, predicted != actual),
            )
            for predicted in class_order
        ]
        rows.append(render_tag("tr", label_cell, cells))
    corner = render_tag("th.corner", "predicted\u00a0→", render_tag("div", "actual\u00a0↓"))
    return render_table([corner, label_cells], rows, "matrix")


def format_background(opacity: float, is_error: bool = False) -> str:
    """Return the inline style of a shaded cell: red for an error, otherwise blue."""
    return f"background:rgba({_RED_RGB if is_error else _BLUE_RGB},{opacity:.2f})"


def _render_frequent_errors(matrix: Floats, labels: Sequence[str]) -> Html:
    errors = matrix - np.diag(matrix.diagonal())
    rows = []
    for flat_index in np.argsort(-errors, axis=None, kind="stable")[:_MAX_LISTED_ERRORS]:
        actual, predicted = divmod(flat_index, len(labels))
        if count := errors[actual, predicted]:
            cells = labels[actual], labels[predicted], format_weight(count)
            rows.append(render_tag("tr", [render_tag("td", cell) for cell in cells]))
    header = [render_tag("th", title) for title in ("Actual", "Predicted", "Rows")]
    return render_table(header, rows)
