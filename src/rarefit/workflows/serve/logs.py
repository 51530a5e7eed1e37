"""A server's log, which has no cell values and does not repeat itself for every request."""

import logging
import os
import re
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock

from rarefit.data.schema.schema import Schema
from rarefit.errors import RarefitError
from rarefit.messages import quote_value

_REPEAT_SECONDS = 600
_MAX_REMEMBERED_MESSAGES = 1000
_UNLIMITED_LOGGER = "rarefit.workflows.serve.reloading"
_REDACTED = "[redacted]"
# Messages quote each cell. A cell may contain quotes, so all text up to the last one is redacted.
_QUOTED_TEXT = re.compile(r'".*"', re.DOTALL)
# A time in a message about coverage: a date, or a number if the time column is numeric.
_TIME = re.compile(r"\b(from|to|at) -?\d(?:[\d.e+-]*\d)?(?: \d\d:\d\d:\d\d)?")
_MARKER = "\0"  # replaces the quotes of a column name during redaction
_IS_DISCARDING: ContextVar[bool] = ContextVar("is_discarding", default=False)


class LogFilter(logging.Filter):
    """Redacts each record, and drops those that resemble a recent one."""

    def __init__(self) -> None:
        super().__init__()
        self._quoted_names: frozenset[str] = frozenset()
        self._log_times: dict[str, float] = {}  # by message, without its numbers
        self._lock = Lock()

    def add_column_names(self, schema: Schema) -> None:
        """Exempt the column names of a model from redaction."""
        related = schema.history.related if schema.history else ()
        names = [source.name for source in related]
        for item in schema, *(source.schema for source in related):
            names += [field.name for field in item.columns]
        self._quoted_names |= set(map(quote_value, names))

    def redact_message(self, message: str) -> str:
        """Remove the times in `message`, and its quoted text other than column names."""
        for name in self._quoted_names:
            message = message.replace(name, name.replace('"', _MARKER))
        message = _TIME.sub(rf"\1 {_REDACTED}", _QUOTED_TEXT.sub(_REDACTED, message))
        return message.replace(_MARKER, '"')

    def filter(self, record: logging.LogRecord) -> bool:
        if _IS_DISCARDING.get():
            return False
        record.msg, record.args = self.redact_message(record.getMessage()), None
        record.exc_info = record.exc_text = None  # an exception's message may have a cell
        return record.name == _UNLIMITED_LOGGER or not self._is_repeat(record.msg)

    def _is_repeat(self, message: str) -> bool:
        key, now = re.sub(r"\d[\d,.]*(?: \w+)?", "", message), time.monotonic()
        with self._lock:
            if key in self._log_times and now - self._log_times[key] < _REPEAT_SECONDS:
                return True
            if len(self._log_times) >= _MAX_REMEMBERED_MESSAGES:
                self._log_times.clear()
            self._log_times[key] = now
        return False


@contextmanager
def discard_logs() -> Iterator[None]:
    """Make `LogFilter` drop the records of the current context."""
    token = _IS_DISCARDING.set(True)
    try:
        yield
    finally:
        _IS_DISCARDING.reset(token)


def describe_error(error: Exception) -> str:
    """Return text for the log. That of an unexpected error has its stack, but not its message."""
    if isinstance(error, RarefitError):
        return error.message  # hints may have a cell without quotes
    frames = traceback.extract_tb(error.__traceback__)
    locations = (f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in frames)
    return f"unexpected {type(error).__name__} in {' > '.join(locations)}."
