"""Charts as inline SVG. They use `Figure` without pyplot, so no window or global state is used."""

import io
import math
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from html import escape
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rarefit.workflows.compare.leaderboard import Leaderboard
from rarefit.workflows.reports.curves import Line

# Mostly Okabe and Ito's palette, which stays distinct to color-blind readers.
COLORS = (
    *("#0b62b0", "#e08a00", "#009e73", "#cc6fa5", "#d1440a"),
    *("#56b4e9", "#6b4fbb", "#8a7b1c", "#4a5563"),
)
_TEXT_COLOR, _MUTED_COLOR, _GRID_COLOR = "#1c2430", "#5d6878", "#e3e7ed"
_BASELINE_COLOR = "#98a1af"
_RC_PARAMS: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "rarefit",
    "text.parse_math": False,
    "font.size": 9.5,
    "text.color": _TEXT_COLOR,
    "axes.labelcolor": _MUTED_COLOR,
    "axes.edgecolor": "#b9c0cb",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": _MUTED_COLOR,
    "ytick.color": _MUTED_COLOR,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "grid.color": _GRID_COLOR,
}


def render_line_chart(
    lines: Mapping[str, Line],
    colors: Mapping[str, str],
    axis_labels: tuple[str, str],
    baseline: tuple[float, float] | None,
    *,
    show_markers: bool = False,
    axis_limits: tuple[float, float] = (1, 1),
    vertical_line: float | None = None,
    show_legend: bool = False,
) -> str:
    """Render `lines`, with the first on top, on axes from 0 to `axis_limits`.

    `baseline` holds the y values of a dashed line at x = 0 and x = 1. `vertical_line` is the x
    value of another dashed line.
    """
    (x_label, y_label), (x_limit, y_limit) = axis_labels, axis_limits
    with _open_figure(3.4, 3.1) as (figure, axes):
        left_margin = 0.145 if y_limit > 0.1 else 0.19  # small values have longer tick labels
        figure.subplots_adjust(left_margin, 0.135, 0.96, 0.985)
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.set(xlim=(-0.01 * x_limit, 1.01 * x_limit), ylim=(-0.01 * y_limit, 1.02 * y_limit))
        for axis, limit in (axes.xaxis, x_limit), (axes.yaxis, y_limit):
            ticks = [limit * step / 4 for step in range(5)]
            axis.set_ticks(ticks, [f"{tick:.3g}".lstrip("0") or "0" for tick in ticks])
        axes.grid()
        if baseline is not None:
            axes.plot((0, 1), baseline, color=_BASELINE_COLOR, linewidth=1, dashes=(3, 3))
        if vertical_line is not None:
            axes.axvline(vertical_line, color=_MUTED_COLOR, linewidth=1, dashes=(3, 3))
        for index, (name, (x, y)) in reversed(list(enumerate(lines.items()))):
            line_width = 2.2 if index == 0 or show_legend else 1.1
            axes.plot(
                x,
                y,
                "o-" if show_markers else "-",
                color=colors[name],
                linewidth=line_width,
                markersize=1.5 + line_width,
                alpha=1 if index == 0 else 0.8,
                label=name,
            )
        if show_legend:
            axes.legend(frameon=False, handlelength=1)
        return _render_svg(figure, f"{y_label} against {x_label.lower()}")


def round_axis_limit(value: float) -> float:
    """Round `value` up to an axis limit of at most 1 whose quarters are round numbers too."""
    power = 10.0 ** math.floor(math.log10(max(value, 1e-9)))
    return min(1.0, next(step * power for step in (1, 2, 4, 6, 8, 10, 20) if step * power >= value))


