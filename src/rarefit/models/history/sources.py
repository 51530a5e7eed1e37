"""The tables that history features are computed from when rows are scored."""

import logging
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from rarefit.data.schema.history_spec import ALL_ROWS, OWN_TABLE, Aggregate
from rarefit.data.schema.schema import Field, Schema
from rarefit.data.table.table import Table
from rarefit.errors import GateError, OptionRef
from rarefit.io.options import ReadOptions
from rarefit.io.read_request import RowGroupFilter
from rarefit.io.reader import stream_table
from rarefit.io.source_files import describe_source, is_pipe
from rarefit.messages import format_list
from rarefit.runtime.files import StrPath

logger = logging.getLogger(__name__)

_DEFAULT_OPTIONS = ReadOptions()


@dataclass(frozen=True, eq=False, kw_only=True)
class HistoryInputs:
    """The arguments of --history and --related: each a file, a directory or a `Table`."""

    history: Sequence[StrPath | Table] = ()
    related: Sequence[StrPath | Table] = ()
    read_options: ReadOptions = _DEFAULT_OPTIONS  # those of the scored rows
    exempt_columns: Collection[str] = ()  # a failed check of one of these is only a warning
    target_index: int | None = None  # of the scored rows' labels, if their column is renamed

    def open_history(self, schema: Schema) -> list[RowSource]:
        return [self._open_table(item, schema, schema.input_schema) for item in self.history]

    def open_related(self, schema: Schema) -> list[RowSource]:
        return [self._open_table(item, schema, None) for item in self.related]

    def _open_table(
        self, argument: StrPath | Table, schema: Schema, table_schema: Schema | None
    ) -> RowSource:
        """`schema` is the model's, and `table_schema` is the one for `stream_table`."""
        if isinstance(argument, Table):
            return RowSource(argument.source, [argument])
        missing = (*self.read_options.missing, *schema.missing_tokens)
        options = replace(self.read_options.drop_layout(), missing=missing)
        return RowSource(describe_source(argument), os.fspath(argument), options, table_schema)


def check_inputs(schema: Schema, inputs: HistoryInputs) -> None:
    """Raise GateError if the model needs an option that `inputs` lacks; warn of an unused one."""
    aggregates = get_aggregates(schema, OWN_TABLE)
    if aggregates and not inputs.history:
        entities = dict.fromkeys(item.entity for item in aggregates if item.entity != ALL_ROWS)
        suffix = f" of each {format_list(entities)}" if entities else ""
        raise GateError(
            f"the model needs a history, as its features come from the earlier rows{suffix}.",
            t"Pass {OptionRef('history')} with those rows. If the input is the whole log, pass it "
            t"there too; a row in both counts once.",
        )
    if inputs.history and not aggregates:
        logger.warning("The model has no feature from earlier rows, so the history is not used.")
    names = [source.name for source in schema.history.related] if schema.history else []
    if names and not inputs.related:
        raise GateError(
            f"the model needs the related table{'s' * (len(names) > 1)} {format_list(names)}.",
            t"Pass {OptionRef('related')} with the current rows.",
        )
    if inputs.related and not names:
        logger.warning("The model has no feature from a related table, so none is used.")


def get_aggregate_fields(schema: Schema, source_index: int) -> list[Field]:
    return [
        field
        for field in schema.derived_features
        if field.aggregate and field.aggregate.source_index == source_index
    ]


def get_aggregates(schema: Schema, source_index: int) -> list[Aggregate]:
    fields = get_aggregate_fields(schema, source_index)
    return [field.aggregate for field in fields if field.aggregate]


def get_lookup_fields(schema: Schema, source_index: int) -> list[Field]:
    return [
        field
        for field in schema.derived_features
        if field.lookup_column and field.lookup_index == source_index
    ]


class RowSource:
    """A table that can be read more than once. A pipe's blocks are kept in memory."""

    def __init__(
        self,
        name: str,
        rows: str | Sequence[Table],
        options: ReadOptions = _DEFAULT_OPTIONS,
        schema: Schema | None = None,
    ) -> None:
        self.name, self._rows, self._options, self._schema = name, rows, options, schema

    def iter_tables(
        self, columns: Collection[str] | None = None, row_group_filter: RowGroupFilter | None = None
    ) -> Iterator[Table]:
        """Yield at least one block. It may lack the columns that are not in `columns`."""
        if isinstance(self._rows, str):
            path, schema = self._rows, self._schema
            if not is_pipe(path):
                is_positional = schema is not None and not schema.header
                columns = None if is_positional else columns
                return stream_table(
                    path, self._options, schema, columns=columns, row_group_filter=row_group_filter
                )
            self._rows = list(stream_table(path, self._options, schema))
        return iter(self._rows)
