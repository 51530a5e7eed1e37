"""The `rarefit` program. Commands import their libraries when they run, so `--help` is fast."""

import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from rarefit.cli.execution import EXIT_BROKEN_PIPE, handle_errors
from rarefit.cli.help import GroupedOptionsCommand
from rarefit.cli.options import ListMethods, wrap_command
from rarefit.cli.validation import LazyValidationGroup
from rarefit.engine.methods.registry import METHOD_MODULES
from rarefit.version import __version__

COMMANDS = ("inspect", "resample", "train", "predict", "serve", "compare")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        with handle_errors():
            print(f"rarefit {__version__}")
        raise typer.Exit


def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", is_eager=True, callback=_print_version, help="Show the version and exit."
        ),
    ] = False,
    list_methods: ListMethods = False,
) -> None:
    """Find the rare class in a table."""


def build_application(commands: Sequence[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        cls=LazyValidationGroup,
        add_completion=False,
        epilog=f"Methods: {', '.join(METHOD_MODULES)}.",
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_declare_global_options)
    for name in commands:
        function = getattr(import_module(f"rarefit.cli.{name}"), name)
        app.command(name, cls=GroupedOptionsCommand)(wrap_command(function))
    return app


def run_command(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    # Typer is slow to build options, so only the named command is built.
    commands = [name for name in arguments[:1] if name in COMMANDS]
    if not commands and list(arguments) != ["--version"]:
        commands = list(COMMANDS)
    try:
        with handle_errors():
            build_application(commands)(list(arguments), prog_name="rarefit", obj=list(arguments))
    except SystemExit as exit_request:
        # typer turns a closed pipe that it meets itself, while printing help, into status 1.
        return (
            EXIT_BROKEN_PIPE
            if isinstance(exit_request.__context__, BrokenPipeError)
            else int(exit_request.code or 0)
        )
    return 0


def main() -> NoReturn:
    """Configure the process, run the command in `sys.argv` and exit."""
    # rarefit runs its own threads. Library thread pools would oversubscribe the cores, and would
    # sum in an order that depends on the machine.
    for variable in "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS":
        os.environ.setdefault(variable, "1")
    if sys.stdout and isinstance(sys.stdout.buffer, io.RawIOBase):
        # PYTHONUNBUFFERED leaves a raw file, which may take only part of a write and not fail.
        sys.stdout = open(sys.stdout.fileno(), "w", closefd=False)  # noqa: SIM115
    for name in "stdout", "stderr":
        stream = getattr(sys, name)
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        else:  # the program was started with this stream closed
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    for name in "SIGINT", "SIGTERM", "SIGHUP":
        if (signal_number := getattr(signal, name, None)) and signal.getsignal(
            signal_number
        ) != signal.SIG_IGN:
            signal.signal(signal_number, _handle_signal)

    status = run_command(sys.argv[1:])
    with suppress(OSError):
        sys.stdout.flush()
    # Every file is closed by now. `os._exit` skips unloading the libraries and joining worker
    # threads whose results are no longer needed.
    os._exit(status)


def _handle_signal(signal_number: int, _frame: object) -> NoReturn:
    """Raise SystemExit, which removes partial files; repeat in 2 s in case a library catches it."""
    if hasattr(signal, "SIGALRM"):
        signal.signal(signal.SIGALRM, lambda *_: _handle_signal(signal_number, None))
        signal.alarm(2)
    raise SystemExit(128 + signal_number)
