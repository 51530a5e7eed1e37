"""Run-time estimates for the neighbor searches that dominate a sampler's cost."""

from rarefit.engine.components import Workload
from rarefit.engine.neighbors.search import estimate_search_seconds

_SECONDS_PER_OUTPUT_CELL = 2e-8


def estimate_minority_search_seconds(workload: Workload, **_: object) -> float:
    """Estimate a search within the minority class, plus writing the resampled rows."""
    minority_count, column_count = workload.minority_count, workload.column_count
    output_seconds = _SECONDS_PER_OUTPUT_CELL * workload.row_count * column_count
    return output_seconds + estimate_search_seconds(minority_count, minority_count, column_count)


def estimate_full_search_seconds(workload: Workload, **_: object) -> float:
    """Estimate a minority search, plus a search of all rows from each minority row."""
    return estimate_minority_search_seconds(workload) + estimate_search_seconds(
        workload.row_count, workload.minority_count, workload.column_count
    )


def estimate_pairwise_seconds(workload: Workload, **_: object) -> float:
    """Estimate a search of all rows from every row."""
    return estimate_search_seconds(workload.row_count, workload.row_count, workload.column_count)
