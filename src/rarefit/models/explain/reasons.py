"""Per-row reasons as text, for `predict --explain` and the `explain` methods in Python."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.schema import Schema
from rarefit.data.table.table import Table
from rarefit.data.table.text_store import TextStore
from rarefit.messages import quote_value
from rarefit.models.drift import DriftReference
from rarefit.models.explain.history_reasons import describe_history_values, format_distinct_values
from rarefit.models.explain.occlusion import BLOCK_CELLS, OcclusionSearch
from rarefit.models.explain.word_effects import compute_word_effects
from rarefit.models.metadata import TrainingMetadata
from rarefit.models.pipeline import InferencePipeline
from rarefit.models.row_batch import Predictions
from rarefit.runtime.parallel import make_slices

# Maps a feature's index and row indices to the cells of the input, as text.
type CellReader = Callable[[int, Ints], list[str]]

REASON_COLUMNS = "reason_1", "reason_2", "reason_3"
_MIN_RELATIVE_EFFECT = 0.01  # as a fraction of the row's largest effect
_MIN_EFFECT = 1e-6  # a smaller effect would not show in the written score
_MAX_WORDS = 3  # in the reason for a text column
_MIN_RELATIVE_WORD_EFFECT = 0.25  # as a fraction of the largest effect of a word


class _ExplainedRows(NamedTuple):
    """Rows to explain. The reasons for row `i` increase `signs[i] * scores[i, classes[i]]`."""

    raw: Floats
    texts: TextStore
    classes: Ints
    signs: Floats

    def take(self, rows: Ints | slice) -> _ExplainedRows:
        return _ExplainedRows(self.raw[rows], self.texts, self.classes[rows], self.signs[rows])


@dataclass(frozen=True, eq=False)
class Explainer:
    """Finds the input values that most favor each row's prediction.

    With `raising`, finds those that most raise its risk, even if it is predicted negative.
    """

    schema: Schema
    pipeline: InferencePipeline
    drift_reference: DriftReference
    metadata: TrainingMetadata
    raising: bool = False

    def explain_table(
        self, mapping: ColumnMapping, table: Table, raw: Floats, predictions: Predictions
    ) -> list[list[str]]:
        """Return the cells of each of REASON_COLUMNS. `raw` is the encoding of `table`."""

        def read_cells(feature: int, row_indices: Ints) -> list[str]:
            cells = table.get_cells(mapping.feature_indices[feature])
            return list(arrow_arrays.take_rows(cells, row_indices).to_pylist())

        return self.compute_reasons(raw, mapping.get_texts(table), predictions, read_cells)

    def compute_reasons(
        self, raw: Floats, texts: TextStore, predictions: Predictions, read_cells: CellReader
    ) -> list[list[str]]:
        """Like `explain_table`, for the `raw` and `texts` of a `RowBatch`."""
        if not len(raw):
            return [[] for _ in REASON_COLUMNS]
        scores, predicted = predictions
        is_binary = scores.shape[1] == 2
        if is_binary:
            classes, is_negated = np.ones_like(predicted), (predicted == 0) & (not self.raising)
        else:
            is_majority = predicted == np.argmax(self.metadata.class_counts)
            classes, is_negated = predicted, is_majority & self.raising
        signs = np.where(is_negated, -1.0, 1.0)
        rows = _ExplainedRows(raw, texts, classes, signs)
        blocks = [
            self._find_top_effects(rows.take(block), scores[block])
            for block in make_slices(len(raw), BLOCK_CELLS // raw.shape[1] + 1)
        ]
        features, effects = map(np.concatenate, zip(*blocks, strict=True))
        features[effects <= np.maximum(_MIN_RELATIVE_EFFECT * effects[:, :1], _MIN_EFFECT)] = -1
        displayed_effects = effects * signs[:, None] if is_binary else effects
        return self._format_reasons(read_cells, rows, features, displayed_effects)

    @cached_property
    def _surrogate(self) -> InferencePipeline:
        """The pipeline with a faster approximation of its predictor, or `pipeline` if none."""
        approximation = self.pipeline.predictor.get_approximation()
        if approximation is self.pipeline.predictor:
            return self.pipeline
        return replace(self.pipeline, predictor=approximation)

    def _find_top_effects(self, rows: _ExplainedRows, scores: Floats) -> tuple[Ints, Floats]:
        surrogate_search = None
        if self._surrogate is not self.pipeline:
            surrogate_scores = self._surrogate.predict_proba(rows.raw, rows.texts)
            surrogate_search = self._build_search(self._surrogate, rows, surrogate_scores)
        feature_order = np.argsort(-self.metadata.feature_importances, kind="stable")
        search = self._build_search(self.pipeline, rows, scores)
        return search.find_top_effects(feature_order, len(REASON_COLUMNS), surrogate_search)

    def _build_search(
        self, pipeline: InferencePipeline, rows: _ExplainedRows, scores: Floats
    ) -> OcclusionSearch:
        background_values = self.drift_reference.background_values
        return OcclusionSearch.from_pipeline(
            pipeline, rows.raw, rows.texts, scores, rows.classes, background_values, rows.signs
        )

    def _format_reasons(
        self, read_cells: CellReader, rows: _ExplainedRows, features: Ints, effects: Floats
    ) -> list[list[str]]:
        """Format `features` and `effects`, of shape (rows, reasons). Feature -1 is no reason."""
        # A model may have fewer features than reasons.
        reasons = np.full((len(features), len(REASON_COLUMNS)), "", object)
        for feature in set(features.ravel().tolist()) - {-1}:
            row_indices, ranks = np.nonzero(features == feature)
            descriptions = self._describe_cells(read_cells, rows, row_indices, feature)
            reasons[row_indices, ranks] = np.array(descriptions, object)
        cells = np.nonzero(features >= 0)
        reasons[cells] += np.array(_format_effects(effects[cells]), object)
        return list(reasons.T.tolist())

    def _describe_cells(
        self, read_cells: CellReader, rows: _ExplainedRows, row_indices: Ints, feature: int
    ) -> list[str]:
        """Describe each cell by its value or, for free text, by its most influential words."""
        field = self.schema.features[feature]
        if field.aggregate and (history := self.schema.history):
            return describe_history_values(field, history, rows.raw[row_indices, feature])
        name, missing_text = field.name, f"{field.name} is missing"
        cells = list(map(str.strip, read_cells(feature, row_indices)))
        if field.kind != "text":
            return [f"{name} = {cell}" if cell else missing_text for cell in cells]
        word_effects = compute_word_effects(
            self._surrogate.predict_proba, rows.raw[row_indices], rows.texts, feature
        )
        descriptions = []
        for row, cell, (words, effects) in zip(row_indices, cells, word_effects, strict=True):
            phrase = _format_top_words(words, effects[:, rows.classes[row]] * rows.signs[row])
            phrase = phrase or f"= {quote_value(cell)}"
            descriptions.append(f"{name} {phrase}" if cell else missing_text)
        return descriptions


def _format_top_words(words: list[str], effects: Floats) -> str:
    top_indices = np.argsort(-effects, kind="stable")[:_MAX_WORDS]
    top_words = [
        quote_value(words[index])
        for index in top_indices
        if effects[index] > max(_MIN_RELATIVE_WORD_EFFECT * effects[top_indices[0]], 0)
    ]
    return f"has {', '.join(top_words)}" if top_words else ""


def _format_effects(effects: Floats) -> list[str]:
    """Format each effect in parentheses, with its sign and two significant digits."""

    def format_effect(effect: float) -> str:
        return f" ({np.format_float_positional(effect, 2, fractional=False, sign=True, trim='-')})"

    scales = 10.0 ** (1 - np.floor(np.log10(np.abs(effects))))
    return format_distinct_values(np.rint(effects * scales) / scales, format_effect)
