"""The report of `compare`: the verdict, then the results, for a reader who did not run it."""

from collections.abc import Sequence
from itertools import cycle

from rarefit.metrics.names import LOWER_IS_BETTER, METRICS
from rarefit.models.postprocessing.costs import describe_costs
from rarefit.version import __version__
from rarefit.workflows.compare import summary
from rarefit.workflows.compare.experiment import Comparison
from rarefit.workflows.compare.results import MethodResult, Problem
from rarefit.workflows.reports import charts, comparison_tables, curves
from rarefit.workflows.reports.comparison_tables import Colors, render_method_name
from rarefit.workflows.reports.document import (
    render_document,
    render_glossary,
    render_panel,
    render_warnings,
)
from rarefit.workflows.reports.markup import Html, join_html, render_tag
from rarefit.workflows.reports.matrices import render_confusion_matrix
from rarefit.workflows.reports.segments import render_segment_tables

_GLOSSARY_TERMS = "Recall", "Precision", "F1", "Average precision", "ROC AUC", "Brier score"


def render_comparison_report(comparison: Comparison, warnings: Sequence[str] = ()) -> str:
    """Render `comparison` and the run's `warnings` as a self-contained HTML document."""
    leaderboard, problems = comparison.overall_leaderboard, comparison.problems
    methods = leaderboard.methods
    colors = dict(zip(methods, cycle(charts.COLORS)))
    noun = "methods" if comparison.has_fitted_methods else "models"
    subject = f"{len(methods)} {noun}" if len(methods) > 1 else methods[0]
    subtitle = _describe_ranking_metric(comparison)
    if len(problems) == 1:
        title = f"{subject} on {problems[0].name}"
        subtitle = f"{_describe_evaluation(problems[0])} {subtitle}"
        body = _render_table_results(comparison, 0, colors, "h2")
        confusion_summary = _describe_best_result(comparison.rank_results(0)[0])
    else:
        title = f"{subject} on {len(problems)} tables"
        if len({problem.protocol for problem in problems}) == 1:
            subtitle = f"Each tested on {problems[0].protocol}. {subtitle}"
        body = _render_multi_table_results(comparison, colors)
        confusion_summary = ""
    header = render_tag(
        "header",
        render_tag("p.brand", "rarefit comparison"),
        render_tag("h1", title),
        render_tag("p", subtitle),
    )
    verdict = render_tag(
        "div.verdict",
        render_tag("p", summary.describe_winner(leaderboard), id="verdict"),
        render_tag("p", confusion_summary),
    )
    footer = _render_footer(comparison)
    main = render_tag("main", header, verdict, render_warnings(warnings), body, footer)
    return render_document(title, main)


def _describe_ranking_metric(comparison: Comparison) -> str:
    direction = "lower" if comparison.metric in LOWER_IS_BETTER else "higher"
    text = f"Ranked by {METRICS[comparison.metric]}, where {direction} is better."
    objective = comparison.config.threshold_config.objective
    if objective and comparison.has_fitted_methods:
        text += f" Thresholds were tuned for {objective}."
    return text


def _describe_evaluation(problem: Problem) -> str:
    return f"{summary.describe_problem(problem)}. Tested on {problem.protocol}."


def _describe_best_result(result: MethodResult) -> str:
    if result.failure:
        return ""
    matrix, labels = curves.sum_confusion_matrices(result), result.problem.labels
    return f"On held-out rows, {summary.describe_confusion(matrix, labels, result.method)}"


def _render_multi_table_results(comparison: Comparison, colors: Colors) -> Html:
    """Render the ranking across tables, then a collapsed section for each table."""
    overall = comparison.overall_leaderboard
    parts = []
    if overall.ranking:
        test_note = summary.describe_significance_test(overall)
        parts += [
            render_tag("h2", "Ranking"),
            comparison_tables.render_overview(overall, comparison.metric, colors),
            render_tag("p.note", f"Methods are ranked on each table, 1 being best. {test_note}"),
        ]
    if len(overall.ranking) > 1:
        note = "A bar joins methods that do not differ significantly"
        if overall.friedman:
            note += (
                " by Nemenyi's test. It corrects for every pair, so it is more conservative than"
                " the test above. Friedman's test that all methods perform equally gives"
                f" {summary.format_p_value(overall.friedman.p_value)}"
            )
        parts += [
            render_tag("h2", "Mean ranks"),
            render_tag("figure.ranks", Html(charts.render_critical_difference(overall, colors))),
            render_tag("p.note", f"{note}."),
        ]
    metric_title = comparison_tables.format_metric_title(comparison.metric)
    parts += [
        render_tag("h2", f"{metric_title} on each table"),
        comparison_tables.render_by_table(comparison),
        render_tag("h2", "Each table in detail"),
    ]
    for table_index, problem in enumerate(comparison.problems):
        verdict = summary.describe_winner(comparison.leaderboards[table_index])
        heading = render_tag("summary", render_tag("b", problem.name), render_tag("span", verdict))
        # The anchor is inside <details>, so that following a link to it expands the section.
        anchor = render_tag("p.note", _describe_evaluation(problem), id=f"table-{table_index + 1}")
        body = _render_table_results(comparison, table_index, colors, "h3")
        parts.append(render_tag("details", heading, anchor, body))
    return join_html(parts)


