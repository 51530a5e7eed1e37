"""Stratified reservoir sampling of a table that exceeds the memory budget."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from rarefit.arrays import Array, Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.data.parsers.text import are_booleans, canonicalize_text, parse_boolean
from rarefit.data.schema import targets
from rarefit.data.schema.explicit_roles import (
    resolve_column_indices,
    resolve_entity_indices,
    resolve_explicit_kinds,
    resolve_explicit_roles,
    resolve_target_index,
)
from rarefit.data.schema.inference import SampleInfo
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.table import arrow_types
from rarefit.data.table.column import Column
from rarefit.data.table.sparse import SparseColumn
from rarefit.data.table.table import Table
from rarefit.io.footer_detection import drop_totals_row
from rarefit.io.sparse_screening import MIN_SPARSE_COLUMNS, find_screenable_columns, screen_columns
from rarefit.runtime.parallel import thread_map

MIN_SAMPLE_ROWS = 1000
MAX_TARGET_DETECTION_ROWS = 200_000
MAX_IGNORED_CELL_BYTES = 256
# A run's peak memory for each cell of the feature matrix, and for each byte of the table.
BYTES_PER_MATRIX_CELL, MEMORY_OVERHEAD_FACTOR = 40, 3.5
ROW_OVERHEAD_BYTES, OFFSET_BYTES, TYPED_NUMBER_BYTES = 40, 4, 12
SPARSE_ENTRY_BYTES = 32
SPARSE_MATRIX_FRACTION = 0.5  # of the budget, for a screened table; its rarest columns add little
HISTORY_ROW_BYTES = 1500  # for the candidate history features of a row
# Of the budget, so that one large record cannot displace its whole class.
MAX_ROW_MEMORY_FRACTION = 0.05
UNLABELED_WEIGHT = 0.05  # the quota of the rows with no label, relative to a class's
BUFFER_FACTOR = 1.6  # the ratio of buffered to retained memory that triggers subsampling
_ABBREVIATION_PREFIX_LENGTH, _ABBREVIATION_HASH_LENGTH = 60, 16
_RANDOM_STREAM = 0x5A3  # makes these draws independent of other uses of the seed


@dataclass(frozen=True, eq=False)
class _SampledBlock:
    """The sampled rows of one block."""

    table: Table
    indices: Ints  # each row's index in the input
    strata: Array  # each row's label, as a code
    priorities: Floats  # uniform draws: the rows with the lowest in their stratum are kept
    costs: Ints  # in bytes, from `_estimate_row_costs`

    def take_rows(self, keep: Array) -> _SampledBlock:
        if keep.all():
            return self
        arrays: list[Array] = [self.indices, self.strata, self.priorities, self.costs]
        return _SampledBlock(
            self.table.take(keep).drop_source_text(), *(array[keep] for array in arrays)
        )


def read_within_budget(
    blocks: Iterator[Table],
    options: ColumnOptions,
    memory: int,
    seed: int,
    require_target: bool = True,
    *,
    verbatim: bool = False,
    screens_columns: bool = False,
) -> tuple[Table, SampleInfo | None]:
    """Return the whole table and None if it fits in `memory` bytes; else a sample and its info.

    The sample is in the input's order. A row's priority depends only on `seed` and its index, so
    the sample does not depend on the block boundaries. Unless `verbatim`, long cells of the
    `options.ignore` columns are abbreviated, so that they use little of the budget. With
    `screens_columns`, the caller will exclude the columns from `find_excess_columns`.
    """
    measured_blocks = _measure_blocks(blocks, options, memory, verbatim, screens_columns)
    buffered_blocks: list[tuple[Table, Ints]] = []
    row_count = total_cost = 0
    for block, costs in measured_blocks:
        buffered_blocks.append((block, costs))
        row_count, total_cost = row_count + len(block), total_cost + int(costs.sum())
        if row_count > MIN_SAMPLE_ROWS and total_cost > memory:
            break
    else:
        return drop_totals_row(Table.concat([block for block, _ in buffered_blocks])), None

    target = _detect_target(buffered_blocks, memory, options, require_target)
    reservoir = _Reservoir(target, options.positive, memory, seed)
    while buffered_blocks:
        reservoir.add_block(*buffered_blocks.pop(0))
    for block, costs in measured_blocks:
        reservoir.add_block(block, costs)
    return reservoir.build_table()


def find_excess_columns(table: Table, options: ColumnOptions, memory: int) -> list[int]:
    """Return the sparse columns to exclude, if the feature matrix would exceed `memory` bytes."""
    affordable_count = memory // (BYTES_PER_MATRIX_CELL * max(len(table), MIN_SAMPLE_ROWS))
    if len(find_screenable_columns(table)) <= max(affordable_count, MIN_SPARSE_COLUMNS):
        return []
    target_index = resolve_target_index(table, options, True)
    assert target_index is not None
    named_indices = {
        *resolve_explicit_roles(table, options),
        *resolve_explicit_kinds(table, options, target_index),
        *resolve_entity_indices(table, options),
        *resolve_column_indices(table, options.feature),
    }
    max_count = max(int(SPARSE_MATRIX_FRACTION * affordable_count), MIN_SPARSE_COLUMNS)
    return screen_columns(table, target_index, max_count, named_indices)


def _measure_blocks(
    blocks: Iterator[Table],
    options: ColumnOptions,
    memory: int,
    verbatim: bool,
    screens_columns: bool,
) -> Iterator[tuple[Table, Ints]]:
    for block in blocks:
        ignored_indices = sorted(set(resolve_column_indices(block, options.ignore)))
        block = block if verbatim else _truncate_cells(block, ignored_indices)
        sparse_columns = find_screenable_columns(block) if screens_columns else {}
        costs = _estimate_row_costs(block, ignored_indices, sparse_columns)
        costs += HISTORY_ROW_BYTES if options.entities else 0
        yield block, np.minimum(costs, max(1, int(MAX_ROW_MEMORY_FRACTION * memory)))


def _is_typed_number(block: Table, index: int) -> bool:
    """Return whether the column is stored as numbers, whose text is costly to produce."""
    stored_type = block.dialect.get_attribute(index).arrow_type
    return stored_type is not None and arrow_types.is_number(stored_type)


def _estimate_row_costs(
    block: Table, ignored_indices: Sequence[int], sparse_columns: Mapping[int, SparseColumn]
) -> Ints:
    """Return the bytes that each row adds to a run's peak, once `sparse_columns` are screened."""
    dense_indices = [index for index in range(len(block.names)) if index not in sparse_columns]
    excess_count = len(sparse_columns.keys() - ignored_indices) - MIN_SPARSE_COLUMNS
    matrix_width = len(block.names) - len(ignored_indices) - max(excess_count, 0)
    sizes = np.full(len(block), ROW_OVERHEAD_BYTES + OFFSET_BYTES * len(dense_indices), np.int32)
    for column in sparse_columns.values():
        sizes[column.entry_rows] += SPARSE_ENTRY_BYTES
    for index in dense_indices:
        is_number = _is_typed_number(block, index)
        sizes += (
            TYPED_NUMBER_BYTES if is_number else arrow_arrays.get_lengths(block.get_cells(index))
        )
    costs = np.maximum(MEMORY_OVERHEAD_FACTOR * sizes, BYTES_PER_MATRIX_CELL * matrix_width)
    return costs.astype(np.int64)


