"""The profile of a table: class counts, column summaries, findings and a suggested next command."""

import shlex
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from rarefit.data.schema.options import ColumnOptions
from rarefit.data.table.dialect import Dialect
from rarefit.io.options import ReadOptions
from rarefit.io.source import Source
from rarefit.runtime.files import get_paths
from rarefit.training.history.entities import check_history_options
from rarefit.training.loading import load_related_tables
from rarefit.workflows.inspect.checks import collect_findings
from rarefit.workflows.inspect.findings import Finding
from rarefit.workflows.inspect.hardness import Hardness, measure_hardness
from rarefit.workflows.inspect.sample import read_inspection_sample
from rarefit.workflows.inspect.summaries import ColumnSummary, summarize_columns

DEFAULT_MEMORY_BYTES = 500_000_000
_SINGULAR_FLAGS = {"ids": "--id", "entities": "--entity"}


@dataclass(frozen=True)
class DataProfile:
    source: str
    dialect: Dialect
    row_count: int
    examined_row_count: int  # below `row_count` if summaries and findings come from a sample
    target: str | None
    positive: str | None
    class_counts: dict[str, int]
    columns: list[ColumnSummary]
    hardness: Hardness | None
    findings: list[Finding]
    next_command: str | None

    @property
    def imbalance_ratio(self) -> float | None:
        """The size of the largest class divided by the size of the smallest."""
        counts = self.class_counts.values()
        return max(counts) / min(counts) if len(counts) > 1 else None

    def to_json(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "format": self.dialect.format,
            "rows": self.row_count,
            "rows_examined": self.examined_row_count,
            "target": self.target,
            "positive": self.positive,
            "classes": self.class_counts,
            "imbalance_ratio": self.imbalance_ratio,
            "columns": [column.to_json() for column in self.columns],
            "hardness": self.hardness and self.hardness.to_json(),
            "findings": [
                {"kind": finding.kind, "column": finding.column, "message": finding.message}
                for finding in self.findings
            ],
            "next": self.next_command,
        }


def profile_data(
    source: Source,
    read_options: ReadOptions,
    column_options: ColumnOptions,
    seed: int = 0,
    memory_bytes: int = DEFAULT_MEMORY_BYTES,
) -> DataProfile:
    """Profile the table at `source`. Counts stay exact if it is sampled to fit `memory_bytes`."""
    related = load_related_tables(column_options, read_options)
    check_history_options(column_options, related)
    sample = read_inspection_sample(source, read_options, column_options, seed, memory_bytes)
    schema = sample.schema
    hardness = measure_hardness(sample, seed)
    findings = collect_findings(sample, column_options, hardness, related)
    suggested_flags = [flag for finding in findings for flag in finding.flags]
    user_flags = [*_format_arguments(column_options), *_format_arguments(read_options)]
    paths = get_paths(source)
    arguments = [*paths, *user_flags, *suggested_flags]
    next_command = None
    if len(schema.classes) > 1 and (schema.features or schema.text_fields):
        stem = "model" if paths[0] == "-" else Path(paths[0]).name.split(".")[0] or "model"
        next_command = shlex.join(["rarefit", "train", *arguments, "-o", f"{stem}.joblib"])
    elif "--target" in suggested_flags:
        next_command = shlex.join(["rarefit", "inspect", *arguments])
    return DataProfile(
        source=sample.table.source,
        dialect=sample.table.dialect,
        row_count=sample.row_count,
        examined_row_count=len(sample.table),
        target=schema.target,
        positive=schema.positive,
        class_counts=dict(zip(schema.classes, sample.class_counts.tolist(), strict=True)),
        columns=summarize_columns(sample),
        hardness=hardness,
        findings=findings,
        next_command=next_command,
    )


def _format_arguments(options: ReadOptions | ColumnOptions) -> list[str]:
    """Return the command-line arguments that reproduce `options`."""
    arguments = []
    for field in fields(options):
        value = getattr(options, field.name)
        flag = _SINGULAR_FLAGS.get(field.name, f"--{field.name.replace('_', '-')}")
        if isinstance(value, bool):
            arguments.append(flag if value else f"--no-{field.name}")
        elif value is not None:
            for item in value if isinstance(value, tuple) else [value]:
                arguments += [flag, "tab" if item == "\t" else str(item)]
    return arguments
