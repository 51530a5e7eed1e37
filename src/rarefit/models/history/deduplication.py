"""Counting once the rows that several tables share, while repeats within one table still count.

Two rows are copies if they agree in the time, the keys, and the columns that identified a row in
training, so a revised amount makes no new row. Without such a column, they must agree in every
feature and id that both tables have, unless the tables prove to be overlapping exports. The first
table's values are kept. The label is not compared, as it may have arrived between two exports.
"""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, combinations

import numpy as np

from rarefit.arrays import Array, Bools, Floats, Ints
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.schema import Field, Schema
from rarefit.data.table.dialect import get_default_name
from rarefit.data.time_units import SECONDS_PER_DAY
from rarefit.io.read_request import RowGroupFilter
from rarefit.messages import format_count
from rarefit.model_selection.duplicates import group_duplicates, hash_rows
from rarefit.models.history.scanning import EventScan
from rarefit.models.history.sources import RowSource
from rarefit.preprocessing.history.encoding import concat_events, encode_event_keys
from rarefit.preprocessing.history.events import EventLog

logger = logging.getLogger(__name__)

# Each export numbers its rows anew in these columns.
INDEX_NAMES = get_default_name(0), "Unnamed: 0"


class MergedEvents:
    """The union of the events of `scans`, which are tables with the columns of `schema`."""

    def __init__(
        self, schema: Schema, scans: Sequence[EventScan], identity_names: Collection[str]
    ) -> None:
        self._schema, self._scans, self._identity_names = schema, scans, set(identity_names)
        self._offsets = np.cumsum([0, *(scan.event_count for scan in scans)])
        blocks = [block for scan in scans for block in scan.blocks]
        self._all_events = self.events = concat_events(blocks)
        self._is_kept = np.ones(len(self.events), np.bool_)
        # The sorted hashes and their indices in `events`, by the names of the hashed columns.
        self._sorted_identities: dict[tuple[str, ...], tuple[Array, Ints]] = {}
        self._used_counts: Counter[int] = Counter()  # by identity; see `match_rows`
        if len(candidates := self._find_candidates()):
            columns = self._read_columns(candidates)
            events = self._take_events(candidates)
            hashes = hash_events(events, columns, self._select_names(columns))
            if self._identity_names.isdisjoint([*columns, *events.keys]):
                hashes = self._match_revisions(candidates, events, hashes)
            self._drop_copies(candidates, hashes)
            if self._identity_names.isdisjoint(columns):
                self._warn_revised_rows(candidates)

    def match_rows(self, row_source: RowSource, events: EventLog) -> Ints:
        """Return, for each row of a stream's block, the index of its copy in `events`, or -1.

        No index is returned twice, even in different calls.
        """
        matches = np.full(len(events), -1)
        if not (events.times <= self._end_time).any():
            return matches
        rows = np.flatnonzero(_is_in_sorted(hash_events(events), self._sorted_hashes))
        if not len(rows):
            return matches
        columns = _read_identity_columns(self._schema, row_source, rows)
        names = self._select_names(name for name in self._identity_columns if name in columns)
        identities = hash_events(events.map_arrays(lambda array: array[rows]), columns, names)
        if names not in self._sorted_identities:
            stored = hash_events(self.events, self._identity_columns, names)
            order = np.argsort(stored, kind="stable")
            self._sorted_identities[names] = stored[order], order
        stored, order = self._sorted_identities[names]
        starts, stops = stored.searchsorted(identities), stored.searchsorted(identities, "right")
        for row, start, stop in zip(rows.tolist(), starts.tolist(), stops.tolist(), strict=True):
            if (index := start + self._used_counts[start]) < stop:
                matches[row] = order[index]
                self._used_counts[start] += 1
        return matches

    @cached_property
    def _end_time(self) -> float:
        return float(np.fmax.reduce(self.events.times, initial=-np.inf))

    @cached_property
    def _sorted_hashes(self) -> Array:
        return np.sort(hash_events(self.events))

    @cached_property
    def _identity_columns(self) -> dict[str, Floats]:
        return self._read_columns(np.flatnonzero(self._is_kept))

    def _select_names(self, shared_names: Iterable[str]) -> tuple[str, ...]:
        """Return those of `shared_names` in which copies agree, besides the time and the keys."""
        names = tuple(shared_names)
        if self._identity_names.isdisjoint([*names, *self._all_events.keys]):
            return names
        return tuple(name for name in names if name in self._identity_names)

    def _find_candidates(self) -> Ints:
        """Return the indices of the events whose time and keys are in more than one table."""
        times = self._all_events.times
        ranges = [
            (np.fmin.reduce(part), np.fmax.reduce(part))
            for part in np.split(times, self._offsets[1:-1])
            if len(part)
        ]
        if not any(max(a[0], b[0]) <= min(a[1], b[1]) for a, b in combinations(ranges, 2)):
            return np.empty(0, np.int64)
        range_counts = np.zeros(len(times), np.int16)
        for start, end in ranges:
            range_counts += (times >= start) & (times <= end)
        indices = np.flatnonzero(range_counts > 1)
        if not len(indices):
            return indices
        codes, _ = group_duplicates(hash_events(self._take_events(indices)))
        counts = np.bincount(codes)
        return indices[(self._count_max(codes, indices) < counts)[codes]]

    def _match_revisions(self, indices: Ints, events: EventLog, hashes: Array) -> Array:
        """Return `hashes`, changed so that a revised row has the same one in each table.

        A row counts as revised if it is its table's only one without a copy at its time and keys,
        and if the tables are overlapping exports: most shared times and keys up to then are copies.
        """
        group_hashes = hash_events(events)
        groups, codes = group_duplicates(group_hashes)[0], group_duplicates(hashes)[0]
        has_copy = (self._count_max(codes, indices) < np.bincount(codes))[codes]
        order = np.argsort(events.times)
        stops = events.times[order].searchsorted(events.times, "right")
        is_overlap = 2 * np.cumsum(has_copy[order])[stops - 1] > stops
        is_only = self._count_max(groups, indices, ~has_copy)[groups] == 1
        return np.where(~has_copy & is_only & is_overlap, group_hashes, hashes)

    def _drop_copies(self, indices: Ints, hashes: Array) -> None:
        """Keep as many rows of each hash, and as many positive ones, as any one table has."""
        codes, occurrences = group_duplicates(hashes)
        self._is_kept[indices] = occurrences < self._count_max(codes, indices)[codes]
        events = self._all_events
        if (labels := events.labels) is not None:
            positive_counts = self._count_max(codes, indices, labels[indices] == 1)[codes]
            negative_counts = self._count_max(codes, indices, labels[indices] == 0)[codes]
            is_labeled = occurrences < positive_counts + negative_counts
            labels = labels.copy()
            labels[indices] = np.where(is_labeled, occurrences < positive_counts, np.nan)
            events = replace(events, labels=labels)
        self.events = events.map_arrays(lambda array: array[self._is_kept])

    def _warn_revised_rows(self, indices: Ints) -> None:
        """Warn of kept rows that have the time and keys, but not the values, of another table's."""
        codes, _ = group_duplicates(hash_events(self._take_events(indices)))
        distinct_count = self._count_max(codes, indices).sum()
        if revised_count := int(self._is_kept[indices].sum() - distinct_count):
            logger.warning(
                "%s had the time and keys of a row in another table but other values, so both "
                "were counted. If they are revisions, remove the older rows from the history.",
                format_count(revised_count, "row"),
            )

    def _take_events(self, indices: Ints) -> EventLog:
        return self._all_events.map_arrays(lambda array: array[indices])

    def _count_max(self, codes: Ints, indices: Ints, mask: Bools | None = None) -> Ints:
        """Return, for each code, the highest number of events with it in any one table.

        `codes` and `mask`, which selects the events to count, are aligned with `indices`.
        """
        mask = np.ones(len(codes), np.bool_) if mask is None else mask
        counts, bounds = np.zeros(codes.max() + 1, np.int64), indices.searchsorted(self._offsets)
        for rows in map(slice, bounds[:-1], bounds[1:], strict=True):
            counts = np.maximum(counts, np.bincount(codes[rows][mask[rows]], minlength=len(counts)))
        return counts

    def _read_columns(self, indices: Ints) -> dict[str, Floats]:
        """Return the identity columns that all the tables of the events at `indices` have."""
        indices_by_scan = np.split(indices, indices.searchsorted(self._offsets[1:-1]))
        parts = []
        for scan, offset, rows in zip(self._scans, self._offsets, indices_by_scan, strict=False):
            if len(rows):
                table_rows = scan.row_indices[rows - offset]
                parts.append(
                    _read_identity_columns(
                        self._schema, scan.row_source, table_rows, scan.row_group_filter
                    )
                )
        return {
            name: np.concatenate([part[name] for part in parts])
            for name in parts[0]
            if all(name in part for part in parts)
        }


