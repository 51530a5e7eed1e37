"""One loaded model with its history, which scores requests as `predict` does a file."""

import io
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from rarefit.arrays import Ints
from rarefit.data.schema.column_mapping import ColumnMapping, warn_unseen_categories
from rarefit.data.schema.column_matching import match_columns
from rarefit.data.schema.unit_matching import MIN_MEDIAN_COUNT
from rarefit.data.table.table import Table
from rarefit.errors import DataError, GateError, UsageError
from rarefit.io.column_selection import get_name_key
from rarefit.io.formats import Format
from rarefit.io.jsonl.header import list_scalar_keys
from rarefit.io.sinks import open_sink
from rarefit.models.batches import check_batch, resolve_column_names
from rarefit.models.explain.reasons import Explainer
from rarefit.models.history.sources import HistoryInputs, check_inputs
from rarefit.models.model import Model
from rarefit.models.monitoring import MIN_CHECKED_ROWS
from rarefit.models.rate_monitor import WindowedCapacityMonitor
from rarefit.models.row_batch import Predictions, RowBatch
from rarefit.preprocessing.categorical import UNSEEN_CODE
from rarefit.preprocessing.history.encoding import EventEncoder
from rarefit.preprocessing.history.events import EventLog
from rarefit.workflows.predict.output import PredictionFormatter, list_written_scores
from rarefit.workflows.predict.stream import ScoredBatch
from rarefit.workflows.predict.workflow import override_threshold
from rarefit.workflows.serve.config import ScoringConfig
from rarefit.workflows.serve.fast_rows import (
    EncodedRow,
    RowEncoder,
    RowFormatter,
    format_table_cell,
    stack_rows,
)
from rarefit.workflows.serve.history.features import LiveFeatures
from rarefit.workflows.serve.history.store import HistoryStore
from rarefit.workflows.serve.history.vectors import VectorEncoder
from rarefit.workflows.serve.rows import RequestRows

_MAX_CACHED_LAYOUTS = 64
# The table path checks the units and the missing values of more rows.
_MAX_FAST_ROWS = min(MIN_MEDIAN_COUNT, MIN_CHECKED_ROWS) - 1


class _RowCodec(NamedTuple):
    """The fast path for rows with certain column names."""

    encoder: RowEncoder
    vector_encoder: VectorEncoder | None
    formatter: RowFormatter
    feature_indices: Sequence[int]  # the column of each feature


class PreparedRows(NamedTuple):
    """The valid rows of a request on the fast path, without the aggregates of the history."""

    source: RequestRows
    codec: _RowCodec
    encoded: list[EncodedRow]
    vectors: list[list[float]]  # of `HistoryStore`; none for a model without derived features
    copies: list[list[str]]  # the JSON members that each row copies to the output


class PreparedTable(NamedTuple):
    """The valid rows of a request."""

    table: Table  # with the derived columns
    batch: RowBatch
    formatter: PredictionFormatter


