"""`rarefit compare`. Numerical libraries are imported when it runs, so that `--help` is fast."""

import logging
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rarefit.cli import options, terminal
from rarefit.errors import UsageError
from rarefit.metrics.names import METRICS, resolve_metric_name
from rarefit.runtime.files import open_atomic

if TYPE_CHECKING:
    from rarefit.workflows.compare.experiment import Comparison
    from rarefit.workflows.compare.save_best import SaveResult

logger = logging.getLogger(__name__)


def _make_option(
    flags: str, metavar: str, help_text: str, panel: str | None = None, **bounds: Any
) -> Any:
    return typer.Option(
        *flags.split(),
        metavar=metavar,
        help=help_text,
        rich_help_panel=panel,
        show_default=False,
        **bounds,
    )


# fmt: off
_Tables = Annotated[list[str] | None, typer.Argument(
    metavar="DATA", help="Tables, directories of them, or -.", show_default=False)]
_Methods = Annotated[list[str] | None, _make_option(
    "--method -m", "METHOD", "A method or a saved model; repeatable. By default, a standard set.")]
_Scores = Annotated[list[str] | None, _make_option(
    "--scores", "FILE", "Evaluate the output of predict, joined to DATA's labels by id.")]
_Suites = Annotated[list[str] | None, _make_option(
    "--suite", "FILE", "A CSV list of tables, with their targets.")]
_Metric = Annotated[str, _make_option(
    "--metric", "NAME", f"The ranking metric, ap by default: {', '.join(METRICS)}.")]
_Folds = Annotated[int | None, _make_option(
    "--folds", "K", "Stratified folds; 5 by default.", "Splitting", min=2)]
_Repeats = Annotated[int, _make_option(
    "--repeats", "N", "Repeat N times, with new random splits.", "Splitting", min=1)]
_Holdout = Annotated[float | None, _make_option(
    "--holdout", "SHARE", "Test on this fraction of rows instead, such as 0.25.", "Splitting")]
_Test = Annotated[str | None, _make_option(
    "--test", "FILE", "Train on all of DATA and test on this file instead.", "Splitting")]
_History = Annotated[list[str] | None, _make_option(
    "--history", "PATH", "Earlier rows, for saved models and for --test; repeatable.", "Splitting")]
_AllowBlank = Annotated[list[str] | None, _make_option(
    "--allow-blank", "COL", "Only warn if this column fails a history check.", "Splitting")]
_Output = Annotated[str | None, _make_option(
    "--output -o", "FILE", "Write every fold's metrics as a table.", "Outputs")]
_Predictions = Annotated[str | None, _make_option(
    "--predictions", "FILE", "Write every out-of-fold prediction as a table.", "Outputs")]
_Report = Annotated[str | None, _make_option(
    "--report", "FILE.html", "Write a report, with charts, as one HTML page.", "Outputs")]
_SaveBest = Annotated[str | None, _make_option(
    "--save-best", "MODEL",
    "Save the best. If MODEL is the first saved model, only a significantly better one "
    "replaces it.", "Outputs")]
_TimeLimit = Annotated[float | None, _make_option(
    "--time-limit", "SECONDS", "Stop a method if one fit takes longer.", "Long runs")]
_Resume = Annotated[str | None, _make_option(
    "--resume", "FILE", "Store finished fits in this file, and reuse them.", "Long runs")]
# fmt: on


def compare(
    data: _Tables = None,
    *,
    methods: _Methods = None,
    scores: _Scores = None,
    suites: _Suites = None,
    metric: _Metric = "ap",
    by: options.By = None,
    as_json: options.Json = False,
    list_methods: options.ListMethods = False,
    folds: _Folds = None,
    repeats: _Repeats = 1,
    holdout: _Holdout = None,
    test: _Test = None,
    history: _History = None,
    allow_blank: _AllowBlank = None,
    output: _Output = None,
    predictions: _Predictions = None,
    to: options.To = None,
    report: _Report = None,
    save_best: _SaveBest = None,
    time_limit: _TimeLimit = None,
    resume: _Resume = None,
    monotone: options.Monotone = None,
    threshold_config: options.ThresholdOptions,
    column_options: options.WeightedColumnRoles,
    read_options: options.ReadingOptions,
    run: options.ClusterRunOptions,
) -> None:
    """Rank methods on the same folds, and test whether the differences are significant.

    Example: rarefit compare loans.csv -m auto -m rdpvr -m smote:c45 --report loans.html
    """
    from rarefit.training.monotone_constraints import parse_monotone_constraints
    from rarefit.workflows.compare.run import CompareJob, run_comparison
    from rarefit.workflows.compare.splits import SplitConfig
    from rarefit.workflows.compare.summary import describe_winner
    from rarefit.workflows.compare.trials import TrialConfig

    constraints = parse_monotone_constraints(monotone or ())
    job = CompareJob(
        metric=resolve_metric_name(metric),
        data_paths=data or ([] if suites else [options.resolve_source(None)]),
        suite_paths=suites or (),
        methods=list(dict.fromkeys(methods or ())),
        score_paths=list(dict.fromkeys(scores or ())),
        read_options=read_options,
        column_options=column_options,
        split_config=SplitConfig(folds, repeats, holdout, test),
        trial_config=TrialConfig(run.seed, threshold_config, time_limit, constraints),
        segment_columns=by or (),
        output_format=to,
        folds_path=output,
        predictions_path=predictions,
        report_path=report,
        best_model_path=save_best,
        checkpoint_path=resume,
        history_paths=history or (),
        allow_blank=allow_blank or (),
    )
    if job.output_paths.count("-") + as_json > 1 or resume == "-":
        raise UsageError("only one output can go to standard output.", "Write the others to files.")

    def show_result(comparison: Comparison, save_result: SaveResult | None) -> None:
        if "-" in job.output_paths:  # standard output is taken
            logger.info("%s", describe_winner(comparison.overall_leaderboard))
        elif as_json:
            _write_json(comparison, save_result)
        else:
            from rarefit.cli.leaderboard import show_leaderboard

            show_leaderboard(comparison)

    run_comparison(job, render_report=_render_report, on_finished=show_result)


def _render_report(comparison: Comparison) -> str:
    from rarefit.workflows.reports.comparison_report import render_comparison_report

    return render_comparison_report(comparison, terminal.get_warnings())


def _write_json(comparison: Comparison, save_result: SaveResult | None) -> None:
    from rarefit.workflows.compare.json_output import build_comparison_json

    save_json = save_result.to_json() if save_result else None
    with open_atomic(None) as stream:
        stream.write(
            terminal.encode_json(build_comparison_json(comparison) | {"save_best": save_json})
        )
