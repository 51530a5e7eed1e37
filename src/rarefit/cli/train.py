"""`rarefit train`. Numerical libraries are imported when it runs, so that `--help` is fast."""

import logging
import re
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from rarefit.cli import options, terminal
from rarefit.engine.methods.registry import DEFAULT_METHOD
from rarefit.errors import UsageError

if TYPE_CHECKING:
    from rarefit.models.model import Model

logger = logging.getLogger(__name__)

_DEFAULT_MEMORY = "1.5GB"


def train(
    context: typer.Context,
    data: options.DataPaths = None,
    *,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="MODEL", help="Where to save the model.")
    ],
    method: Annotated[
        str,
        typer.Option(
            "--method",
            "-m",
            metavar="METHOD",
            help="Such as rdpvr:svm,subsets=100 or smote+enn:c45.",
        ),
    ] = DEFAULT_METHOD,
    estimate: Annotated[
        bool,
        typer.Option("--estimate", help="Report cross-validated metrics; auto always does."),
    ] = False,
    require: Annotated[
        list[str] | None,
        typer.Option(
            metavar="METRIC=X", help="Unless the estimate is this good, save nothing and exit 3."
        ),
    ] = None,
    memory: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE",
            help="Sample the large classes to stay within this; "
            f"{_DEFAULT_MEMORY} for auto and rdpvr.",
        ),
    ] = None,
    by: options.By = None,
    report: Annotated[
        str | None,
        typer.Option(metavar="FILE.html", help="Write a validation report as one HTML page."),
    ] = None,
    monotone: options.Monotone = None,
    as_json: options.Json = False,
    list_methods: options.ListMethods = False,
    columns: options.WeightedColumnRoles,
    threshold_config: options.ThresholdOptions,
    read_options: options.ReadingOptions,
    run: options.ClusterRunOptions,
) -> None:
    """Train a model to find the rare class, and save it.

    Example: rarefit train churn.csv -o churn.joblib
    """
    from rarefit.engine.methods.spec import parse_method
    from rarefit.training.config import TrainingConfig
    from rarefit.training.monotone_constraints import parse_monotone_constraints
    from rarefit.training.quality_gates import parse_requirement
    from rarefit.workflows.train.run import TrainJob, run_training

    job = TrainJob(
        source=options.resolve_sources(data),
        read_options=read_options,
        columns=columns,
        config=TrainingConfig(
            parse_method(method),
            run.seed,
            threshold_config,
            compute_estimate=estimate or bool(require or by or report),
            monotone=parse_monotone_constraints(monotone or ()),
        ),
        segment_columns=by or (),
        requirements=[parse_requirement(text) for text in require or ()],
        memory=None if memory is None else _parse_memory_size(memory),
        default_memory=_parse_memory_size(_DEFAULT_MEMORY),
        model_path=output,
        report_path=report,
        command=["rarefit", *context.obj],
    )
    _check_standard_output(output, report, as_json=as_json)
    run_training(
        job,
        on_trained=lambda model: _show_summary(model, quiet=run.quiet),
        on_accepted=lambda model: _write_json(model) if as_json else None,
        get_warnings=terminal.get_warnings,
    )


def _parse_memory_size(text: str) -> int:
    """Return the bytes in a size such as 800MB or 4GiB."""
    match = re.fullmatch(r"(\d+\.?\d*) *([kmgt])(i?)b?", text.strip().lower())
    if not match or not float(match[1]):
        raise UsageError(f'--memory takes a size such as 800MB or 4GB, not "{text}".')
    amount, prefix, is_binary = match.groups()
    return int(float(amount) * (1024 if is_binary else 1000) ** ("kmgt".index(prefix) + 1))


def _check_standard_output(model_path: str, report_path: str | None, *, as_json: bool) -> None:
    if model_path == "-" and (as_json or sys.stdout.isatty()):
        raise UsageError("a model cannot share standard output with text.", "Pass -o a file name.")
    if report_path == "-" and (as_json or model_path == "-"):
        raise UsageError("only one output can go to standard output.", "Write the others to files.")


def _show_summary(model: Model, *, quiet: bool) -> None:
    from rarefit.cli import model_summary

    logger.info(
        "Trained %s. %s",
        model_summary.describe_method(model),
        model_summary.describe_decision(model),
    )
    if entity_key_column := model_summary.get_entity_effect_column(model):
        logger.info("%s", model_summary.describe_entity_effects(model, entity_key_column))
    if (estimate := model.metadata.estimate) and not quiet:
        model_summary.show_estimate(model, estimate, terminal.make_console(stderr=True))


def _write_json(model: Model) -> None:
    from rarefit.cli.model_summary import build_model_json

    sys.stdout.buffer.write(terminal.encode_json(build_model_json(model)))
    sys.stdout.flush()
