"""The model report's section on how, when and from which files the model was trained."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime

from rarefit.errors import UsageError
from rarefit.io.checksums import combine_checksums
from rarefit.models.metadata import TrainingMetadata
from rarefit.workflows.reports.document import render_properties
from rarefit.workflows.reports.markup import Html, join_html, render_tag

_MAX_VISIBLE_FILE_COUNT = 5  # a longer list of files is collapsed


def get_training_date() -> date:
    """Return today's date in UTC, or that of $SOURCE_DATE_EPOCH for a reproducible report."""
    if not (seconds := os.environ.get("SOURCE_DATE_EPOCH")):
        return datetime.now(UTC).date()
    try:
        return datetime.fromtimestamp(int(seconds), UTC).date()
    except ValueError, OverflowError, OSError:
        raise UsageError(
            f'SOURCE_DATE_EPOCH must be seconds since 1970, not "{seconds}".'
        ) from None


@dataclass(frozen=True)
class Provenance:
    """The facts of a run that the model file omits, so that it stays reproducible."""

    command: Sequence[str]
    data_checksums: Mapping[str, str] = field(default_factory=dict)  # SHA-256 by file name
    related_checksums: Mapping[str, str] = field(default_factory=dict)
    training_date: date = field(default_factory=get_training_date)


def render_provenance(provenance: Provenance, metadata: TrainingMetadata) -> Html:
    """Render the command, the training date and the checksums."""
    # One span per argument stops lines from wrapping inside a flag.
    spans = (render_tag("span", shlex.quote(argument)) for argument in provenance.command)
    training = (
        f"{provenance.training_date} (UTC), by rarefit {metadata.version}, with method"
        f" {metadata.method} and seed {metadata.seed}"
    )
    properties = {
        "Training date": training,
        "SHA-256 of the data": _render_checksums(provenance.data_checksums),
        "SHA-256 of related tables": _render_checksums(provenance.related_checksums),
    }
    command = render_tag("pre", Html(" ".join(spans)), id="command")
    return join_html([command, render_properties(properties, "provenance")])


def _render_checksums(checksums: Mapping[str, str]) -> Html:
    """Render a line per file, after the combined checksum if there are several."""

    def render_line(name: str, checksum: str) -> Html:
        return render_tag("div", render_tag("code", checksum), f" {name}")

    lines = [render_line(name, checksum) for name, checksum in checksums.items()]
    if len(lines) < 2:
        return join_html(lines)
    combined = render_line(f"all {len(lines):,} files", combine_checksums(checksums.values()))
    if len(lines) > _MAX_VISIBLE_FILE_COUNT:
        lines = [render_tag("details", render_tag("summary", "Each file"), lines)]
    return join_html([combined, lines])
