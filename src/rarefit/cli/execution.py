"""The context of every command: logging, progress bars, workers and exit statuses."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import typer

from rarefit.cli import terminal
from rarefit.errors import RarefitError, UsageError

EXIT_BROKEN_PIPE = 141
EXIT_INTERRUPTED = 130


@dataclass(frozen=True)
class RunConfig:
    """The options that affect how any command runs."""

    seed: int = 0
    jobs: int | None = None
    quiet: bool = False
    debug: bool = False
    cluster: str | None = None

    def __post_init__(self) -> None:
        if self.seed >= 2**32:
            raise UsageError(f"--seed must be less than {2**32}, not {self.seed}.")


@contextmanager
def enter_run(run: RunConfig) -> Iterator[None]:
    """Set up error handling, logging and parallelism for one command."""
    from rarefit.runtime.parallel import ParallelConfig, use_parallel_config

    with (
        handle_errors(debug=run.debug),
        terminal.route_log_messages(quiet=run.quiet),
        ExitStack() as stack,
    ):
        shows_progress = sys.stderr.isatty() and not run.quiet
        progress_bars = (
            stack.enter_context(closing(terminal.ProgressBars())) if shows_progress else None
        )
        cluster = None
        if run.cluster:
            from rarefit.runtime.cluster import connect_cluster

            cluster = stack.enter_context(connect_cluster(run.cluster))
        with use_parallel_config(ParallelConfig(run.jobs, progress_bars, cluster)):
            yield


@contextmanager
def handle_errors(*, debug: bool = False) -> Iterator[None]:
    """Turn any failure into one message and an exit status."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        raise SystemExit(EXIT_BROKEN_PIPE) from None
    except KeyboardInterrupt:
        raise SystemExit(EXIT_INTERRUPTED) from None
    except typer.Exit, typer.BadParameter:
        raise
    except Exception as error:
        if debug:
            traceback.print_exc()
        reported = _to_rarefit_error(error)
        terminal.print_message(reported.message, "error", reported.hint)
        raise SystemExit(reported.status) from None


def _to_rarefit_error(error: Exception) -> RarefitError:
    if isinstance(error, RarefitError):
        return error
    if isinstance(error, MemoryError):
        return RarefitError(
            "out of memory.",
            "Exclude columns with --ignore, lower --jobs, or pass train a --memory budget.",
        )
    if isinstance(error, OSError):
        subject = error.filename or "cannot write the output"
        return RarefitError(f"{subject}: {error.strerror or error}.")
    return RarefitError(
        f"{type(error).__name__}: {error}",
        "This is a bug in rarefit. Please report it with the traceback that --debug shows.",
    )
