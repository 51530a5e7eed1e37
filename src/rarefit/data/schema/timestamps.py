"""Time zones and times of day of a date feature: recorded in training, and checked in scoring.

A feature is one of three kinds. Dates have no time of day. Naive timestamps have no zone, so new
ones must have none. Zoned timestamps become instants that also carry their local UTC offset.
Times are in days since 1970, and offsets in hours.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache

import numpy as np

from rarefit.arrays import Bools, Floats
from rarefit.data.parsers.dates import TIME_OF_DAY
from rarefit.data.parsers.numbers import ParsedColumn
from rarefit.data.parsers.parse_format import ParseFormat
from rarefit.data.parsers.zones import (
    DATE_ONLY,
    FORMAT_2_OFFSETS,
    NAIVE,
    UNIX,
    UTC,
    ZoneLabels,
    add_hours,
    get_offset,
    get_offsets_at_local_time,
    get_offsets_at_utc,
    is_timezone,
    pack_offsets,
)
from rarefit.data.schema.column_errors import ColumnError, MismatchError, build_ignore_hint
from rarefit.data.schema.date_order import parse_in_any_order
from rarefit.data.schema.schema import Field
from rarefit.data.table import arrow_types
from rarefit.data.table.table import Table
from rarefit.data.time_units import SECONDS_PER_DAY
from rarefit.errors import OptionRef, Text
from rarefit.messages import format_list, quote_value

MAX_MIDNIGHT_SHARE = 0.5  # with a lower share in training, new cells must have times of day
_OFFSETS_WITHOUT_DST = 4, 9  # no time zone in this range of hours has daylight saving time
_MAX_P_VALUE = 1e-6  # of a block in which every timestamp is at midnight
_MAX_ROW_GROWTH = 10  # the factor by which rows per timestamp may exceed those in training
# If training dates are modern, a Unix time within 1,000 days of 1970 is in too coarse a unit.
_MODERN_CENTURY, _EARLY_DAYS = 1950, 1000
_MINUTES_PER_DAY = 1440


def parse_instants(table: Table, index: int, parse_format: ParseFormat) -> ParsedColumn:
    """Return a date column as days since 1970, in UTC where offsets are known.

    If only some cells have a known offset, `Dialect.timezone` supplies that of the others.
    """
    parsed = _parse_dates(table, index, parse_format)
    if (timezone := table.dialect.timezone) and parse_format != TIME_OF_DAY:
        zones = _get_zones(table, index)
        labels = zones.find_used_labels() - {DATE_ONLY}
        if (
            len(labels) > 1
            and (is_unknown := zones.select_cells(_find_offsetless_labels(labels, labels))).any()
        ):
            offsets = zones.get_offsets()
            shifts = offsets - get_offsets_at_local_time(
                add_hours(parsed.values, offsets), timezone
            )
            return replace(parsed, values=add_hours(parsed.values, shifts * is_unknown))
    return parsed


def add_timestamp_statistics(table: Table, index: int, field: Field) -> Field:
    """Return `field` with the zones and times of day of its training column."""
    days, zones = _parse_dates(table, index, field.parse_format).values, _get_zones(table, index)
    labels = zones.find_used_labels()
    arrow_type = table.dialect.get_attribute(index).arrow_type
    timezone = table.dialect.timezone or getattr(arrow_type, "tz", None) or ""
    if not table.dialect.timezone:
        _check_mixed_zones(table, index, zones)
        timezone = timezone if "/" in timezone and is_timezone(timezone) else ""  # not an offset
        if UNIX in labels and table.dialect.traits.has_naive_unix_times:
            labels |= {NAIVE, UTC}
    field = replace(field, zones=tuple(sorted(labels)), timezone=timezone)
    local_days = _convert_to_local(table, index, field, days, zones)[0]
    local_days = local_days[~np.isnan(local_days)]
    distinct = np.unique(local_days)
    return replace(
        field,
        midnight_share=float((distinct % 1 == 0).mean()),
        rows_per_timestamp=len(local_days) / len(distinct),
    )


def match_timestamps(
    table: Table, index: int, field: Field, parse_format: ParseFormat, validate: bool = True
) -> ParsedColumn:
    """Return a date column's matrix values.

    If `validate`, raise MismatchError for cells whose zone or precision contradicts training.
    """
    parsed = _parse_dates(table, index, parse_format)
    zones = _get_zones(table, index)
    values = convert_instants(table, index, field, parsed.values, zones, validate)
    return replace(parsed, values=values)


def convert_instants(
    table: Table, index: int, field: Field, days: Floats, zones: ZoneLabels, validate: bool = True
) -> Floats:
    """Like `match_timestamps`, for cells that are already parsed into `days` and `zones`."""
    if not field.zones:  # bundle formats 1 and 2 read an abbreviation as UTC unless they list it
        abbreviations = {label for label in zones.labels if label.isalpha()}
        is_unknown = zones.select_cells(abbreviations - FORMAT_2_OFFSETS.keys())
        return add_hours(days, zones.get_offsets() * is_unknown)
    if field.timezone and not is_timezone(field.timezone):
        raise ColumnError(
            f"the time zone {quote_value(field.timezone)} of column {quote_value(field.name)} "
            "is unknown on this system.",
            "Install or update this system's time zone database (tzdata).",
        )
    local_days, offsets, is_mismatched = _convert_to_local(table, index, field, days, zones)
    if validate:
        _check_cells(table, index, field, local_days, zones, is_mismatched)
    if field.midnight_share == 1:
        return np.floor(local_days)
    if has_packed_offsets(field):
        return pack_offsets(local_days - offsets / 24, offsets)
    return local_days


def has_packed_offsets(field: Field) -> bool:
    """Return whether the field's matrix values come from `pack_offsets`."""
    if not field.zones or field.midnight_share == 1:
        return False
    return bool(field.timezone) or not (_is_naive(field) or _is_utc(field.zones))


