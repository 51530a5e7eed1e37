"""Run every data check, and order the findings."""

from collections.abc import Sequence

from rarefit.data.schema.options import ColumnOptions
from rarefit.data.table.table import Table
from rarefit.workflows.inspect import column_checks, row_checks, target_checks
from rarefit.workflows.inspect.findings import Finding
from rarefit.workflows.inspect.hardness import Hardness
from rarefit.workflows.inspect.sample import InspectionSample

# Kinds that are omitted for a column already reported as a leak, a time column or an entity.
_REDUNDANT_KINDS = "id", "mostly_blank", "many_categories", "constant"


def collect_findings(
    sample: InspectionSample,
    options: ColumnOptions,
    hardness: Hardness | None,
    related: Sequence[Table] = (),
) -> list[Finding]:
    """Return the findings of all checks, the most severe first."""
    if not sample.row_count:
        return [Finding("no_rows", None, "The table has no rows.", "Check how it was saved.")]
    structural_findings = [
        *column_checks.check_leakage(sample, options),
        *row_checks.check_row_structure(sample, options, related),
    ]
    reported_columns = {finding.column for finding in structural_findings}
    entities = [
        finding.column
        for finding in structural_findings
        if options.entities and finding.column and finding.kind in ("repeated_id", "related")
    ]
    findings = [
        *target_checks.check_target(sample, options),
        *column_checks.check_parse_errors(sample),
        *structural_findings,
        *column_checks.check_id_columns(sample, options),
        *row_checks.check_row_order(sample),
        *row_checks.check_duplicates(sample, entities),
        *column_checks.check_feature_values(sample, options),
        *target_checks.check_hardness(hardness),
    ]
    return [
        finding
        for finding in findings
        if not (finding.kind in _REDUNDANT_KINDS and finding.column in reported_columns)
    ]
