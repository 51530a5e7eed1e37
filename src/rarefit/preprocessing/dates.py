"""Calendar features and date differences, which generalize to later rows as raw dates do not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, combinations

import numpy as np

from rarefit.arrays import Bools, Floats, Ints, are_in_range
from rarefit.data.parsers.dates import TIME_OF_DAY
from rarefit.data.parsers.zones import unpack_local_days
from rarefit.data.schema.schema import Field
from rarefit.data.schema.status_words import TAG_MASK, TAG_SHIFT
from rarefit.data.schema.timestamps import has_packed_offsets
from rarefit.preprocessing.numeric import build_passthrough
from rarefit.preprocessing.transformer import ColumnTransformer, ColumnwiseTransformer
from rarefit.runtime.jit import no_alloc_kernel

MAX_EVENT_SPAN_DAYS = 20 * 365  # dates with a wider range are birth dates, not event times

_PART_NAMES = "weekday", "hour", "month", "minute"
_WEEKDAY, _HOUR, _MONTH, _MINUTE = range(len(_PART_NAMES))
_LOCAL_TIME = len(_PART_NAMES)  # added to a part's code if its input has packed UTC offsets
# For each part, the days that a column must span for the part to be more than a proxy of the date.
_MIN_SPAN_DAYS = 14, 2, 540, 2
# The minute is a feature if the share of its most frequent value is in this range. Scheduled and
# manually entered times then stand out from the others.
_MINUTE_MODE_SHARE_RANGE = 0.03, 0.9
_MINUTE_MIN_ROWS = 1000  # with fewer, chance could reach that range
_WEEKDAY_NAMES = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
_EPOCH_WEEKDAY = _WEEKDAY_NAMES.index("Thursday")
_MAX_FULLY_PAIRED_COLUMNS = 6  # with more date columns, each is paired only with the last


@dataclass(frozen=True, eq=False)
class CalendarEncoder(ColumnwiseTransformer):
    """Extracts the weekday (Monday is 0), fractional hour, month (January is 1) or minute."""

    parts: Ints  # for each output: an index into _PART_NAMES, plus _LOCAL_TIME where it applies

    def transform_into(self, raw: Floats, out: Floats) -> None:
        for input_index, output_index, part in zip(
            self.input_indices.tolist(),
            self.output_indices.tolist(),
            self.parts.tolist(),
            strict=True,
        ):
            out[:, output_index] = _extract_part(raw[:, input_index], part)

    def is_valid(self, cardinalities: Ints) -> bool:
        has_part_per_input = self.parts.shape == self.input_indices.shape
        return has_part_per_input and are_in_range(self.parts, 2 * _LOCAL_TIME)

    def get_output_field(self, index: int, input_fields: Sequence[Field]) -> Field:
        part = self.parts[index] % _LOCAL_TIME
        name = f"{_PART_NAMES[part]} of {input_fields[self.input_indices[index]].name}"
        if part == _WEEKDAY:
            return Field(name, "categorical", "feature", _WEEKDAY_NAMES)
        return Field(name, "numeric", "feature")


@dataclass(frozen=True, eq=False)
class DateDifference(ColumnwiseTransformer):
    """Computes the days from column `input_indices[i]` to column `end_indices[i]`."""

    end_indices: Ints

    def transform_into(self, raw: Floats, out: Floats) -> None:
        out[:, self.output_indices] = raw[:, self.end_indices] - raw[:, self.input_indices]

    def is_valid(self, cardinalities: Ints) -> bool:
        has_end_per_input = self.end_indices.shape == self.input_indices.shape
        return has_end_per_input and are_in_range(self.end_indices, len(cardinalities))

    def select_outputs(self, input_index: int) -> Bools:
        return (self.input_indices == input_index) | (self.end_indices == input_index)

    def get_output_field(self, index: int, input_fields: Sequence[Field]) -> Field:
        start, end = input_fields[self.input_indices[index]], input_fields[self.end_indices[index]]
        return Field(f"days from {start.name} to {end.name}", "numeric", "feature")


@dataclass(frozen=True, eq=False)
class StatusEncoder(ColumnwiseTransformer):
    """Extracts the status words among dates or ranges as categories; see `decode_statuses`."""

    word_counts: Ints  # of each input

    def transform_into(self, raw: Floats, out: Floats) -> None:
        _decode_status_columns(raw, self.input_indices, self.output_indices, self.word_counts, out)

    def is_valid(self, cardinalities: Ints) -> bool:
        return self.word_counts.shape == self.input_indices.shape

    def get_output_field(self, index: int, input_fields: Sequence[Field]) -> Field:
        field = input_fields[self.input_indices[index]]
        return replace(field.to_status_field(), name=f"status of {field.name}")


def decode_statuses(values: Floats, word_count: int) -> Floats:
    """Return 0 for a number, 1 + its index for a status word, and NaN for any other NaN."""
    indices = np.zeros(1, np.int64)
    encoder = StatusEncoder(indices, indices, np.array([word_count]))
    return ColumnTransformer((encoder,), 1).transform(values[:, None])[:, 0]


@no_alloc_kernel
def _decode_status_columns(
    raw: Floats, input_indices: Ints, output_indices: Ints, word_counts: Ints, out: Floats
) -> None:
    for row in range(len(raw)):
        for index in range(len(input_indices)):
            value = np.float64(raw[row, input_indices[index]])
            if np.isnan(value):
                tag = value.view(np.int64) >> TAG_SHIFT & TAG_MASK
                out[row, output_indices[index]] = tag if 0 < tag <= word_counts[index] else np.nan


def fit_date_features(
    raw: Floats, fields: Sequence[Field], time_column: str | None
) -> ColumnTransformer | None:
    """Return a transformer to passthrough columns, calendar parts, differences and statuses.

    With a `time_column` no raw date is passed through, because every date drifts along with it.
    Return None if there are no date columns and no status words.
    """
    date_indices = [
        index
        for index, field in enumerate(fields)
        if field.kind == "date" and field.parse_format != TIME_OF_DAY
    ]
    date_indices.sort(key=lambda index: fields[index].name == time_column)  # the time column last
    passthrough = [
        index for index in range(len(fields)) if time_column is None or index not in date_indices
    ]
    parts = [
        (index, part)
        for index in date_indices
        for part in _select_parts(raw[:, index], fields[index])
    ]
    pairs = [
        pair
        for pair in combinations(date_indices, 2)
        if len(date_indices) <= _MAX_FULLY_PAIRED_COLUMNS or date_indices[-1] in pair
    ]
    status_indices = [index for index, field in enumerate(fields) if field.status_words]
    *offsets, width = accumulate([len(passthrough), len(parts), len(pairs), len(status_indices)])
    if not ((date_indices or status_indices) and width):
        return None
    part_inputs, part_codes = np.array(parts, np.int64).reshape(-1, 2).T.copy()
    start_indices, end_indices = np.array(pairs, np.int64).reshape(-1, 2).T.copy()
    _, part_outputs, pair_outputs, status_outputs = np.split(np.arange(width), offsets)
    word_counts = np.array([len(fields[index].status_words) for index in status_indices], np.int64)
    transformers = (
        build_passthrough(np.array(passthrough, np.int64)),
        CalendarEncoder(part_inputs, part_outputs, part_codes),
        DateDifference(start_indices, pair_outputs, end_indices),
        StatusEncoder(np.array(status_indices, np.int64), status_outputs, word_counts),
    )
    return ColumnTransformer(transformers, width)


def _select_parts(days: Floats, field: Field) -> list[int]:
    """Return the codes of the informative calendar parts of `days` that its range supports."""
    days = days[~np.isnan(days)]
    span = np.ptp(np.quantile(days, [0.01, 0.99])) if len(days) else 0.0
    first_code = _LOCAL_TIME if has_packed_offsets(field) else 0
    return [
        part
        for part, min_span in enumerate(_MIN_SPAN_DAYS, first_code)
        if min_span <= span < MAX_EVENT_SPAN_DAYS and _is_informative(days, part)
    ]


def _is_informative(days: Floats, part: int) -> bool:
    values = _extract_part(days, part)
    if part % _LOCAL_TIME != _MINUTE:
        return bool(np.ptp(values) > 0)
    mode_share = np.bincount(values.astype(np.int64)).max() / len(values)
    min_share, max_share = _MINUTE_MODE_SHARE_RANGE
    return len(values) >= _MINUTE_MIN_ROWS and bool(min_share <= mode_share <= max_share)


def _extract_part(days: Floats, part: int) -> Floats:
    if part >= _LOCAL_TIME:
        days, part = unpack_local_days(days), part - _LOCAL_TIME
    values = np.empty(len(days))
    _extract_fixed_length_part(np.ascontiguousarray(days), part, values)
    if part != _MONTH:
        return values
    dates = np.nan_to_num(values).astype(np.int64).astype("datetime64[D]")
    months_since_epoch = dates.astype("datetime64[M]").astype(np.int64)
    return np.where(np.isnan(days), np.nan, months_since_epoch % 12 + 1)


@no_alloc_kernel
def _extract_fixed_length_part(days: Floats, part: int, out: Floats) -> None:
    """Write the weekday, hour or minute of `days` to `out`; for _MONTH, the whole days."""
    for row in range(len(days)):
        whole_days = np.floor(days[row] + 1e-9)  # tolerates rounding error at midnight
        if part == _WEEKDAY:
            out[row] = (whole_days + _EPOCH_WEEKDAY) % 7
        elif part == _HOUR:
            out[row] = np.rint((days[row] - whole_days) * 24 * 1e4) / 1e4
        elif part == _MINUTE:
            out[row] = np.rint((days[row] - whole_days) * 86_400) // 60 % 60
        else:
            out[row] = whole_days
