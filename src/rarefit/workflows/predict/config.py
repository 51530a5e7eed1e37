"""The options of `predict`."""

from collections.abc import Sequence
from dataclasses import dataclass

from rarefit.errors import UsageError
from rarefit.io.formats import DEFAULT_FORMAT, Format, resolve_output_format
from rarefit.io.options import ReadOptions
from rarefit.io.source_files import Source, is_pipe
from rarefit.runtime.files import get_paths


@dataclass(frozen=True, kw_only=True)
class PredictConfig:
    """The options of `rarefit predict`. A path of "-" is standard input or output."""

    model_path: str
    source: Source
    read_options: ReadOptions
    history_paths: Sequence[str] = ()
    related_paths: Sequence[str] = ()
    output_path: str | None = None
    output_format: str | None = None
    keep: Sequence[str] = ()
    threshold: float | None = None
    top: int | None = None
    explain: bool = False
    metrics_path: str | None = None
    target: str | None = None
    segment_columns: Sequence[str] = ()
    max_drift: float | None = None
    drift_path: str | None = None
    allow_blank: Sequence[str] = ()
    rejects_path: str | None = None

    def __post_init__(self) -> None:
        check_threshold(self.threshold)
        if self.segment_columns and not self.metrics_path:
            raise UsageError("--by segments the results of --metrics.", "Pass --metrics FILE too.")
        if [*get_paths(self.source), *self.history_paths, *self.related_paths].count("-") > 1:
            raise UsageError("only one of DATA, --history and --related can be standard input.")
        stdout_flags = [flag for flag, path in self.paths_by_flag.items() if path == "-"]
        if len(stdout_flags) > 1:
            first, second, *_ = stdout_flags
            conflict = "needs -o" if first == "-o" else f"cannot go with {first} -"
            raise UsageError(f"{second} - {conflict}, or both would go to standard output.")

    @property
    def resolved_format(self) -> str:
        """The format of the predictions."""
        return resolve_output_format(self.output_path, self.output_format) or DEFAULT_FORMAT

    @property
    def reads_pipe(self) -> bool:
        """Whether the input may be unbounded."""
        return any(map(is_pipe, get_paths(self.source)))

    @property
    def answers_every_line(self) -> bool:
        """Whether the output has an error object in the position of each rejected line."""
        return bool(self.rejects_path) and self.resolved_format == Format.JSONL and not self.top

    @property
    def paths_by_flag(self) -> dict[str, str | None]:
        """The output paths."""
        return {
            "-o": self.output_path or "-",
            "--metrics": self.metrics_path,
            "--drift": self.drift_path,
            "--rejects": self.rejects_path,
        }


def check_threshold(threshold: float | None) -> None:
    """Raise UsageError unless `threshold` is None or from 0 to 1."""
    if threshold is not None and not 0 <= threshold <= 1:
        raise UsageError(f"--threshold must be from 0 to 1, not {threshold:g}.")
