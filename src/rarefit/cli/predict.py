"""`rarefit predict`."""

from typing import Annotated

import typer

from rarefit.cli import options, terminal


def predict(
    model_file: Annotated[str, typer.Argument(metavar="MODEL", help="A model that train saved.")],
    data: options.DataPaths = None,
    *,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output."),
    ] = None,
    to: options.To = None,
    history: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH", help="Earlier rows with their labels, for a model with --entity."
        ),
    ] = None,
    related: options.Related = None,
    keep: options.Keep = None,
    threshold: options.Threshold = None,
    top: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Write only the N riskiest rows, riskiest first."),
    ] = None,
    explain: options.Explain = False,
    metrics: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Evaluate against the data's labels, and write JSON."),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(
            "--target",
            "-t",
            metavar="COL",
            help="The labels for --metrics, if named differently than in training.",
        ),
    ] = None,
    by: options.By = None,
    max_drift: Annotated[
        float | None,
        typer.Option(
            metavar="X",
            min=0,
            help="Exit 3 if a column, the scores or the alert rate drift this far; 0.25 is large.",
        ),
    ] = None,
    drift: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Write column and score drift as JSON, even if a gate fails.",
        ),
    ] = None,
    allow_blank: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL", help="Continue if this column is missing or unknown in every row."
        ),
    ] = None,
    rejects: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Write unreadable rows here, and score the rest. JSON Lines gets errors too.",
        ),
    ] = None,
    read_options: options.ReadingOptions,
    run: options.RunOptions,
) -> None:
    """Score new rows as they arrive, and write one row for each.

    Example: cat new.csv | rarefit predict churn.joblib - | head
    """
    from rarefit.workflows.predict.config import PredictConfig
    from rarefit.workflows.predict.startup import load_inputs

    config = PredictConfig(
        model_path=model_file,
        source=options.resolve_sources(data),
        read_options=read_options,
        history_paths=history or (),
        related_paths=related or (),
        output_path=output,
        output_format=to,
        keep=keep or (),
        threshold=threshold,
        top=top,
        explain=explain,
        metrics_path=metrics,
        target=target,
        segment_columns=by or (),
        max_drift=max_drift,
        drift_path=drift,
        allow_blank=allow_blank or (),
        rejects_path=rejects,
    )
    model, tables = load_inputs(config)
    from rarefit.workflows.predict.workflow import run_prediction  # now that reading has begun

    run_prediction(config, model, tables, terminal.open_row_output, terminal.encode_json)
