"""The two stages of the training rows: a LabeledTable as loaded, and a prepared TrainingSet."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from rarefit.arrays import Bools, Ints
from rarefit.data.schema.schema import Schema
from rarefit.data.table.table import Table
from rarefit.model_selection.duplicates import group_duplicates
from rarefit.preprocessing.categorical import to_slot_indices
from rarefit.preprocessing.dataset import Dataset, FeatureMatrix
from rarefit.training.auxiliary_columns import AuxiliaryColumns
from rarefit.training.threshold_config import ThresholdConfig

_NO_AUXILIARY_COLUMNS = AuxiliaryColumns()


@dataclass(frozen=True, eq=False, kw_only=True)
class LabeledRows:
    """What both stages have: the encoded labeled rows, and where in the input they came from."""

    source: str  # the input's name
    schema: Schema
    dataset: Dataset
    row_indices: Ints  # the table index of each row of `dataset`
    is_original: Bools  # False for a synthetic or redundant row of `dataset`
    class_counts: Ints  # of the whole input, which exceed those of `dataset` if `is_sampled`
    declared_columns: frozenset[str] = frozenset()  # whose categories the file's header lists
    auxiliary: AuxiliaryColumns = _NO_AUXILIARY_COLUMNS  # indexed like the table
    weight_column: str | None = None

    @classmethod
    def from_dataset(cls, dataset: Dataset, schema: Schema, source: str = "X") -> Self:
        """Wrap rows that came from a matrix rather than a table."""
        return cls(
            source=source,
            schema=schema,
            dataset=dataset,
            row_indices=np.arange(len(dataset)),
            is_original=np.ones(len(dataset), np.bool_),
            class_counts=dataset.class_counts,
        )

    @property
    def is_sampled(self) -> bool:
        """Whether the large classes were subsampled to fit a memory budget."""
        return int(self.class_counts.sum()) > len(self.dataset)

    @property
    def reweighted_dataset(self) -> Dataset:
        """`dataset`, weighted to the class counts of the whole input."""
        return self.dataset.reweight_to_counts(self.class_counts if self.is_sampled else None)

    @property
    def is_first_occurrence(self) -> Bools:
        """False for each row that duplicates an earlier one."""
        if self.dataset.duplicate_groups is None:
            return np.ones(len(self.dataset), np.bool_)
        _, occurrence_indices = group_duplicates(self.dataset.duplicate_groups)
        return occurrence_indices == 0

    def drop_synthetic_rows(self) -> Self:
        """Keep only the rows in `is_original`."""
        return self if self.is_original.all() else self.take(self.is_original)

    def take(self, mask: Bools) -> Self:
        """Keep the rows in `mask`, and scale `class_counts` in proportion."""
        dataset = self.dataset.take_unfitted(mask)
        previous_counts = np.maximum(self.dataset.class_counts, 1)
        return replace(
            self,
            dataset=dataset,
            row_indices=self.row_indices[mask],
            is_original=self.is_original[mask],
            class_counts=self.class_counts * dataset.class_counts // previous_counts,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class LabeledTable(LabeledRows):
    """Labeled rows as loaded, with the table that they were encoded from."""

    table: Table | None = None  # None if the input was a numeric matrix
    # Yields the blocks of the whole input, if `table` is a sample and history features need them.
    stream_input: Callable[[], Iterator[Table]] | None = None

    def add_auxiliary_columns(
        self, threshold_config: ThresholdConfig, segment_columns: Sequence[str] = ()
    ) -> Self:
        """Read the cost columns of `threshold_config`, and `segment_columns`."""
        auxiliary = AuxiliaryColumns.from_table(
            self.table, self.schema, threshold_config, segment_columns
        )
        return replace(self, auxiliary=auxiliary)


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingSet(LabeledRows):
    """Labeled rows with their detected structure. The defaults describe independent rows."""

    time_column: str | None = None
    time_unit_seconds: float | None = None  # as in TimeColumn
    time_epoch_day: float | None = None  # as in TimeColumn
    time_proxies: tuple[str, ...] = ()  # columns that were excluded because they move with time
    turnover_columns: tuple[str, ...] = ()  # features in which new values are expected
    label_delay: str = "0"  # `dataset.label_delay` in the syntax of --label-delay
    label_delay_inferred: bool = False
    immature_row_count: int = 0  # recent rows that were excluded for incomplete labels
    redundant_row_count: int = 0  # duplicates from repeated exports or oversampling
    entity_column: str | None = None  # the detected column behind `dataset.entities`
    entity_key_column: str | None = None  # the feature or id that may key entity effects
    is_snapshot: bool = False  # whether `time_column` is one cutoff date for all rows
    has_history_candidates: bool = False  # whether derived features still await selection

    @classmethod
    def from_labeled_table(cls, labeled: LabeledTable, **structure: Any) -> Self:
        """Drop the table of `labeled`, and add the fields in `structure`."""
        shared = {field.name: getattr(labeled, field.name) for field in fields(LabeledRows)}
        return cls(**shared, **structure)

    def select_history_features(self, indices: Ints | None = None) -> tuple[Self, Ints]:
        """Keep the candidates that pay on these rows. Also return the retained feature indices.

        `indices` are those that an earlier call on the same rows returned.
        """
        from rarefit.training.history_selection.projection import project_schema
        from rarefit.training.history_selection.significance import select_features

        if indices is None:
            indices = select_features(self.drop_synthetic_rows().dataset, self.schema)
        selected = replace(
            self,
            schema=project_schema(self.schema, indices),
            dataset=self.dataset.select_columns(indices),
            has_history_candidates=False,
        )
        return selected, indices

    def split_rows(self, train_mask: Bools, test_mask: Bools) -> tuple[Self, Dataset]:
        """Return the training and test rows, encoded as if only the former had been loaded.

        A category that occurs only in the test rows therefore becomes unseen.
        """
        train, test = self.take(train_mask), self.dataset.take_unfitted(test_mask)
        columns = list(self.schema.columns)
        for index, field in enumerate(self.schema.features):
            if not field.categories or field.name in self.declared_columns:
                continue
            train_codes = train.dataset.x.raw[:, index]
            seen_codes = np.unique(train_codes[train_codes >= 0]).astype(np.int64)
            if 0 < len(seen_codes) < len(field.categories):
                # Slot 0 is for a missing value, 1 for an unseen category, and 2 for code 0.
                slot_codes = np.append(np.nan, np.full(len(field.categories) + 1, -1))
                slot_codes[seen_codes + 2] = np.arange(len(seen_codes))
                for raw in train.dataset.x.raw, test.x.raw:
                    raw[:, index] = slot_codes[to_slot_indices(raw[:, index])]
                categories = tuple(field.categories[code] for code in seen_codes)
                columns[columns.index(field)] = replace(field, categories=categories)
        schema = replace(self.schema, columns=tuple(columns))

        def update_cardinalities(dataset: Dataset) -> Dataset:
            x = FeatureMatrix(dataset.x.raw, schema.cardinalities, texts=dataset.x.texts)
            return replace(dataset, x=x)

        train = replace(train, schema=schema, dataset=update_cardinalities(train.dataset))
        return train, update_cardinalities(test)