def needs_no_zone_conversion(field: Field, label: str) -> bool:
    """Return whether timestamps with `label`, NAIVE or UTC, need no conversion and no error."""
    if not field.zones or field.timezone:
        return not field.zones
    if label == NAIVE:
        return _is_naive(field)
    return UTC in field.zones if _is_naive(field) else _is_utc(field.zones)


def _parse_dates(table: Table, index: int, parse_format: ParseFormat) -> ParsedColumn:
    if order := table.dialect.get_attribute(index).pattern or parse_format.order:
        return table.columns[index].parse_dates(order, parse_format.century)
    return parse_in_any_order(table, index, parse_format.century)


def _find_offsetless_labels(labels: set[str], context: Collection[str]) -> set[str]:
    """Return the labels of times whose offset is unknown in a column with the labels `context`."""
    zoned_labels = set(context) - {NAIVE}
    return {label for label in labels - {DATE_ONLY} if get_offset(label, zoned_labels) is None}


def _is_naive(field: Field) -> bool:
    return not field.timezone and (NAIVE in field.zones or field.zones == (DATE_ONLY,))


@lru_cache(maxsize=64)
def _is_utc(labels: tuple[str, ...]) -> bool:
    return all(label == DATE_ONLY or get_offset(label) == 0 for label in labels)


def _get_zones(table: Table, index: int) -> ZoneLabels:
    """Return the zone labels. A typed midnight timestamp is formatted as a date, but is NAIVE."""
    attribute = table.dialect.get_attribute(index)
    zones = table.columns[index].get_zones(attribute.pattern)
    is_timestamp = arrow_types.is_timestamp(attribute.arrow_type)
    if is_timestamp or table.dialect.traits.stores_dates_as_timestamps:
        labels = tuple(NAIVE if label == DATE_ONLY else label for label in zones.labels)
        return ZoneLabels(labels, zones.codes)
    return zones


def _convert_to_local(
    table: Table, index: int, field: Field, days: Floats, zones: ZoneLabels
) -> tuple[Floats, Floats, Bools]:
    """Return each cell's local time and UTC offset, and a mask of where these are unknown."""
    explicit_zone = table.dialect.timezone
    labels, offsets = zones.find_used_labels(), zones.get_offsets()
    local_days = add_hours(days, offsets)
    offsetless_labels = _find_offsetless_labels(labels, field.zones)
    if explicit_zone and _is_naive(field):
        # Training has no zones that could resolve an ambiguous abbreviation.
        offsetless_labels = _find_offsetless_labels(
            labels, labels if len(labels - {DATE_ONLY}) > 1 else [UTC]
        )
    has_offset = zones.select_cells(labels - offsetless_labels - {DATE_ONLY})

    if _is_naive(field):
        if explicit_zone:
            local_days = np.where(
                has_offset, add_hours(days, get_offsets_at_utc(days, explicit_zone)), local_days
            )
        accepted_labels = {DATE_ONLY, NAIVE, *(labels if explicit_zone else field.zones)}
        accepted_labels |= {"+00:00", "GMT"} if UTC in field.zones else set()
        accepted_labels |= {UNIX} if table.dialect.traits.has_naive_unix_times else set()
        return local_days, np.zeros(len(days)), zones.select_cells(labels - accepted_labels)

    is_mismatched = zones.select_cells(
        () if explicit_zone else offsetless_labels - set(field.zones)
    )
    if source_zone := explicit_zone or field.timezone:
        offsets = np.where(
            zones.select_cells(offsetless_labels),
            get_offsets_at_local_time(local_days, source_zone),
            offsets,
        )
    # A UTC timestamp does not determine local time, unless training had UTC too.
    is_utc = zones.select_cells(labels - {DATE_ONLY}) & (offsets == 0)
    if not field.timezone:
        has_training_utc = any(get_offset(label) == 0 for label in field.zones)
        is_utc &= ~zones.select_cells(
            {*field.zones, *(labels - {UNIX} if has_training_utc else ())}
        )
    instants = add_hours(local_days, -offsets)
    if not field.timezone and _is_utc(field.zones):
        return instants, np.zeros(len(days)), is_mismatched
    explicit_local_zone = None if explicit_zone == "UTC" else explicit_zone
    if target_zone := field.timezone or _get_constant_offset(field) or explicit_local_zone:
        offsets = np.where(is_utc, get_offsets_at_utc(instants, target_zone), offsets)
        return add_hours(instants, offsets), offsets, is_mismatched
    return local_days, offsets, is_mismatched | is_utc


