"""The configuration of a `resample` run, and its implementation for a table in memory."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import IO

import numpy as np

from rarefit.arrays import Ints
from rarefit.data.parsers.parquet_rows import ParquetRows
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.schema.schema import Schema
from rarefit.data.table.dialect import ORIGIN
from rarefit.data.table.table import Table
from rarefit.engine.methods.spec import MethodSpec
from rarefit.engine.samplers.base import chain_samplers
from rarefit.engine.samplers.plan import SamplingPlan
from rarefit.io.formats import Format, inherit_output_format, is_typed_format
from rarefit.io.options import ReadOptions
from rarefit.io.output_columns import OutputColumn
from rarefit.io.reader import read_table
from rarefit.io.row_limit import check_row_count
from rarefit.io.source_files import Source, is_single_file
from rarefit.io.synthetic.rows import SyntheticRows
from rarefit.messages import quote_value
from rarefit.runtime.files import StrPath, open_atomic
from rarefit.runtime.parallel import report_progress
from rarefit.runtime.seeds import derive_seed
from rarefit.training.fitting import warn_if_slow
from rarefit.training.loading import build_labeled_table
from rarefit.training.training_set import LabeledTable
from rarefit.workflows.resample.output import ResampleWriter, open_writer, split_row_blocks

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ResampleJob:
    source: Source
    read_options: ReadOptions
    column_options: ColumnOptions
    method_spec: MethodSpec
    seed: int
    output_path: str | None
    requested_format: str | None  # from --to or the extension of `output_path`
    add_provenance: bool
    open_stream: Callable[[StrPath | None], AbstractContextManager[IO[bytes]]] = open_atomic
    parquet_rows: ParquetRows = field(default_factory=ParquetRows)  # filled as the input is read

    def get_output_format(self, table: Table) -> str | None:
        """Return the output format, or None to write CSV or ARFF in the dialect of `table`."""
        if self.requested_format or not is_typed_format(table.dialect.format):
            return self.requested_format
        return inherit_output_format(self.output_path, table.dialect.format)

    def is_parquet_copy(self, table: Table) -> bool:
        """Return whether the input `table` is one Parquet file, and the output is Parquet."""
        is_parquet = table.dialect.format == self.get_output_format(table) == Format.PARQUET
        return is_parquet and is_single_file(self.source)

    def read_input(self) -> Table:
        may_write_parquet = self.requested_format in (None, Format.PARQUET)
        return read_table(
            self.source,
            self.read_options,
            ignore=self.column_options.ignore,
            parquet_rows=self.parquet_rows if may_write_parquet else None,
        )

    @contextmanager
    def open_output(
        self,
        path: StrPath | None,
        table: Table,
        schema: Schema,
        output_columns: Sequence[OutputColumn] | None = None,
        has_synthetic: bool = False,
    ) -> Iterator[ResampleWriter]:
        """Open a writer on `path` for rows with the columns of `table`."""
        with (
            self.open_stream(path) as stream,
            open_writer(
                stream,
                table,
                schema,
                self.get_output_format(table),
                add_provenance=self.add_provenance,
                output_columns=output_columns,
                parquet_rows=self.parquet_rows if self.is_parquet_copy(table) else None,
                has_synthetic=has_synthetic,
            ) as writer,
        ):
            yield writer

    def build_plan(self, table: Table) -> tuple[LabeledTable, SamplingPlan]:
        """Encode `table` and run the samplers on its labeled rows."""
        labeled_table = build_labeled_table(table, self.column_options, allow_tie=True)
        dataset, spec = labeled_table.dataset, self.method_spec
        warn_if_slow(spec, dataset)
        # In a table that was resampled before, only the original rows show which class is rare.
        counts = np.bincount(dataset.y[labeled_table.is_original], minlength=dataset.n_classes)
        original_counts = counts if counts.all() else None
        plan = chain_samplers(spec.samplers, dataset, spec.learner, self.seed, original_counts)
        return labeled_table, plan

    def run_in_memory(self, table: Table) -> None:
        labeled_table, plan = self.build_plan(table)
        self.write_rows(self.output_path, table, labeled_table, plan)
        y, input_counts = labeled_table.dataset.y, labeled_table.class_counts

        def count_classes(rows: Ints) -> Ints:
            return np.bincount(y[rows], minlength=len(input_counts))

        self.log_class_counts(
            labeled_table.schema,
            input_counts,
            retained_counts=count_classes(plan.kept_indices),
            duplicate_counts=count_classes(plan.source_indices[~plan.is_synthetic]),
            synthetic_counts=count_classes(plan.source_indices[plan.is_synthetic]),
        )

    def write_rows(
        self, path: StrPath | None, table: Table, labeled_table: LabeledTable, plan: SamplingPlan
    ) -> None:
        """Write the retained rows in input order, then the duplicates, then the synthetic rows."""
        schema, row_indices = labeled_table.schema, labeled_table.row_indices
        duplicate_sources = plan.source_indices[~plan.is_synthetic]
        synthetic_sources = plan.source_indices[plan.is_synthetic]
        synthetic_count = len(synthetic_sources)
        output_count = len(plan.kept_indices) + len(plan.source_indices)
        check_row_count(self.get_output_format(table), output_count)
        with self.open_output(path, table, schema, has_synthetic=synthetic_count > 0) as writer:
            writer.write_input_rows(table, row_indices[plan.kept_indices], "original")
            writer.write_input_rows(table, row_indices[duplicate_sources], "copy")
            if not synthetic_count:
                return
            features = labeled_table.dataset.x.raw
            seed = derive_seed(self.seed, len(self.method_spec.samplers))
            synthetic_rows = SyntheticRows(
                table, schema, row_indices, features, synthetic_sources, plan.values, seed
            )
            for block in split_row_blocks(synthetic_count, table):
                report_progress("Writing synthetic rows", block.start, synthetic_count)
                source_indices = synthetic_rows.source_indices[block]
                writer.write_block(synthetic_rows.build_table(block), source_indices, "synthetic")
            report_progress("Writing synthetic rows", synthetic_count, synthetic_count)

    def log_class_counts(
        self,
        schema: Schema,
        input_counts: Ints,
        *,
        retained_counts: Ints,
        duplicate_counts: Ints,
        synthetic_counts: Ints,
    ) -> None:
        """Log each class's size before and after resampling. All counts are per class."""
        labels = [quote_value(label) for label in schema.classes]
        added_counts = duplicate_counts + synthetic_counts
        output_counts = retained_counts + added_counts
        changes = {
            "removed": input_counts - retained_counts,
            "duplicated": duplicate_counts,
            "synthetic": synthetic_counts,
        }
        label_width = max(map(len, labels))
        count_width = len(f"{max(input_counts.max(), output_counts.max()):,}")
        logger.info("Rows before and after:")
        for code, label in enumerate(labels):
            sizes = f"{input_counts[code]:>{count_width},} -> {output_counts[code]:>{count_width},}"
            details = ", ".join(
                f"{counts[code]:,} {change}" for change, counts in changes.items() if counts[code]
            )
            logger.info("  %s  %s%s", label.ljust(label_width), sizes, details and f"  ({details})")
        has_origin_column = self.add_provenance or ORIGIN in schema.get_names_by_role("ignored")
        if added_counts.any() and not (has_origin_column or schema.id_names):
            logger.info(
                "Added rows look like original rows, so testing on them would leak; "
                "--provenance marks them."
            )
