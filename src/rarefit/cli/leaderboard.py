"""Terminal output of `rarefit compare`."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from rarefit.cli.segments import show_segments
from rarefit.cli.terminal import make_console, make_plain_text, make_table
from rarefit.metrics.names import METRICS
from rarefit.models.postprocessing.costs import describe_costs
from rarefit.workflows.compare import summary
from rarefit.workflows.compare.experiment import Comparison
from rarefit.workflows.compare.leaderboard import Leaderboard
from rarefit.workflows.compare.results import MethodResult, SplitMetrics

# Shown after the ranking metric. A narrow terminal drops them from the end.
_SECONDARY_METRICS = (
    *("f1", "precision", "recall", "auc", "ap", "gmean", "mcc", "brier"),
    *("macro_f1", "balanced_accuracy", "specificity", "accuracy"),
)
_COLUMN_GAP = 2


def show_leaderboard(comparison: Comparison) -> None:
    """Print the ranking, the significance test and the verdict."""
    console, leaderboard = make_console(), comparison.overall_leaderboard
    if len(comparison.problems) == 1:
        _show_single_table(comparison, console)
    else:
        _show_multiple_tables(comparison, console)
    if test_note := summary.describe_significance_test(leaderboard):
        console.print(make_plain_text(test_note, "dim"))
    if len(comparison.results) > 1:
        console.print()
    console.print(make_plain_text(summary.describe_winner(leaderboard), "bold"))


def _show_single_table(comparison: Comparison, console: Console) -> None:
    metric, problem = comparison.metric, comparison.problems[0]
    results = comparison.get_finished_results(0)
    console.print(make_plain_text(f"{problem.name}: {summary.describe_problem(problem)}.", "bold"))
    console.print(make_plain_text(f"Tested on {problem.protocol}. Ranked by {METRICS[metric]}."))
    console.print()
    if results:
        secondary_metrics = [name for name in _SECONDARY_METRICS if name != metric]
        table = _build_metrics_table(comparison, secondary_metrics)
        while secondary_metrics and _measure_width(table) > console.width:
            secondary_metrics.pop()
            table = _build_metrics_table(comparison, secondary_metrics)
        console.print(table)
        console.print()
        _show_details([result for result in results if result.has_details], console)
    _show_failures(comparison, console, include_table_name=False)
    if any(result.member_metrics for result in results):
        console.print(make_plain_text(summary.MEMBER_MEAN_NOTE, "dim"))
    if caveat := summary.describe_threshold_caveat(results, metric):
        console.print(make_plain_text(caveat, "dim"))


def _show_details(results: list[MethodResult], console: Console) -> None:
    """Print each result's confusion counts, intervals and cost, then its metrics by segment."""
    for result in results:
        estimate, labels = result.pooled_estimate, result.problem.labels
        intervals = ", ".join(
            f"{metric} {low:.2f} to {high:.2f}"
            for metric, (low, high) in estimate.intervals.items()
        )
        sentences = [
            summary.describe_confusion(estimate.confusion, labels, result.method),
            f"95% intervals: {intervals}.",
        ]
        if estimate.cost:
            sentences.append(describe_costs(estimate.cost))
        console.print(make_plain_text(" ".join(sentences)), soft_wrap=True)
    if results:
        console.print()
    for result in results:
        show_segments(result.pooled_estimate.segments, console, f"{result.method}: ")


def _build_metrics_table(comparison: Comparison, secondary_metrics: list[str]) -> Table:
    """Build a row of metrics for each method that finished on the only table."""
    leaderboard, metric = comparison.overall_leaderboard, comparison.metric
    fit_title = "fit" if comparison.has_fitted_methods else ""
    test_title = "against best" if leaderboard.pairwise_tests else ""
    table = make_table("method", metric, *secondary_metrics, fit_title, test_title)
    table.columns[-1].justify = "left"

    def format_metrics(metrics: SplitMetrics) -> list[Text]:
        mean, std = summary.format_mean_and_std(metrics, metric)
        primary_cell = make_plain_text(mean).append(std and f" {std}", "dim")
        cells = [make_plain_text(f"{metrics.mean[name]:.3f}") for name in secondary_metrics]
        return [primary_cell, *cells]

    for result in comparison.get_finished_results(0):
        table.add_row(
            make_plain_text(result.method),
            *format_metrics(result.metrics),
            make_plain_text(summary.format_duration(result.fit_seconds)),
            make_plain_text(summary.describe_against_best(leaderboard, result.method)),
            style="bold" if result.method == leaderboard.best_method else None,
        )
        if result.member_metrics:
            label = make_plain_text(f"  {summary.MEMBER_MEAN_LABEL}")
            table.add_row(label, *format_metrics(result.member_metrics), style="dim")
    return table