def _get_constant_offset(field: Field) -> str:
    """Return the training column's only offset, if it cannot change with the season."""
    label, *other_labels = set(field.zones) - {DATE_ONLY}
    hours, (low, high) = get_offset(label, field.zones), _OFFSETS_WITHOUT_DST
    if other_labels or hours is None or not low <= hours <= high:
        return ""
    return f"+{int(hours):02}:{int(hours % 1 * 60):02}"


def _check_mixed_zones(table: Table, index: int, zones: ZoneLabels) -> None:
    """Raise if a training column mixes zones and the offset of one of them is unknown."""
    labels = zones.find_used_labels() - {DATE_ONLY}
    offsetless_labels = _find_offsetless_labels(labels, labels)
    if not offsetless_labels or len(labels) < 2:
        return
    row = int(zones.select_cells(offsetless_labels).argmax())
    label = zones.labels[zones.codes[row]]
    description = "no time zone" if label == NAIVE else "an unknown or ambiguous time zone"
    message = (
        f"{table.describe_cell(index, row)} has {description}, but other cells have "
        f"{_describe_labels(labels - {label})}."
    )
    if table.dialect.traits.is_in_memory:
        ignore_hint = build_ignore_hint(table.names[index])
        raise ColumnError(message, "Add a UTC offset to every cell.", ignore_hint)
    raise ColumnError(message, t"Pass its zone, such as {OptionRef('timezone', 'Asia/Kolkata')}.")


def _check_cells(
    table: Table,
    index: int,
    field: Field,
    local_days: Floats,
    zones: ZoneLabels,
    is_mismatched: Bools,
) -> None:
    """Raise MismatchError for a wrong zone, a wrong Unix time unit, or a missing time of day."""
    is_present = ~np.isnan(local_days)
    if field.midnight_share == 1:  # only the local date is used, which is unknown only in UTC
        utc_labels = {label for label in zones.labels if get_offset(label) == 0}
        is_mismatched = is_mismatched & zones.select_cells(utc_labels) & (local_days % 1 > 0)
    if (is_mismatched := is_mismatched & is_present).any():
        label = zones.labels[zones.codes[is_mismatched.argmax()]]
        training_zones = _describe_labels({NAIVE} if _is_naive(field) else set(field.zones))
        reason = f"has {_describe_labels({label})}, but training had {training_zones}"
        raise MismatchError(
            table, index, is_mismatched, reason, _build_zone_hint(table, field, label)
        )
    if field.century >= _MODERN_CENTURY and (days := table.columns[index].unix_days) is not None:
        is_placeholder = (np.abs(days) <= 1 / SECONDS_PER_DAY) & (UNIX in field.zones)
        is_too_early = (np.abs(days) < _EARLY_DAYS) & ~is_placeholder
        if is_too_early.any():
            reason = "is not a Unix time in the range of the training dates"
            raise MismatchError(
                table, index, is_too_early, reason, "Write all Unix times in one unit."
            )
    if field.midnight_share >= MAX_MIDNIGHT_SHARE:
        return
    lacks_time = zones.select_cells(() if DATE_ONLY in field.zones else [DATE_ONLY]) & is_present
    if not (lacks_time.any() or (local_days[:64] % 1 > 0).any() or (local_days % 1 > 0).any()):
        timestamp_count = max(
            len(np.unique(local_days[is_present])),
            int(is_present.sum() / field.rows_per_timestamp / _MAX_ROW_GROWTH),
        )
        # Any one timestamp may be at midnight, even if none was in training.
        lacks_time = is_present & (
            max(field.midnight_share, 1 / _MINUTES_PER_DAY) ** timestamp_count < _MAX_P_VALUE
        )
    if lacks_time.any():
        hint = (
            "Export the column with its times or, for a model that needs only dates, train on "
            "dates alone."
        )
        reason = "has no time of day, but training had times of day"
        raise MismatchError(table, index, lacks_time, reason, hint)


def _build_zone_hint(table: Table, field: Field, label: str) -> Text:
    """Return the hint for cells whose zone `label` is inconsistent with training."""
    if table.dialect.traits.is_in_memory:
        return "Match the training column with Series.dt.tz_localize or Series.dt.tz_convert."
    if _is_naive(field) or get_offset(label) != 0:
        return (
            t"Pass the time zone of the times that have none, such as "
            t"{OptionRef('timezone', 'Asia/Tokyo')} or {OptionRef('timezone', 'UTC')}."
        )
    example = OptionRef("timezone", "Europe/Paris")
    return t"Pass the time zone of the training times, such as {example}."


def _describe_labels(labels: set[str]) -> str:
    if labels == {NAIVE}:
        return "no time zone"
    if labels == {UNIX}:
        return "Unix time (UTC)"
    names = sorted("UTC" if label == UTC else label for label in labels - {DATE_ONLY, NAIVE})
    return f"the time zone{'s' * (len(names) > 1)} {format_list(names)}"