class Scorer:
    """Scores a request in two steps.

    `prepare_rows` or `prepare_table` validates the rows, and only then adds them to the history; if
    there is one, these calls and `score_rows` must not overlap. `score_table` is thread-safe.
    """

    def __init__(self, model: Model, config: ScoringConfig) -> None:
        if config.threshold is not None:
            model = override_threshold(model, config.threshold)
        self.model, self._config = model, config
        schema, options = model.schema, config.read_options
        inputs = HistoryInputs(
            history=config.history_paths,
            related=config.related_paths,
            read_options=options,
            exempt_columns=resolve_column_names(schema, config.allow_blank),
        )
        check_inputs(schema, inputs)
        self.features = LiveFeatures(schema, inputs) if schema.history else None
        self._has_fast_path = self.features is None or self.features.supports_vectors
        self._explainer: Explainer | None = None
        if config.explain:
            statistics = model.drift_reference, model.metadata
            self._explainer = Explainer(schema, model.pipeline, *statistics)
            # A reason quotes a lookup's cell, which only the table path has.
            self._has_fast_path &= not any(field.lookup_column for field in schema.features)
        self._codecs: dict[tuple[tuple[str, ...], str, bool], _RowCodec | None] = {}
        scalar_names = list_scalar_keys(schema.input_schema)
        if schema.history:
            scalar_names += schema.history.own.time_column, *schema.history.own.key_columns
        self._scalar_name_keys = set(map(get_name_key, filter(None, scalar_names)))
        self._capacity_monitor = WindowedCapacityMonitor(
            schema, model.drift_reference.scores, model.metadata, config.threshold
        )
        # Where new categories are expected, they get no warning.
        self._open_ended_names = {
            schema.features[index].name for index in model.drift_reference.open_ended_indices
        }
        self._unwarned_names = {
            index: field.name
            for index, field in enumerate(schema.features)
            if field.categories and field.name not in self._open_ended_names
        }

    @property
    def store(self) -> HistoryStore | None:
        return self.features.store if self.features else None

    def prepare_rows(self, rows: RequestRows) -> PreparedRows | None:
        """Return None, and change nothing, unless `rows` suits the fast path.

        Raise DataError if it has a list in place of a single value.
        """
        row_count = len(rows.cells)
        if not (self._has_fast_path and 0 < row_count <= _MAX_FAST_ROWS):
            return None
        if (row_count > 1 and rows.has_mixed_types()) or not (codec := self._get_codec(rows)):
            return None
        if row_count > 1 or list in map(type, rows.cells[0]):
            rows.check_scalars(self._scalar_name_keys)
        encoded, copies, vectors = [], [], []
        try:
            for cells in rows.cells:
                encoded.append(row := codec.encoder.encode_row(cells))
                copies.append(codec.formatter.format_copies(cells))
                if codec.vector_encoder:
                    vectors.append(codec.vector_encoder.encode_vector(cells, row.values))
        except ValueError, OverflowError:
            return None
        if self.features:
            self.features.add_rows(rows, vectors, [row.values for row in encoded])
        return PreparedRows(rows, codec, encoded, vectors, copies)

    def score_rows(self, requests: Sequence[PreparedRows]) -> list[bytes]:
        """Return the JSON objects of each request. Many rows take little longer than one."""
        rows = [row for request in requests for row in request.encoded]
        batch = stack_rows(rows)
        if self.features:
            vectors = [vector for request in requests for vector in request.vectors]
            self.features.fill_own_aggregates(vectors, batch.raw)
        scores, predicted = predictions = self.model.pipeline.predict_batch(batch)
        self._capacity_monitor.add_predictions(predicted)
        if self._unwarned_names and any(UNSEEN_CODE in row.values for row in rows):
            self._warn_unseen_categories(batch)
        score_columns = list_written_scores(self.model, scores, batch.costs)
        results = zip(
            predicted.tolist(),
            zip(*[column.tolist() for column in score_columns], strict=True),
            self._explain_rows(requests, batch, predictions),
            strict=False,
        )
        return [
            b",".join([codec.formatter.format_row(members, *next(results)) for members in copies])
            for _, codec, _, _, copies in requests
        ]

    def prepare_table(self, table: Table, rows: RequestRows | None = None) -> PreparedTable:
        """Raise DataError for an invalid row, and GateError if the history cannot support one.

        `rows` has the JSON values of `table`, if it was built from those.
        """
        if rows and rows.dialect.format == Format.JSONL:
            rows.check_scalars(self._scalar_name_keys)
        prepared, events = self.encode_table(table)
        if not self.features or events is None:
            return prepared
        raw = prepared.batch.raw
        self.features.add_table(rows or RequestRows.from_table(table), table, events, raw)
        return prepared._replace(table=self.features.append_columns(table, events, raw))

    def encode_table(self, table: Table) -> tuple[PreparedTable, EventLog | None]:
        """Validate and encode `table` with zeros as its aggregates. Also return its events."""
        model, schema, events = self.model, self.model.schema, None
        if self.features and schema.history:
            # Raises for an absent column, before the derived ones are appended.
            match_columns(schema.input_schema, table, schema.history.own.key_columns)
            events = EventEncoder(schema.history.own, table).encode(table)
            table = self.features.append_columns(table, events, None)
        mapping = ColumnMapping(schema, table)
        batch = RowBatch.from_table(mapping, table, model.pipeline.decision.costs)
        statistics = model.drift_reference, model.metadata.feature_importances
        check_batch(schema, model.pipeline, batch, self._config.allow_blank, lambda: statistics)
        for name in self._open_ended_names:
            del mapping.unseen_counts[name]
        mapping.log_warnings()
        return PreparedTable(table, batch, self._build_formatter(mapping, table)), events

    def score_table(self, prepared: PreparedTable) -> bytes:
        """Return the JSON objects of the rows, separated by commas."""
        table, batch, formatter = prepared
        scores, predicted = self.model.pipeline.predict_batch(batch)
        self._capacity_monitor.add_predictions(predicted)
        costs = np.empty((len(table), 0)) if batch.costs is None else batch.costs
        scored = ScoredBatch(table, np.arange(len(table)) + 1, batch.raw, scores, predicted, costs)
        stream = io.BytesIO()
        with open_sink(stream, Format.JSONL, formatter.output_columns) as write:
            write(formatter.format_batch(scored))
        return stream.getvalue().rstrip().replace(b"\n", b",")

    def _explain_rows(
        self, requests: Sequence[PreparedRows], batch: RowBatch, predictions: Predictions
    ) -> Iterable[Sequence[str]]:
        """Return the reasons of each row, which are none without --explain."""
        if not self._explainer:
            return repeat(())
        rows = [
            (cells, request.codec.feature_indices)
            for request in requests
            for cells in request.source.cells
        ]

        def read_cells(feature: int, row_indices: Ints) -> list[str]:
            selected = map(rows.__getitem__, row_indices.tolist())
            return [format_table_cell(cells[indices[feature]]) for cells, indices in selected]

        columns = self._explainer.compute_reasons(batch.raw, batch.texts, predictions, read_cells)
        return zip(*columns, strict=True)

    def _build_formatter(self, mapping: ColumnMapping, table: Table) -> PredictionFormatter:
        return PredictionFormatter(
            self.model,
            mapping,
            table.dialect,
            self._config.keep,
            Format.JSONL,
            add_row_numbers=False,
            explainer=self._explainer,
        )

    def _get_codec(self, rows: RequestRows) -> _RowCodec | None:
        if (key := (rows.names, rows.dialect.format, rows.dialect.header)) not in self._codecs:
            if len(self._codecs) >= _MAX_CACHED_LAYOUTS:
                self._codecs.clear()
            try:
                self._codecs[key] = self._build_codec(rows)
            except DataError, UsageError:  # the table path reports it
                self._codecs[key] = None
            except GateError:  # of a related table, which a later row may resolve
                return None
        return self._codecs[key]

    def _build_codec(self, rows: RequestRows) -> _RowCodec | None:
        """Match the columns of `rows` as the table path does, on a row of missing values."""
        if not rows.names or any(not name or name != name.strip() for name in rows.names):
            return None
        model, schema, vector_encoder = self.model, self.model.schema, None
        table = rows._replace(cells=[[None] * len(rows.names)]).to_table(())
        if self.features and schema.history:
            encoder = EventEncoder(schema.history.own, table)
            identifier = self.store.identifier if self.store else None
            vector_encoder = VectorEncoder(model, encoder, identifier, rows.dialect)
            table = self.features.append_columns(table, encoder.encode(table), None)
        mapping = ColumnMapping(schema, table)
        RowBatch.from_table(mapping, table, model.pipeline.decision.costs)  # requires the costs
        mapping.log_warnings()
        formatter = self._build_formatter(mapping, table)
        if max(formatter.copied_indices, default=0) >= len(rows.names):  # a derived column
            return None
        return _RowCodec(
            RowEncoder(model, mapping, rows.dialect),
            vector_encoder,
            RowFormatter(model, mapping, formatter, rows.dialect),
            mapping.feature_indices,
        )

    def _warn_unseen_categories(self, batch: RowBatch) -> None:
        """Warn once for each column."""
        for index, name in list(self._unwarned_names.items()):
            if row_count := int(np.count_nonzero(batch.raw[:, index] == UNSEEN_CODE)):
                warn_unseen_categories(Counter({name: row_count}))
                del self._unwarned_names[index]
