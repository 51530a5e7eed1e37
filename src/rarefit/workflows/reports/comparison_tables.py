"""The HTML tables of the comparison report."""

from collections.abc import Mapping, Sequence

import numpy as np

from rarefit.arrays import Floats
from rarefit.metrics.names import LOWER_IS_BETTER, METRICS
from rarefit.workflows.compare import summary
from rarefit.workflows.compare.experiment import Comparison
from rarefit.workflows.compare.leaderboard import Leaderboard
from rarefit.workflows.compare.results import MethodResult, SplitMetrics
from rarefit.workflows.reports.document import render_table
from rarefit.workflows.reports.markup import Html, render_tag
from rarefit.workflows.reports.matrices import format_background

type Colors = Mapping[str, str]  # CSS color by method name

_SECONDARY_METRICS = ("f1", "precision", "recall")
_SHORT_TITLES = {
    "ap": "AP",
    "auc": "ROC AUC",
    "mcc": "MCC",
    "brier": "Brier",
    "gmean": "G\u2011mean",
}
_SCALE_STEPS = 20  # the limits of a strip plot are multiples of 1 / _SCALE_STEPS


def format_metric_title(metric: str) -> str:
    name = METRICS[metric]
    return name[0].upper() + name[1:]


def render_method_name(method: str, colors: Colors) -> Html:
    """Render `method` after a dot in its color."""
    return render_tag("span.method", render_tag("i", style=f"background:{colors[method]}"), method)


def render_ranking(
    results: Sequence[MethodResult], leaderboard: Leaderboard, metric: str, colors: Colors
) -> Html:
    """Render one table's `results` in order, with a strip plot of `metric` on each split."""
    secondary_metrics = [name for name in _SECONDARY_METRICS if name != metric]
    low, high = _compute_scale_limits(results, metric)
    limits = [render_tag("span", f"{limit:.2f}") for limit in (low, high)]
    header = [
        render_tag("th.text", "Method"),
        render_tag("th", format_metric_title(metric)),
        render_tag("th.scale", render_tag("div", limits)),
        render_tag("th.text", "Against the best"),
        [render_tag("th", format_metric_title(name)) for name in secondary_metrics],
        render_tag("th", "Fit time"),
    ]
    rows = []
    for result in results:
        cells: list[object] = [_render_method_cell(result.method, colors)]
        if failure := result.failure:
            text = render_tag("b", failure.display_status.capitalize()), f": {failure.reason}"
            cells.append(render_tag("td.text.failure", *text, colspan=len(secondary_metrics) + 4))
        else:
            positions = (result.metrics.get_values(metric) - low) / (high - low)
            means = result.metrics.mean
            cells += [
                _render_metric_cell(result.metrics, metric, is_primary=True),
                _render_strip_plot(positions, colors[result.method]),
                _render_significance_cell(leaderboard, result.method),
                [render_tag("td", f"{means[name]:.3f}") for name in secondary_metrics],
                render_tag("td", summary.format_duration(result.fit_seconds)),
            ]
        rows.append(render_tag("tr", cells))
    return render_table(header, rows)


def render_all_metrics(results: Sequence[MethodResult], colors: Colors) -> Html:
    """Render every metric of the finished `results`, with the best value of each in bold."""
    best_means = {metric: _find_best_mean(results, metric) for metric in METRICS}
    rows = []
    for result in results:
        means = result.metrics.mean
        cells = [
            _render_metric_cell(result.metrics, metric, is_primary=means[metric] == best_mean)
            for metric, best_mean in best_means.items()
        ]
        rows.append(render_tag("tr", _render_method_cell(result.method, colors), cells))
        if member_metrics := result.member_metrics:
            label = render_tag("th.text.indented", summary.MEMBER_MEAN_LABEL)
            cells = [_render_metric_cell(member_metrics, metric) for metric in METRICS]
            rows.append(render_tag("tr.secondary", label, cells))
    titles = [
        render_tag("th", _SHORT_TITLES.get(metric, format_metric_title(metric)))
        for metric in METRICS
    ]
    return render_table([render_tag("th.text", "Method"), titles], rows, "dense")


