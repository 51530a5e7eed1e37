"""Messages, tables and progress: styled on a terminal, plain and unwrapped elsewhere."""

import json
import logging
import math
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import IO, TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress, TaskID
    from rich.table import Table
    from rich.text import Text

    from rarefit.runtime.files import StrPath

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNLIMITED_SIZE = 1_000_000


def escape_control_characters(text: object) -> str:
    """Escape the control characters in user text, so that a terminal interprets none."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], str(text))


def make_plain_text(text: object, style: str = "") -> Text:
    """Wrap user text for rich, which would otherwise parse brackets as markup."""
    from rich.text import Text

    return Text(escape_control_characters(text), style)


@contextmanager
def open_row_output(path: StrPath | None) -> Iterator[IO[bytes]]:
    """Open a command's row output. Control characters are escaped only on a terminal."""
    from rarefit.runtime.files import open_atomic

    with open_atomic(path) as stream:
        yield cast(IO[bytes], _EscapingStream(stream)) if stream.isatty() else stream


class _EscapingStream:
    """Writes whole rows, and escapes control characters other than tabs and line ends."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.flush = stream, stream.flush

    def write(self, rows: bytes) -> int:
        lines = re.split(r"\r\n?|\n", rows.decode(errors="backslashreplace"))
        escaped = ("\t".join(map(escape_control_characters, line.split("\t"))) for line in lines)
        return self._stream.write("\n".join(escaped).encode())


def make_console(*, stderr: bool = False) -> Console:
    """Return a console without markup, which wraps and colours only on a terminal."""
    stream = sys.stderr if stderr else sys.stdout
    return _get_console(stream, stream.isatty())


@cache
def _get_console(stream: Any, is_terminal: bool) -> Console:
    from rich.console import Console

    class PipeAwareConsole(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError

    size: dict[str, Any] = (
        {} if is_terminal else {"width": _UNLIMITED_SIZE, "height": _UNLIMITED_SIZE}
    )
    return PipeAwareConsole(
        file=stream, force_terminal=is_terminal, markup=False, highlight=False, emoji=False, **size
    )


def make_table(*headings: str, left: int = 1) -> Table:
    """Return a borderless table with `left` left-aligned columns; the rest align right."""
    from rarefit.cli.plain_table import PlainTable

    table = PlainTable(box=None, pad_edge=False, show_header=any(headings), header_style="bold")
    for index, heading in enumerate(headings):
        table.add_column(
            make_plain_text(heading), justify="left" if index < left else "right", overflow="fold"
        )
    return table


def encode_json(value: Any) -> bytes:
    """Encode `value` as strict JSON, with null for NaN and infinity."""
    return json.dumps(_replace_non_finite(value), indent=2).encode() + b"\n"


def _replace_non_finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_message(message: str, label: str = "", hint: str = "") -> None:
    """Print one message to standard error, after a `label` such as "error"."""
    prefix = f"{label}: " if label else ""
    body = ("\n" + " " * len(prefix)).join(
        [escape_control_characters(message), *map(escape_control_characters, hint.splitlines())]
    )
    with suppress(OSError):  # a closed standard error must not change the exit status
        if sys.stderr.isatty():
            style = "bold red" if label == "error" else "yellow"
            make_console(stderr=True).print(
                make_plain_text(prefix, style).append(body, "not bold default"), soft_wrap=True
            )
        else:
            print(prefix + body, file=sys.stderr, flush=True)


class _DeduplicatingHandler(logging.Handler):
    """Prints each message once, however many folds or members repeat it."""

    def __init__(self) -> None:
        super().__init__()
        self.seen_messages: set[str] = set()
        self.warnings: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.seen_messages:
            self.seen_messages.add(message)
            if is_warning := record.levelno >= logging.WARNING:
                self.warnings.append(escape_control_characters(message))
            print_message(message, "warning" if is_warning else "")


def get_warnings() -> list[str]:
    """Return the warnings that the running command has shown so far, in order."""
    handlers = logging.getLogger("rarefit").handlers
    return [
        text
        for handler in handlers
        if isinstance(handler, _DeduplicatingHandler)
        for text in handler.warnings
    ]


@contextmanager
def route_log_messages(*, quiet: bool) -> Iterator[None]:
    """Print rarefit's log, and the first line of each warning from other libraries."""
    logger, handler = logging.getLogger("rarefit"), _DeduplicatingHandler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: logger.warning(
                "%s", str(text).split("\n")[0]
            )
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


class ProgressBars:
    """Progress bars on standard error, each removed when its task finishes."""

    def __init__(self) -> None:
        self.progress: Progress | None = None
        self.tasks: dict[str, TaskID] = {}

    def __call__(self, label: str, completed_count: int, total: int) -> None:
        if completed_count >= total:
            if self.progress and label in self.tasks:
                self.progress.remove_task(self.tasks.pop(label))
            if not self.tasks:
                self.close()
            return
        if self.progress is None:
            from rich import progress

            self.progress = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.MofNCompleteColumn(separator=" of "),
                progress.TimeElapsedColumn(),
                console=make_console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self.progress.start()
        if label not in self.tasks:
            self.tasks[label] = self.progress.add_task(escape_control_characters(label))
        self.progress.update(self.tasks[label], completed=completed_count, total=total)

    def close(self) -> None:
        if self.progress:
            self.progress.stop()
        self.progress, self.tasks = None, {}