def _read_identity_columns(
    schema: Schema,
    row_source: RowSource,
    rows: Ints,
    row_group_filter: RowGroupFilter | None = None,
) -> dict[str, Floats]:
    """Encode the features and ids at the ascending `rows`, equally for every file format."""
    fields = [
        field
        for field in schema.columns
        if (field.role in ("id", "group") or (field.role == "feature" and field.kind != "text"))
        and field.name not in INDEX_NAMES
    ]
    tables = row_source.iter_tables([field.name for field in fields], row_group_filter)
    first_table = next(tables)
    # No column is required, since a history needs only those that are aggregated.
    optional_fields = tuple(replace(field, role="ignored") for field in schema.columns)
    mapping = ColumnMapping(
        replace(schema, columns=optional_fields, entity_key_column=None), first_table
    )
    if first_table.dialect.header and schema.header:
        fields = [field for field in fields if mapping.has_column(field.name)]
        schema = replace(schema, columns=tuple(fields), entity_key_column=None)
    mapping = ColumnMapping(schema, first_table)
    parts: dict[str, list[Floats]] = {field.name: [] for field in fields}
    row_offset = 0
    for table in chain([first_table], tables):
        start, stop = rows.searchsorted([row_offset, row_offset + len(table)])
        if start < stop:
            selected = table.take(rows[start:stop] - row_offset)
            for field in fields:
                if field.role == "feature" and field.kind in ("numeric", "date"):
                    values = _round_values(mapping.encode_column(selected, field), field)
                else:
                    column = selected.columns[mapping.get_index(field.name)]
                    values = encode_event_keys(column, replace(field, is_numeric_code=True))
                parts[field.name].append(values)
        if stop == len(rows):
            break
        row_offset += len(table)
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}


def _round_values(values: Floats, field: Field) -> Floats:
    """Round off the digits that a conversion between file formats may change."""
    if field.kind == "date":
        return np.rint(values * SECONDS_PER_DAY)
    return round_fractions(values)


def round_fractions(values: Floats) -> Floats:
    """Round `values` to float32, as a file may store them, but keep whole numbers exact."""
    with np.errstate(over="ignore"):
        return np.where(values == np.floor(values), values, values.astype(np.float32))


def hash_events(
    events: EventLog, columns: Mapping[str, Floats] | None = None, names: Sequence[str] = ()
) -> Array:
    """Hash each event's time and keys, and its values in the `columns` with `names`."""
    extra_columns = [columns[name] for name in names] if columns else []
    return hash_rows(events.times[:, None], *events.keys.values(), *extra_columns)


def _is_in_sorted(values: Array, sorted_values: Array) -> Bools:
    return sorted_values.searchsorted(values) < sorted_values.searchsorted(values, "right")