def _show_multiple_tables(comparison: Comparison, console: Console) -> None:
    leaderboard, metric = comparison.overall_leaderboard, comparison.metric
    title = f"Mean {METRICS[metric]} on each table; * marks the best."
    console.print(make_plain_text(title, "bold"))
    remaining_methods = leaderboard.methods
    while remaining_methods:  # in as many parts as the terminal's width requires
        for count in range(len(remaining_methods), 0, -1):
            table = _build_means_table(comparison, remaining_methods[:count])
            if _measure_width(table) <= console.width:
                break
        console.print()
        console.print(table)
        remaining_methods = remaining_methods[count:]
    console.print()
    if leaderboard.ranking:
        console.print(_build_rank_table(leaderboard, metric))
        console.print()
    _show_failures(comparison, console, include_table_name=True)
    if leaderboard.friedman:
        p_value = summary.format_p_value(leaderboard.friedman.p_value)
        text = f"Friedman's test that all methods perform equally: {p_value}."
        console.print(make_plain_text(text, "dim"))


def _build_means_table(comparison: Comparison, methods: list[str]) -> Table:
    """Build a row for each input table, with the mean ranking metric of each of `methods`."""
    table = make_table("table", *methods)
    for results, leaderboard in zip(
        comparison.results_by_table, comparison.leaderboards, strict=True
    ):
        cells = {
            result.method: make_plain_text(result.failure.display_status)
            for result in results
            if result.failure
        }
        means = leaderboard.means
        for method, mean in means.items():
            if leaderboard.pairwise_tests and mean == means[leaderboard.ranking[0]]:
                cells[method] = make_plain_text(f"*{mean:.3f}", "bold")
            else:
                cells[method] = make_plain_text(f"{mean:.3f}")
        name = make_plain_text(results[0].problem.name)
        table.add_row(name, *(cells[method] for method in methods))
    return table


def _build_rank_table(leaderboard: Leaderboard, metric: str) -> Table:
    """Build the ranking across tables, with each method's test against the best."""
    test_titles = ["wins-ties-losses", "against best"] if leaderboard.pairwise_tests else []
    table = make_table("method", "mean rank", f"mean {metric}", *test_titles)
    if test_titles:
        table.columns[-1].justify = "left"
    for method in leaderboard.ranking:
        mean_rank, mean = leaderboard.mean_ranks[method], leaderboard.means[method]
        cells = [method, f"{mean_rank:.2f}", f"{mean:.3f}"]
        if test_titles:
            test = leaderboard.pairwise_tests.get(method)
            # A test counts the best method's wins, which are this method's losses.
            cells.append(f"{test.losses}-{test.ties}-{test.wins}" if test else "")
            cells.append(summary.describe_against_best(leaderboard, method))
        style = "bold" if method == leaderboard.best_method else None
        table.add_row(*map(make_plain_text, cells), style=style)
    return table


def _show_failures(comparison: Comparison, console: Console, *, include_table_name: bool) -> None:
    for result in comparison.results:
        if failure := result.failure:
            location = f" on {result.problem.name}" if include_table_name else ""
            text = f"{result.method} {failure.display_status}{location}: {failure.reason}"
            console.print(make_plain_text(text, "yellow"))


def _measure_width(table: Table) -> int:
    """Return the width of `table` in characters, without wrapping."""
    column_widths = [
        max(len(str(cell)) for cell in (column.header, *column.cells)) for column in table.columns
    ]
    return sum(column_widths) + _COLUMN_GAP * (len(column_widths) - 1)
