"""The options of `rarefit serve`."""

from collections.abc import Sequence
from dataclasses import dataclass

from rarefit.errors import UsageError
from rarefit.io.options import ReadOptions
from rarefit.io.source_files import is_pipe
from rarefit.workflows.predict.config import check_threshold

TOKEN_VARIABLE = "RAREFIT_TOKEN"


@dataclass(frozen=True, kw_only=True)
class ScoringConfig:
    """The files that a server loads, and the options that determine its predictions."""

    model_path: str
    read_options: ReadOptions
    history_paths: Sequence[str] = ()
    related_paths: Sequence[str] = ()
    keep: Sequence[str] = ()
    threshold: float | None = None
    explain: bool = False
    allow_blank: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_threshold(self.threshold)
        for path in self.model_path, *self.table_paths:
            if is_pipe(path):
                raise UsageError(
                    f"serve reloads its files, so it cannot read the pipe {path}.",
                    "Write the data to a file, and pass its path.",
                )

    @property
    def table_paths(self) -> list[str]:
        return [*self.history_paths, *self.related_paths]


@dataclass(frozen=True, kw_only=True)
class ServerConfig:
    """The address of a server, and its limits on requests."""

    host: str
    port: int  # 0 selects a free one
    max_body_bytes: int
    token: str = ""  # the bearer token that requests need, if not empty
