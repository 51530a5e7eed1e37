"""Model-agnostic attribution by occlusion: replace one cell, and score the row again.

A cell's effect is the mean drop in the score when its column's background values replace it. Trying
every background value in every cell would be slow, so the search has three steps:

1. Screen each cell against one replacement value, with the less important columns in groups.
2. Screen the cells of each group that has a large effect individually.
3. Evaluate only the strongest cells against all background values.

No column is skipped, so a rare indicator is found even if it has almost no global importance. Each
step is one call of the model, since for a few rows a call costs more than its rows do.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from rarefit.arrays import Bools, Floats, Ints
from rarefit.data.table.text_store import TextStore
from rarefit.models.pipeline import InferencePipeline
from rarefit.runtime.parallel import make_slices

# Maps perturbed rows, and the index in `raw` of each one's source row, to one score per row.
type PerturbedScoreFunction = Callable[[Floats, Ints], Floats]

_UNGROUPED_COLUMNS = 10  # the most important columns are screened individually
_MIN_GROUP_COUNT = 3
_MAX_EXPANDED_GROUPS = 2  # per row
_PERTURBED_CELLS = 2_000_000  # scored in one call
BLOCK_CELLS = 500_000  # that one search should explain, to bound its memory


@dataclass(frozen=True, eq=False)
class OcclusionSearch:
    score_function: PerturbedScoreFunction
    raw: Floats
    baseline_scores: Floats  # of the unperturbed rows
    background_values: Floats  # (features, values): represents each feature's distribution

    @classmethod
    def from_pipeline(
        cls,
        pipeline: InferencePipeline,
        raw: Floats,
        texts: TextStore,
        scores: Floats,
        classes: Ints,
        background_values: Floats,
        signs: Floats | None = None,
    ) -> Self:
        """Build the search that explains `signs[i] * scores[i, classes[i]]` for each row `i`."""
        row_signs = np.ones(len(raw)) if signs is None else signs

        def select_scores(class_scores: Floats, source_rows: Ints) -> Floats:
            selected = class_scores[np.arange(len(class_scores)), classes[source_rows]]
            return selected * row_signs[source_rows]

        def score_perturbed(perturbed: Floats, source_rows: Ints) -> Floats:
            return select_scores(pipeline.predict_proba(perturbed, texts), source_rows)

        baseline_scores = select_scores(scores, np.arange(len(raw)))
        return cls(score_perturbed, raw, baseline_scores, background_values)

    def compute_all_effects(self) -> Floats:
        """Return the effect of every cell of `raw`, without screening."""
        features = np.broadcast_to(np.arange(self.raw.shape[1]), self.raw.shape)
        return self._compute_mean_effects(features, np.ones(self.raw.shape, np.bool_), None)

    def find_top_effects(
        self, feature_order: Ints, count: int, surrogate: Self | None = None
    ) -> tuple[Ints, Floats]:
        """Return feature indices and their effects, each of shape (rows, `count`), largest first.

        `feature_order` lists the features by descending importance. If a `surrogate` search over a
        faster model is passed, it does the screening, and this one only the final evaluation.
        """
        replacements, differing_fractions = self._choose_replacements()
        screening_effects = (surrogate or self)._screen_cells(
            feature_order, replacements, differing_fractions, count
        )
        priorities = screening_effects * differing_fractions
        features = np.argsort(-priorities, axis=1, kind="stable")[:, : count + 1]
        rows = np.arange(len(features))[:, None]
        is_candidate = screening_effects[rows, features] > 0
        cache = None if surrogate else (replacements, screening_effects)

        # The last candidate is a reserve, evaluated only if one of the others has no effect.
        is_reserve = np.arange(features.shape[1]) == count
        effects = self._compute_mean_effects(features, is_candidate & ~is_reserve, cache)
        needs_reserve = (effects[:, :count] <= 0).any(axis=1, keepdims=True)
        effects += self._compute_mean_effects(
            features, is_candidate & is_reserve & needs_reserve, cache
        )
        top = np.argsort(-effects, axis=1, kind="stable")[:, :count]
        return features[rows, top], effects[rows, top]

    def _choose_replacements(self) -> tuple[Floats, Floats]:
        """Return, for each cell, the most central background value that differs from it.

        Also return the fraction of the background values that differ from it.
        """
        raw, value_count = self.raw, self.background_values.shape[1]
        replacements, differing_fractions = raw.copy(), np.zeros(raw.shape)
        # The offset of 0.6, not 0.5, breaks ties in favor of the lower value.
        distances_from_center = np.abs(np.arange(value_count) - value_count / 2 + 0.6)
        for values in self.background_values.T[np.argsort(-distances_from_center)]:
            is_different = _are_different(raw, values)
            replacements = np.where(is_different, values, replacements)
            differing_fractions += is_different / value_count
        # A number gets a replacement from the other side of the median, where an effect shows.
        upper_medians = self.background_values[:, value_count // 2]
        return np.where(raw < upper_medians, upper_medians, replacements), differing_fractions

    def _screen_cells(
        self, feature_order: Ints, replacements: Floats, differing_fractions: Floats, count: int
    ) -> Floats:
        """Return each cell's effect against its replacement, or 0 if its group was not expanded."""
        effects, is_replaceable = np.zeros(self.raw.shape), differing_fractions > 0

        def screen_individually(cell_mask: Bools) -> None:
            rows, columns = np.nonzero(cell_mask)
            effects[cell_mask] = self._compute_effects(rows, columns, replacements[cell_mask])

        group_count = math.isqrt(max(len(feature_order) - _UNGROUPED_COLUMNS, 0))
        if group_count < _MIN_GROUP_COUNT:
            screen_individually(is_replaceable)
            return effects

        # Each of the most important columns is a group of its own.
        group_indices = np.empty(len(feature_order), np.int64)
        ungrouped, grouped = feature_order[:_UNGROUPED_COLUMNS], feature_order[_UNGROUPED_COLUMNS:]
        group_indices[ungrouped] = group_count + np.arange(_UNGROUPED_COLUMNS)
        group_indices[grouped] = np.arange(len(grouped)) % group_count
        groups = group_indices == np.arange(group_count + _UNGROUPED_COLUMNS)[:, None]
        all_effects = self._compute_group_effects(groups, is_replaceable, replacements)
        group_effects, effects[:, ungrouped] = np.hsplit(all_effects, [group_count])

        # A group is expanded only if it has over half the effect of the `count`-th best cell.
        min_effects = np.sort(effects * differing_fractions, axis=1)[:, -count].clip(0) / 2
        group_ranks = np.argsort(np.argsort(-group_effects, axis=1, kind="stable"), axis=1)
        is_expanded = (group_ranks < _MAX_EXPANDED_GROUPS) & (group_effects > min_effects[:, None])
        screen_individually((is_expanded @ groups[:group_count]) & is_replaceable)
        return effects

    def _compute_group_effects(
        self, groups: Bools, is_replaceable: Bools, replacements: Floats
    ) -> Floats:
        """Return each row's drop in score when all the columns of a group are replaced at once.

        `groups` has shape (groups, features), and the result (rows, groups).
        """
        effects = np.zeros((len(self.raw), len(groups)))
        group_indices, rows = np.nonzero(groups @ is_replaceable.T)
        for block in self._make_blocks(len(rows)):
            source_rows, block_groups = rows[block], group_indices[block]
            perturbed = self.raw[source_rows]
            np.copyto(perturbed, replacements[source_rows], where=groups[block_groups])
            scores = self.score_function(perturbed, source_rows)
            effects[source_rows, block_groups] = self.baseline_scores[source_rows] - scores
        return effects

    def _compute_mean_effects(
        self, features: Ints, is_selected: Bools, cache: tuple[Floats, Floats] | None
    ) -> Floats:
        """Return the selected entries' mean effects over all background values, and 0 elsewhere.

        No value is scored twice for one cell. `cache` has, for each cell of `raw`, a value that was
        already tried and its effect.
        """
        mean_effects = np.zeros(features.shape)
        rows, ranks = np.nonzero(is_selected)
        if not len(rows):
            return mean_effects
        columns = features[rows, ranks]
        # The values with a known effect come first: the cell's own, and the cached one.
        known_values = [self.raw[rows, columns], *([cache[0][rows, columns]] if cache else [])]
        known_count = len(known_values)
        values = np.column_stack([*known_values, self.background_values[columns]])
        effects = np.zeros(values.shape)
        if cache:
            effects[:, 1] = cache[1][rows, columns]
        first_equal = _are_different(values[:, :, None], values[:, None]).argmin(axis=2)
        is_new = (first_equal == np.arange(values.shape[1])) & (first_equal >= known_count)
        cells = np.nonzero(is_new)[0]
        effects[is_new] = self._compute_effects(rows[cells], columns[cells], values[is_new])
        background_effects = effects[np.arange(len(rows))[:, None], first_equal[:, known_count:]]
        mean_effects[rows, ranks] = background_effects.mean(axis=1)
        return mean_effects

    def _compute_effects(self, rows: Ints, columns: Ints, values: Floats) -> Floats:
        """Return the drop in score when `raw[rows[i], columns[i]]` alone is set to `values[i]`."""
        effects = np.empty(len(rows))
        for block in self._make_blocks(len(rows)):
            source_rows = rows[block]
            perturbed = self.raw[source_rows]
            perturbed[np.arange(len(perturbed)), columns[block]] = values[block]
            scores = self.score_function(perturbed, source_rows)
            effects[block] = self.baseline_scores[source_rows] - scores
        return effects

    def _make_blocks(self, perturbed_count: int) -> list[slice]:
        return make_slices(perturbed_count, _PERTURBED_CELLS // self.raw.shape[1] + 1)


def _are_different(left: Floats, right: Floats) -> Bools:
    """Return `left != right`, except that NaNs with the same payload, or status, are equal."""
    return (left != right) & (left.view(np.uint64) != right.view(np.uint64))
