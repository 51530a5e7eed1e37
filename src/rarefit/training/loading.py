"""Read a file and encode its labeled rows."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from rarefit.arrays import Floats, Ints
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.inference import SampleInfo, infer_schema
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.schema.provenance import find_synthetic_rows_by_id, select_original_rows
from rarefit.data.schema.schema import Schema
from rarefit.data.table.table import Table
from rarefit.data.table.text_store import NO_TEXTS, TextStore
from rarefit.io.options import ReadOptions
from rarefit.io.reader import read_table, stream_table
from rarefit.io.sampling import find_excess_columns, read_within_budget
from rarefit.io.source_files import Source, is_pipe
from rarefit.messages import format_count, quote_value
from rarefit.model_selection.entity_detection import encode_groups, encode_keys
from rarefit.preprocessing.dataset import Dataset, FeatureMatrix
from rarefit.runtime.files import get_paths
from rarefit.training.auxiliary_columns import apply_weight_column
from rarefit.training.training_set import LabeledTable

logger = logging.getLogger(__name__)

_DEFAULT_READ_OPTIONS, _DEFAULT_COLUMN_OPTIONS = ReadOptions(), ColumnOptions()


def load_labeled_table(
    source: Source,
    read_options: ReadOptions = _DEFAULT_READ_OPTIONS,
    columns: ColumnOptions = _DEFAULT_COLUMN_OPTIONS,
    *,
    memory: int | None = None,
    seed: int = 0,
    allow_tie: bool = False,
) -> LabeledTable:
    """Read `source`, infer its schema and encode it.

    `memory` is the budget of the whole run, in bytes. A table that exceeds it is reduced to all
    rows of its small classes and a uniform sample of the large ones.
    """
    if memory is None:
        table = read_table(source, read_options, ignore=columns.ignore)
        return build_labeled_table(table, columns, allow_tie=allow_tie)
    # History features need the rows that sampling drops, and a pipe cannot be read twice.
    buffered_blocks = []
    if columns.entities and any(map(is_pipe, get_paths(source))):
        blocks = stream_table(source, read_options, ignore=columns.ignore)
        buffered_blocks = [block.drop_source_text() for block in blocks]

    def stream_input() -> Iterator[Table]:
        if buffered_blocks:
            return iter(buffered_blocks)
        return stream_table(source, read_options, ignore=columns.ignore)

    table, sample_info = read_within_budget(
        stream_input(), columns, memory, seed, screens_columns=True
    )
    if excess_names := [table.names[i] for i in find_excess_columns(table, columns, memory)]:
        logger.warning(
            "To stay within the memory budget, ignored the %s of %s columns that have the fewest "
            "values and no clear association with the target. Raise --memory to use more.",
            f"{len(excess_names):,}",
            f"{len(table.names):,}",
        )
        columns = replace(columns, ignore=(*columns.ignore, *excess_names))
    pa.default_memory_pool().release_unused()
    labeled = build_labeled_table(table, columns, allow_tie=allow_tie, sample_info=sample_info)
    if sample_info and columns.entities:
        return replace(labeled, stream_input=stream_input)
    return labeled


def load_related_tables(columns: ColumnOptions, read_options: ReadOptions) -> list[Table]:
    """Read the tables of --related."""
    options = read_options.drop_layout()
    return [read_table(path, options) for path in columns.related]


def build_labeled_table(
    table: Table,
    columns: ColumnOptions = _DEFAULT_COLUMN_OPTIONS,
    *,
    allow_tie: bool = False,
    sample_info: SampleInfo | None = None,
) -> LabeledTable:
    """Infer the schema of `table` and encode it. Warn of unlabeled rows and of sampling."""
    schema = infer_schema(table, columns, allow_tie=allow_tie, sample_info=sample_info)
    labels = ColumnMapping(schema, table, is_training_table=True).encode_labels(table)
    if unlabeled_count := np.count_nonzero(labels < 0):
        logger.warning(
            "Skipped %s with no label%s (the first: %s).",
            format_count(int(unlabeled_count), "row"),
            " in the sample" if sample_info else "",
            table.describe_row(int(labels.argmin())),
        )
    labeled = encode_labeled_table(table, schema, labels, sample_info, columns.weight)
    if sample_info is not None:
        _warn_if_sampled(labeled)
    return labeled


def encode_labeled_table(
    table: Table,
    schema: Schema,
    labels: Ints,
    sample_info: SampleInfo | None = None,
    weight_column: str | None = None,
) -> LabeledTable:
    """Encode the `table` that `schema` was inferred from. A label of -1 excludes its row."""
    mapping = ColumnMapping(schema, table, is_training_table=True)
    row_indices = np.flatnonzero(labels >= 0)
    dataset = build_dataset(
        table,
        schema,
        mapping.encode_features(table),
        labels,
        row_indices,
        weight_column=weight_column,
        group_index=None if schema.group is None else table.names.index(schema.group),
    )
    # `resample` marks its synthetic rows in a provenance column, or leaves their ids empty.
    lacks_id = find_synthetic_rows_by_id(table, mapping.id_indices, row_indices, dataset.y)
    if weight_column is not None:
        weight_column = table.names[table.resolve_index(weight_column)]
    return LabeledTable(
        source=table.source,
        schema=schema,
        dataset=dataset,
        table=table,
        row_indices=row_indices,
        is_original=select_original_rows(table)[row_indices] & ~lacks_id,
        class_counts=(
            count_input_classes(mapping, sample_info) if sample_info else dataset.class_counts
        ),
        declared_columns=frozenset(
            name
            for index, name in enumerate(table.names)
            if table.dialect.get_attribute(index).values
        ),
        weight_column=weight_column,
    )


def build_dataset(
    table: Table,
    schema: Schema,
    features: Floats,
    labels: Ints,
    row_indices: Ints,
    *,
    weight_column: str | None = None,
    group_index: int | None = None,
    texts: TextStore = NO_TEXTS,
) -> Dataset:
    """Build the Dataset of the ascending `row_indices` of `table`, with weights and groups.

    `features` and `labels` have a row for every row of `table`. `features` has the columns of
    `schema.features`, or none if the rows only evaluate existing predictions.
    """
    selection = slice(None) if len(row_indices) == len(table) else row_indices  # avoids a copy
    weights = apply_weight_column(table, weight_column, row_indices).weights
    groups = None
    if group_index is not None:
        groups = encode_groups(encode_keys(table, group_index, row_indices))
    cardinalities = schema.cardinalities if features.shape[1] else ()
    y = np.require(labels[selection], np.int64, ["C", "W"])
    return Dataset(
        FeatureMatrix(features[selection], cardinalities, texts=texts),
        y,
        len(schema.classes),
        None if weights is None else weights[selection],
        groups,
    )


def count_input_classes(mapping: ColumnMapping, sample_info: SampleInfo) -> Ints:
    """Return the class counts of the whole input that a sample was drawn from."""
    counts = np.zeros(len(mapping.schema.classes), np.int64)
    for label, row_count in sample_info.label_counts.items():
        if (code := mapping.encode_label(label)) is not None and code >= 0:
            counts[code] += row_count
    return counts


def _warn_if_sampled(labeled: LabeledTable) -> None:
    descriptions = [
        f"{quote_value(label)} {sample_count:,} of {input_count:,} rows"
        for label, sample_count, input_count in zip(
            labeled.schema.classes, labeled.dataset.class_counts, labeled.class_counts, strict=True
        )
        if sample_count < input_count
    ]
    if descriptions:
        logger.warning(
            "To stay within the memory budget, kept a uniform sample: %s. "
            "Raise --memory to use more rows.",
            "; ".join(descriptions),
        )
