"""Capture a trial's log warnings, so that they can be reported once, with the table's name."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# A context variable, because trials run concurrently in threads. None outside a trial.
_captured_warnings: ContextVar[list[str] | None] = ContextVar("captured_warnings", default=None)


class _CaptureHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if (warnings := _captured_warnings.get()) is not None:
            warnings.append(record.getMessage())


_CAPTURE_HANDLER = _CaptureHandler(logging.WARNING)


def _should_show_record(record: logging.LogRecord) -> bool:
    return _captured_warnings.get() is None or record.name.startswith("rarefit.runtime")


@contextmanager
def capture_warnings() -> Iterator[list[str]]:
    """Yield a list that collects the warnings logged in this context.

    Other handlers meanwhile receive only the messages of `rarefit.runtime` from this context.
    """
    package_logger = logging.getLogger("rarefit")
    package_logger.addHandler(_CAPTURE_HANDLER)
    for handler in package_logger.handlers:
        if handler is not _CAPTURE_HANDLER:
            handler.addFilter(_should_show_record)
    warnings: list[str] = []
    token = _captured_warnings.set(warnings)
    try:
        yield warnings
    finally:
        _captured_warnings.reset(token)
