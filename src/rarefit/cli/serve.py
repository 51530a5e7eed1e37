"""`rarefit serve`."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Annotated

import typer

from rarefit.cli import options, terminal
from rarefit.errors import UsageError

_BYTES_PER_MB = 10**6


def serve(
    model_file: Annotated[str, typer.Argument(metavar="MODEL", help="A model that train saved.")],
    *,
    host: Annotated[
        str,
        typer.Option(
            "--host",
            metavar="ADDRESS",
            help="Listen here; any but loopback needs a bearer token in RAREFIT_TOKEN.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="The port; 0 takes a free one.")
    ] = 8000,
    history: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH", help="Earlier rows with their labels; each scored row is added."
        ),
    ] = None,
    related: options.Related = None,
    keep: options.Keep = None,
    threshold: options.Threshold = None,
    explain: options.Explain = False,
    allow_blank: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Score even if a check of this column fails."),
    ] = None,
    max_body: Annotated[
        float, typer.Option(metavar="MB", min=0.001, max=2000, help="Refuse a larger request body.")
    ] = 10,
    read_options: options.ReadingOptions,
    run: options.RunOptions,
) -> None:
    """Score rows over HTTP, in MLflow's scoring protocol.

    Example: rarefit serve churn.joblib --port 8000
    """
    if not (find_spec("uvicorn") and find_spec("httptools")):
        raise UsageError(
            "serve needs uvicorn and httptools.",
            "Install rarefit with its serve extra: pip install '.[serve]' in its directory.",
        )
    from rarefit.workflows.serve.config import TOKEN_VARIABLE, ScoringConfig, ServerConfig
    from rarefit.workflows.serve.workflow import run_server

    scoring = ScoringConfig(
        model_path=model_file,
        read_options=read_options,
        history_paths=history or (),
        related_paths=related or (),
        keep=keep or (),
        threshold=threshold,
        explain=explain,
        allow_blank=allow_blank or (),
    )
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    server = ServerConfig(
        host=host, port=port, max_body_bytes=round(max_body * _BYTES_PER_MB), token=token
    )
    with _route_server_logs() as handler:
        run_server(scoring, server, handler)


class _ServerLogHandler(logging.Handler):
    """Prints every record, whereas other commands print each distinct message once."""

    def emit(self, record: logging.LogRecord) -> None:
        label = record.levelname.lower() if record.levelno >= logging.WARNING else ""
        terminal.print_message(record.getMessage(), label)


@contextmanager
def _route_server_logs() -> Iterator[logging.Handler]:
    """Send the records of rarefit and of every library to one handler."""
    handler, logger, root_logger = _ServerLogHandler(), logging.getLogger("rarefit"), logging.root
    handlers, logger.handlers = logger.handlers, []
    root_logger.addHandler(handler)
    try:
        yield handler
    finally:
        root_logger.removeHandler(handler)
        logger.handlers = handlers