def _truncate_cells(block: Table, column_indices: Sequence[int]) -> Table:
    """Replace each long cell with its prefix and a hash, so that distinct cells stay distinct."""
    abbreviated = {}
    for index in column_indices:
        if _is_typed_number(block, index):
            continue
        column = block.columns[index]
        is_long = arrow_arrays.get_lengths(column.cells) > MAX_IGNORED_CELL_BYTES
        if is_long.any():
            long_texts = arrow_arrays.take_rows(column.cells, is_long).to_pylist()
            short_cells = arrow_arrays.from_strings(map(_truncate_text, long_texts))
            cells = arrow_arrays.combine_chunks(column.cells)
            cells = pc.replace_with_mask(cells, arrow_arrays.from_numpy(is_long), short_cells)
            abbreviated[index] = Column(cells, column.missing_tokens, column.is_verbatim)
    if not abbreviated:
        return block
    columns = tuple(abbreviated.get(index, column) for index, column in enumerate(block.columns))
    return replace(block, columns=columns).drop_source_text()


def _truncate_text(text: str) -> str:
    digest = hashlib.sha256(text.encode()).hexdigest()
    return f"{text[:_ABBREVIATION_PREFIX_LENGTH]}... {digest[:_ABBREVIATION_HASH_LENGTH]}"


def _detect_target(
    buffered_blocks: list[tuple[Table, Ints]], memory: int, options: ColumnOptions, required: bool
) -> int | None:
    """Return the target's index, detected from the first rows that fit in `memory`."""
    total_costs = np.concatenate([costs for _, costs in buffered_blocks]).cumsum()
    rows_within_budget = int(np.searchsorted(total_costs, memory, "right"))
    row_count = min(max(rows_within_budget, MIN_SAMPLE_ROWS), MAX_TARGET_DETECTION_ROWS)
    block_ends = np.cumsum([len(block) for block, _ in buffered_blocks])
    block_count = int(block_ends.searchsorted(row_count)) + 1
    head = Table.concat([block for block, _ in buffered_blocks[:block_count]])
    return resolve_target_index(head.take(np.arange(row_count)), options, required)


def _allocate_quotas(demands: Ints, capacity: int) -> Floats:
    """Share `capacity` between strata by weighted max-min fairness: small strata are not sampled.

    A stratum fits if its demand is at most its quota. No quota grows as the demands do.
    """
    weights = np.append(UNLABELED_WEIGHT, np.ones(len(demands) - 1))
    order = np.argsort(demands / weights)
    demands, sorted_weights = demands[order], weights[order]
    fair_shares = (capacity - (demands.cumsum() - demands)) / sorted_weights[::-1].cumsum()[::-1]
    exceeded = np.flatnonzero(demands > fair_shares * sorted_weights)
    return weights * (fair_shares[exceeded[0]] if len(exceeded) else np.inf)