def _render_table_results(
    comparison: Comparison, table_index: int, colors: Colors, heading_tag: str
) -> Html:
    """Render one table's ranking, curves, confusion matrices, metrics, costs and segments."""
    leaderboard, metric = comparison.leaderboards[table_index], comparison.metric
    ranked_results = comparison.rank_results(table_index)
    parts = [
        render_tag(heading_tag, "Ranking"),
        comparison_tables.render_ranking(ranked_results, leaderboard, metric, colors),
    ]
    results = comparison.get_finished_results(table_index)
    if not results:
        return join_html(parts)
    splits = comparison.problems[table_index].splits
    notes = [summary.describe_significance_test(leaderboard)]
    if len(splits) > 1:
        notes.insert(0, "Dots are means and ticks are single splits; ± is the standard deviation.")
    if leaderboard.pairwise_tests:
        notes.append(
            "“Unclear” means that the difference is not statistically significant, not that there"
            " is none."
        )
    scope = " of the first repeat" if splits[-1].repeat > 1 else ""
    parts += [
        render_tag("p.note", " ".join(notes)),
        render_tag("p.note", summary.describe_threshold_caveat(results, metric)),
        render_tag(heading_tag, "Curves"),
        _render_curves(results, colors),
        render_tag(heading_tag, "Confusion matrices"),
        render_tag("p.note", f"All test rows{scope}, by actual and predicted class."),
        render_tag("div.matrices", [_render_matrix_figure(result, colors) for result in results]),
        render_tag(heading_tag, "All metrics"),
        comparison_tables.render_all_metrics(results, colors),
    ]
    for result in results:
        if not result.has_details:
            continue
        if cost := result.pooled_estimate.cost:
            parts.append(render_tag("p.note", f"{result.method}: {describe_costs(cost)}"))
        if segments := result.pooled_estimate.segments:
            parts.append(render_tag(heading_tag, f"{result.method} by segment"))
            parts.append(render_segment_tables(segments))
    if any(result.member_metrics for result in results):
        parts.append(render_tag("p.note", summary.MEMBER_MEAN_NOTE))
    for result in results:
        parts += [render_tag("p.note", f"{result.method}: {text}") for text in result.warnings]
    return join_html(parts)


def _render_matrix_figure(result: MethodResult, colors: Colors) -> Html:
    caption = render_tag("figcaption", render_method_name(result.method, colors))
    matrix = curves.sum_confusion_matrices(result)
    return render_tag("figure", caption, render_confusion_matrix(matrix, result.problem.labels))


def _render_curves(results: list[MethodResult], colors: Colors) -> Html:
    """Render precision-recall, ROC and calibration charts of `results`, which are ranked."""
    # The palette repeats, so only the best method of each color is plotted.
    best_by_color = {colors[result.method]: result for result in reversed(results)}
    pr_lines, roc_lines, calibration_lines = {}, {}, {}
    for result in results:
        if result in best_by_color.values():
            pr_lines[result.method], roc_lines[result.method] = curves.compute_curves(result)
            calibration_lines[result.method] = curves.compute_calibration_curve(result)
    matrix = curves.sum_confusion_matrices(results[0])
    if len(matrix) > 2:
        base_rate, calibration_axes = 1 / len(matrix), ("Top score", "Accuracy")
        subtitle = "Mean over classes. Dashed: random scores."
    else:
        base_rate, calibration_axes = matrix[1].sum() / matrix.sum(), ("Score", "Positive rate")
        subtitle = "Higher is better. Dashed: random scores."
    pr_chart = charts.render_line_chart(
        pr_lines, colors, ("Recall", "Precision"), (base_rate, base_rate)
    )
    roc_chart = charts.render_line_chart(
        roc_lines, colors, ("False positive rate", "Recall"), (0, 1)
    )
    calibration_chart = charts.render_line_chart(
        calibration_lines, colors, calibration_axes, (0, 1), show_markers=True
    )
    panels = [
        render_panel("Precision and recall", subtitle, pr_chart),
        render_panel("ROC", subtitle, roc_chart),
        render_panel("Calibration", "Dashed: perfect calibration.", calibration_chart),
    ]
    legend = [render_method_name(method, colors) for method in pr_lines]
    return join_html([render_tag("div.charts", panels), render_tag("p.legend", legend)])


def _render_footer(comparison: Comparison) -> Html:
    if comparison.has_fitted_methods:
        methodology = (
            "Every method had the same splits. Imputation of missing values, scaling, resampling,"
            " feature selection and threshold tuning used only the training rows of each split,"
            " and test rows were never resampled. The best method's metrics are a slight"
            " overestimate, because it was selected on the same test rows."
        )
    else:
        methodology = "Nothing was fitted or tuned. All were evaluated unchanged on the same rows."
    return render_tag(
        "footer",
        render_tag("h2", "How to read this"),
        render_tag("p", methodology),
        render_glossary(_GLOSSARY_TERMS),
        f"Generated by rarefit {__version__} with seed {comparison.config.seed}.",
    )
