"""The result of a data check: an observation about a table, with advice."""

import shlex
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    kind: str  # a released JSON value, such as "leak"
    column: str | None
    observation: str
    advice: str
    flags: tuple[str, ...] = ()  # arguments to add to the suggested next command

    @property
    def message(self) -> str:
        return f"{self.observation} {self.advice}"


def format_flag(flag: str, value: str) -> str:
    """Return `flag` and `value`, quoted for a shell."""
    return f"{flag} {shlex.quote(value)}"