def render_critical_difference(leaderboard: Leaderboard, colors: Mapping[str, str]) -> str:
    """Render the critical difference diagram of Demsar (2006).

    It shows mean ranks, with bars that join methods which do not differ significantly.
    """
    ranks = list(leaderboard.mean_ranks.values())
    method_count = len(ranks)
    left_count = (method_count + 1) // 2  # methods labeled on the left
    critical_difference = leaderboard.friedman.critical_difference if leaderboard.friedman else 0.0
    cliques = _find_cliques(leaderboard, critical_difference)
    first_label_y = 0.6 + 0.4 * len(cliques)  # y grows downward from the rank axis at 0
    margin = (method_count - 1) * 0.03
    with _open_figure(5.5, 0.27 * (first_label_y + left_count + 2)) as (figure, axes):
        figure.subplots_adjust(0, 0, 1, 1)
        axes.set_xlim(1 - margin, method_count + margin)
        axes.set_ylim(first_label_y + left_count - 0.4, -2.4)
        axes.axis("off")
        axes.plot((1, method_count), (0, 0), color=_MUTED_COLOR, linewidth=1)
        for tick in range(1, method_count + 1, 1 + method_count // 20):
            axes.plot((tick, tick), (0, -0.2), color=_MUTED_COLOR, linewidth=1)
            axes.text(tick, -0.45, str(tick), ha="center", color=_MUTED_COLOR)
        if critical_difference:
            span = (1.0, min(1 + critical_difference, method_count))
            axes.plot(span, (-1.5, -1.5), "|-", color=_MUTED_COLOR, linewidth=1)
            label = f"critical difference {critical_difference:.2f}"
            axes.text(1, -1.85, label, color=_MUTED_COLOR)
        for index, (method, rank) in enumerate(leaderboard.mean_ranks.items()):
            if index < left_count:
                x, y = 1 - margin, first_label_y + index
                label, label_x, alignment = f"{method}  {rank:.2f}", x - margin / 2, "right"
            else:
                x, y = method_count + margin, first_label_y + (method_count - 1 - index)
                label, label_x, alignment = f"{rank:.2f}  {method}", x + margin / 2, "left"
            axes.plot((rank, rank, x), (0, y, y), color=colors[method], linewidth=1.4)
            axes.text(label_x, y, label, ha=alignment, va="center")
        for index, (first, last) in enumerate(cliques):
            span, y = (ranks[first] - margin / 4, ranks[last] + margin / 4), 0.45 + 0.4 * index
            axes.plot(span, (y, y), color=_TEXT_COLOR, linewidth=3, solid_capstyle="round")
        return _render_svg(figure, "Mean rank of each method", crop=True)


def _find_cliques(leaderboard: Leaderboard, critical_difference: float) -> list[tuple[int, int]]:
    """Return the first and last index of each maximal run of methods that do not differ.

    Two methods have no `critical_difference` (it is 0), so their pairwise test decides.
    """
    ranks = list(leaderboard.mean_ranks.values())
    if not critical_difference:
        is_significant = any(test.is_significant for test in leaderboard.pairwise_tests.values())
        return [] if is_significant else [(0, len(ranks) - 1)]
    last_indices = [
        max(j for j in range(len(ranks)) if ranks[j] - rank <= critical_difference)
        for rank in ranks
    ]
    return [(i, j) for i, j in enumerate(last_indices) if j > i and j not in last_indices[:i]]


@contextmanager
def _open_figure(width_inches: float, height_inches: float) -> Iterator[tuple[Figure, Axes]]:
    with style.context(["default", _RC_PARAMS]), warnings.catch_warnings():
        # The browser draws the text with its own fonts, so matplotlib needs no glyphs.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width_inches, height_inches))
        yield figure, figure.subplots()


def _render_svg(figure: Figure, title: str, crop: bool = False) -> str:
    """Render `figure` as an <svg> element, without ids and styles that would clash in a page."""
    stream = io.StringIO()
    figure.savefig(stream, format="svg", transparent=True, bbox_inches="tight" if crop else None)
    document = stream.getvalue()
    view_box = re.findall(r'viewBox="[^"]*"', document)[0]
    body = re.sub(r'<g id="[^"]*"', "<g", document.partition("</metadata>")[2])
    body = re.sub(r"\s*\n\s*", " ", body)
    body = re.sub(r"<style.*?</style>", "", body)
    return f'<svg role="img" aria-label="{escape(title)}" {view_box}>{body}'
