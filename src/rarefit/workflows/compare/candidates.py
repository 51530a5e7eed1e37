"""The interface of candidates: saved models and score files, which are compared without fitting."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from rarefit.arrays import Bools, Floats, Ints
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.schema.schema import Schema
from rarefit.data.table.table import Table

if TYPE_CHECKING:
    from rarefit.models.history.sources import HistoryInputs

# The values of a result's "kind" in the JSON output.
METHOD_KIND, MODEL_KIND, SCORES_KIND = "method", "model", "scores"


@dataclass(frozen=True, eq=False)
class CandidatePredictions:
    """A candidate's predictions for every row of a table, in the table's class codes."""

    name: str
    kind: str
    scores: Floats  # (rows, classes)
    predicted: Ints
    is_eligible: Bools  # false for a row that the candidate was trained on or did not score
    ineligible_reason: str  # reported if too few rows are eligible
    row_counts: dict[str, int]  # of matched and skipped rows, by JSON key


class Candidate(Protocol):
    @property
    def name(self) -> str:
        """The path as it was passed on the command line."""

    def suggest_options(self, table: Table, column_options: ColumnOptions) -> ColumnOptions:
        """Fill the unset `column_options` that the candidate implies, such as the target."""

    def get_predictions(
        self,
        table: Table,
        schema: Schema,
        labels: Ints,
        column_options: ColumnOptions,
        history_inputs: HistoryInputs,
    ) -> CandidatePredictions:
        """Predict every row of `table`. `labels` are class codes of `schema`, or -1 if missing."""
