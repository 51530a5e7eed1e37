"""JSON Lines output with one answer for each input line, in order: a prediction or an error."""

import io
import json
from collections import deque
from collections.abc import Callable, Sequence
from typing import IO

from rarefit.arrays import Ints
from rarefit.data.arrow_arrays import StringArray
from rarefit.io.jsonl.writer import open_json_sink
from rarefit.io.layout import RejectedRecord
from rarefit.io.output_columns import OutputColumn

ERROR_KEY = "error"


class AnswerWriter:
    """Merges errors into the predictions. `open_stream` returns the same stream on every call."""

    def __init__(self, open_stream: Callable[[], IO[bytes]]) -> None:
        self._open_stream = open_stream
        self._queued_rejects: deque[RejectedRecord] = deque()
        self._answer_count = 0

    def queue_errors(self, rejects: Sequence[RejectedRecord]) -> None:
        """Queue the next `rejects`, in line order."""
        self._queued_rejects += rejects

    def write_errors(self) -> None:
        """Write the queued errors, which no unwritten prediction may precede."""
        if self._queued_rejects:
            self._write_bytes(self._format_errors(len(self._queued_rejects)))

    def write_predictions(
        self, output_columns: Sequence[OutputColumn], cells: Sequence[StringArray], rows: Ints
    ) -> None:
        """Write the predictions for the row numbers `rows`, with a queued error in each gap."""
        buffer = io.BytesIO()
        with open_json_sink(buffer, output_columns) as write:
            write(cells)
        if not self._queued_rejects:
            self._answer_count += len(rows)
            self._write_bytes(buffer.getvalue())
            return
        parts = []
        for row, line in zip(rows.tolist(), buffer.getvalue().splitlines(True), strict=True):
            if error_count := row - 1 - self._answer_count:
                parts.append(self._format_errors(error_count))
            parts.append(line)
            self._answer_count = row
        self._write_bytes(b"".join(parts))

    def _format_errors(self, count: int) -> bytes:
        lines = []
        for _ in range(count):
            reject = self._queued_rejects.popleft()
            self._answer_count += 1
            answer = {"row": self._answer_count, "line": reject.line, ERROR_KEY: reject.description}
            lines.append(json.dumps(answer, separators=(",", ":")) + "\n")
        return "".join(lines).encode()

    def _write_bytes(self, data: bytes) -> None:
        stream = self._open_stream()
        stream.write(data)
        stream.flush()