def render_overview(leaderboard: Leaderboard, metric: str, colors: Colors) -> Html:
    """Render the ranking across tables, by mean rank."""
    header = [
        render_tag("th.text", "Method"),
        render_tag("th", "Mean rank"),
        render_tag("th", f"Mean {METRICS[metric]}"),
        [render_tag("th", title) for title in ("Beats the best on", "Ties on", "Loses on")],
        render_tag("th.text", "Against the best"),
    ]
    rows = []
    for method in leaderboard.ranking:
        test = leaderboard.pairwise_tests.get(method)
        # A test counts the best method's wins, which are this method's losses.
        counts = (test.losses, test.ties, test.wins) if test else ("", "", "")
        cells = [
            _render_method_cell(method, colors),
            render_tag("td.primary", f"{leaderboard.mean_ranks[method]:.2f}"),
            render_tag("td", f"{leaderboard.means[method]:.3f}"),
            [render_tag("td", count) for count in counts],
            _render_significance_cell(leaderboard, method),
        ]
        rows.append(render_tag("tr", cells))
    return render_table(header, rows)


def render_by_table(comparison: Comparison) -> Html:
    """Render a heatmap of the ranking metric by table and method, shaded by rank in the table."""
    methods = comparison.overall_leaderboard.methods
    rows = []
    for table_index, leaderboard in enumerate(comparison.leaderboards):
        results = {result.method: result for result in comparison.results_by_table[table_index]}
        sorted_means = list(leaderboard.means.values())
        cells = []
        for method in methods:
            if failure := results[method].failure:
                cells.append(render_tag("td.failure", failure.display_status, title=failure.reason))
                continue
            mean = leaderboard.means[method]
            rank = sorted_means.index(mean)  # from 0; tied methods share a rank
            background = format_background(0.3 * (1 - rank / len(sorted_means)) ** 3)
            selector = "td.primary" if rank == 0 else "td"
            cells.append(render_tag(selector, f"{mean:.3f}", style=background))
        table_name = comparison.problems[table_index].name
        link = render_tag("a", table_name, href=f"#table-{table_index + 1}")
        rows.append(render_tag("tr", render_tag("th.text", link), cells))
    header = [render_tag("th.text", "Table"), [render_tag("th", method) for method in methods]]
    return render_table(header, rows, "heatmap")


def _compute_scale_limits(results: Sequence[MethodResult], metric: str) -> tuple[float, float]:
    """Return round limits that enclose the value of `metric` on every split."""
    values = [value for result in results for value in result.metrics.get_values(metric)] or [0, 1]
    low = np.floor(min(values) * _SCALE_STEPS) / _SCALE_STEPS
    high = np.floor(max(values) * _SCALE_STEPS + 1) / _SCALE_STEPS
    high = min(high, max(1, *values))
    return min(low, high - 1 / _SCALE_STEPS), high


def _find_best_mean(results: Sequence[MethodResult], metric: str) -> float:
    means = [result.metrics.mean[metric] for result in results]
    return min(means) if metric in LOWER_IS_BETTER else max(means)


def _render_method_cell(method: str, colors: Colors) -> Html:
    return render_tag("th.text", render_method_name(method, colors))


def _render_metric_cell(metrics: SplitMetrics, metric: str, is_primary: bool = False) -> Html:
    mean, std = summary.format_mean_and_std(metrics, metric)
    return render_tag("td.primary" if is_primary else "td", mean, " ", render_tag("small", std))


def _render_significance_cell(leaderboard: Leaderboard, method: str) -> Html:
    """Render a badge ("best", "unclear" or "worse") and the p-value against the best method."""
    label, _, p_value = summary.describe_against_best(leaderboard, method).partition(" ")
    badge = label and render_tag(f"span.badge.{label}", label)
    return render_tag("td.text", badge, render_tag("small", p_value.strip()))


def _render_strip_plot(positions: Floats, color: str) -> Html:
    """Render a tick at each of `positions`, which run from 0 to 1, and a dot at their mean."""
    ticks = [render_tag("i", style=f"left:{position:.1%}") for position in positions]
    dot = render_tag("b", style=f"left:{positions.mean():.1%}")
    return render_tag("td.scale", render_tag("div", ticks, dot, style=f"color:{color}"))
