"""The `resample` command."""

from typing import Annotated

import typer

from rarefit.cli.options import (
    ColumnRoles,
    DataPaths,
    ListMethods,
    ReadingOptions,
    RunOptions,
    resolve_sources,
)
from rarefit.cli.terminal import open_row_output
from rarefit.io.formats import Format


def resample(
    data: DataPaths = None,
    *,
    method: Annotated[
        str,
        typer.Option(
            "--method", "-m", metavar="SAMPLER", help="A sampler, or several joined by +."
        ),
    ] = "smote",
    ratio: Annotated[
        float | None,
        typer.Option(metavar="R", help="The minority-to-majority ratio to reach; 1 by default."),
    ] = None,
    provenance: Annotated[
        bool, typer.Option("--provenance", help="Add the columns _origin and _source_row.")
    ] = False,
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The output file; by default standard output. For rdpvr, a directory.",
        ),
    ] = None,
    to: Annotated[
        Format | None,
        typer.Option(
            case_sensitive=False,
            metavar="FORMAT",
            help="csv, arff, parquet, xlsx or jsonl; by default the output's or the input's.",
        ),
    ] = None,
    list_methods: ListMethods = False,
    column_options: ColumnRoles,
    read_options: ReadingOptions,
    run: RunOptions,
) -> None:
    """Add or remove rows to balance the classes, leaving the original rows unchanged.

    Example: rarefit resample payments.csv -m smote+enn --provenance -o balanced.csv
    """
    from rarefit.engine.methods.sampler_spec import parse_samplers
    from rarefit.workflows.resample.job import ResampleJob
    from rarefit.workflows.resample.run import run_job

    method_spec = parse_samplers(method, ratio, subsets=True)
    job = ResampleJob(
        source=resolve_sources(data),
        read_options=read_options,
        column_options=column_options,
        method_spec=method_spec,
        seed=run.seed,
        output_path=output,
        requested_format=to and to.value,
        add_provenance=provenance,
        open_stream=open_row_output,
    )
    run_job(job, ratio)
