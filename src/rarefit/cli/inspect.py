"""The `inspect` command, for a table or a model."""

import os
import sys
from typing import Annotated

import typer

from rarefit.cli import options, terminal


def inspect(
    data: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="DATA...|MODEL",
            help="A table in files or a directory, a model, or - for standard input.",
            show_default=False,
        ),
    ] = None,
    *,
    as_json: options.Json = False,
    column_options: options.TimedColumnRoles,
    read_options: options.ReadingOptions,
    run: options.RunOptions,
) -> None:
    """Check a table before training on it, or show how a model was trained.

    Example: rarefit inspect churn.csv
    """
    source = options.resolve_sources(data)
    if isinstance(source, str) and _is_model_file(source):
        from rarefit.cli.inspect_model import show_model
        from rarefit.cli.model_summary import build_model_json
        from rarefit.models.model import load

        model = load(source)
        if as_json:
            sys.stdout.buffer.write(terminal.encode_json(build_model_json(model)))
        else:
            show_model(model)
        return

    from rarefit.cli.inspect_data import show_profile
    from rarefit.workflows.inspect.profile import profile_data

    profile = profile_data(source, read_options, column_options, run.seed)
    if as_json:
        sys.stdout.buffer.write(terminal.encode_json(profile.to_json()))
        sys.stdout.buffer.flush()
    else:
        show_profile(profile)


def _is_model_file(source: str) -> bool:
    from rarefit.models.bundle import is_pickle

    return os.path.isfile(source) and (source.endswith(".joblib") or is_pickle(source))