class _Reservoir:
    """A stratified reservoir, bounded by the memory cost of its rows."""

    def __init__(self, target: int | None, positive: str | None, memory: int, seed: int) -> None:
        self._target_index, self._positive, self._memory = target, positive, memory
        self._rng = np.random.default_rng([abs(seed), _RANDOM_STREAM])
        self._parts: list[_SampledBlock] = []
        self._row_count = self._buffered_cost = 0
        self._max_buffered_cost = BUFFER_FACTOR * memory
        self._label_counts: Counter[str] = Counter()
        self._folded_labels: set[str] = set()
        self._strata: dict[str | bool | None, int] = {"": 0}  # stratum 0 has no label
        self._row_counts = np.zeros(1, np.int64)  # each stratum's row count in the input
        self._costs = np.zeros(1, np.int64)  # the total cost of those rows
        self._cutoffs = np.ones(1)  # a row is kept if its priority is below its stratum's cutoff

    def add_block(self, block: Table, costs: Ints) -> None:
        strata = self._assign_strata(block)
        padding = (0, len(self._strata) - len(self._row_counts))
        added_counts = np.bincount(strata, None, len(self._strata))
        self._row_counts = np.pad(self._row_counts, padding) + added_counts
        added_costs = np.bincount(strata, costs, len(self._strata)).astype(np.int64)
        self._costs = np.pad(self._costs, padding) + added_costs
        self._cutoffs = np.pad(self._cutoffs, padding, constant_values=1)
        indices = np.arange(self._row_count, self._row_count + len(block))
        priorities = self._rng.random(len(block))
        self._row_count += len(block)
        keep = priorities < self._cutoffs[strata]
        block = block.drop_source_text() if keep.all() else block
        self._parts.append(_SampledBlock(block, indices, strata, priorities, costs).take_rows(keep))
        self._buffered_cost += int(self._parts[-1].costs.sum())
        if self._buffered_cost > self._max_buffered_cost:
            self._subsample_strata()

    def build_table(self) -> tuple[Table, SampleInfo]:
        self._subsample_strata()
        indices = np.concatenate([part.indices for part in self._parts])
        table = Table.concat([part.table for part in self._parts])
        return table, SampleInfo(indices, self._target_index, self._label_counts)

    def _assign_strata(self, block: Table) -> Array:
        if self._target_index is None:
            return np.zeros(len(block), np.int16)
        targets.check_target(block, self._target_index)
        distinct = block.columns[self._target_index].get_distinct(keep_nulls=True)
        labels = distinct.to_list()
        self._label_counts.update(distinct.count_values())
        targets.check_class_count(len(self._folded_labels) - 1, block.names[self._target_index])
        self._folded_labels.update(map(canonicalize_text, labels))
        keys = map(self._get_stratum_key, labels)
        codes = [self._strata.setdefault(key, len(self._strata)) for key in keys]
        return distinct.map_values(codes, 0).astype(np.int16)

    def _get_stratum_key(self, label: str) -> str | bool | None:
        """Return one key for the labels of one class, which must be sampled at one rate."""
        if self._positive is None:
            return parse_boolean(label) if are_booleans([label]) else canonicalize_text(label)
        boolean = parse_boolean(label)
        is_same_boolean = boolean is not None and boolean == parse_boolean(self._positive)
        return is_same_boolean or canonicalize_text(label) == canonicalize_text(self._positive)

    def _subsample_strata(self) -> None:
        """Keep each stratum's rows of lowest priority, up to its quota of memory or of rows."""
        cost_quotas = _allocate_quotas(self._costs, self._memory)
        row_quotas = _allocate_quotas(self._row_counts, MIN_SAMPLE_ROWS)
        strata = np.concatenate([part.strata for part in self._parts])
        priorities = np.concatenate([part.priorities for part in self._parts])
        costs = np.concatenate([part.costs for part in self._parts])
        is_over_quota = (self._costs > cost_quotas) & (self._row_counts > row_quotas)
        for stratum in np.flatnonzero(is_over_quota):
            rows = np.flatnonzero(strata == stratum)
            rows = rows[np.argsort(priorities[rows])]
            rows_within_budget = costs[rows].cumsum().searchsorted(cost_quotas[stratum], "right")
            sample_size = max(int(rows_within_budget), int(row_quotas[stratum]), 1)
            if sample_size < len(rows):
                self._cutoffs[stratum] = priorities[rows[sample_size]]

        def subsample_part(index: int) -> None:
            part = self._parts[index]
            self._parts[index] = part.take_rows(part.priorities < self._cutoffs[part.strata])

        thread_map(subsample_part, range(len(self._parts)))
        self._buffered_cost = sum(int(part.costs.sum()) for part in self._parts)
        self._max_buffered_cost = BUFFER_FACTOR * max(self._memory, self._buffered_cost)
