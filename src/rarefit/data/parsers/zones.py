"""Time zone labels and their UTC offsets.

A cell's label is an offset such as `+09:00`, an abbreviation such as `AEST`, or one of DATE_ONLY
(no time of day), NAIVE (a time without a zone), UNIX (a Unix time) and UTC.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefit.arrays import Array, Bools, Floats
from rarefit.data import arrow_arrays
from rarefit.data.time_units import MILLISECONDS_PER_DAY, SECONDS_PER_DAY
from rarefit.errors import OptionRef, UsageError

DATE_ONLY, NAIVE, UNIX, UTC = "date", "naive", "unix", "Z"
_HOUR_MS, _QUARTER_HOUR_MS = 3_600_000, 900_000

# Hours ahead of UTC. Abbreviations with several common meanings, such as IST, are omitted.
# FORMAT_2_OFFSETS is the subset that models in file formats 1 and 2 recognize.
# fmt: off
FORMAT_2_OFFSETS: dict[str, float] = {
    "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
    "CET": 1, "CEST": 2, "BST": 1, "JST": 9,
}
_OFFSETS = FORMAT_2_OFFSETS | {
    UTC: 0, UNIX: 0, "GMT": 0, "WET": 0, "WEST": 1, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3,
    "MSK": 3, "WAT": 1, "CAT": 2, "SAST": 2, "EAT": 3, "PKT": 5, "NPT": 5.75, "ICT": 7, "WIB": 7,
    "WITA": 8, "WIT": 9, "HKT": 8, "SGT": 8, "MYT": 8, "PHT": 8, "KST": 9, "AWST": 8, "ACST": 9.5,
    "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "HST": -10, "AKST": -9,
    "AKDT": -8, "NST": -3.5, "NDT": -2.5, "BRT": -3, "ART": -3,
}
# fmt: on
# These abbreviations also mean China and Bangladesh time, so their offsets apply only in a column
# whose labels are all in the same region.
_REGION_LABELS = {
    "CST": {"EST", "EDT", "CST", "CDT", "MST", "MDT", "PST", "PDT", "AKST", "AKDT", "HST"},
    "BST": {"GMT", "BST", "CET", "CEST"},
}


@dataclass(frozen=True, eq=False)
class ZoneLabels:
    """The zone label of each cell."""

    labels: tuple[str, ...]
    codes: Array  # indices into `labels`; -1 for a cell that is not a date

    def select_cells(self, labels: Collection[str]) -> Bools:
        """Return the mask of cells that have one of `labels`."""
        return np.array([*(label in labels for label in self.labels), False])[self.codes]

    def find_used_labels(self) -> set[str]:
        """Return the labels that at least one cell has."""
        counts = np.bincount(self.codes + 1, minlength=len(self.labels) + 1)[1:]
        return {label for label, count in zip(self.labels, counts, strict=True) if count}

    def get_offsets(self) -> Floats:
        """Return the offset in hours that the parser subtracted from each cell."""
        return np.array([*(get_offset(label) or 0.0 for label in self.labels), 0.0])[self.codes]


def normalize_zone(text: str) -> str:
    """Return the label of a timestamp's suffix, such as `+09:00` for `GMT+9`."""
    if match := re.search(r"([+-])(\d\d?):?(\d\d)?$", text):
        digits = f"{int(match[2]):02}:{match[3] or '00'}"
        return ("+" if digits == "00:00" else match[1]) + digits
    return UTC if text.upper() in ("UTC", "UT", "ZULU") else text.upper() or NAIVE


def get_offset(label: str, column_labels: Collection[str] = ()) -> float | None:
    """Return the hours ahead of UTC, or None if `label` is unknown or ambiguous in its column."""
    if match := re.fullmatch(r"([+-])(\d\d):(\d\d)", label):
        return (int(match[2]) + int(match[3]) / 60) * (-1 if match[1] == "-" else 1)
    if label in _REGION_LABELS and not set(column_labels) <= {DATE_ONLY, *_REGION_LABELS[label]}:
        return None
    return _OFFSETS.get(label)


@lru_cache(maxsize=64)
def is_timezone(name: str) -> bool:
    """Return whether `name` is an IANA time zone or an offset such as +09:00."""
    try:
        get_offsets_at_utc(np.zeros(1), name)
    except pa.ArrowException, UnicodeError:
        return False
    return bool(name)


def check_timezone(name: str) -> None:
    """Raise UsageError unless `name` is a time zone."""
    if not is_timezone(name):
        raise UsageError(
            t"{OptionRef('timezone')} takes an IANA name or an offset, such as Asia/Tokyo, UTC or "
            t'+09:00, not "{name}".'
        )


def get_offsets_at_utc(days: Floats, timezone: str) -> Floats:
    """Return the UTC offset in hours of `timezone` at instants given in days since 1970."""
    seconds = np.floor(np.nan_to_num(days) * SECONDS_PER_DAY + 1e-4).astype(np.int64)
    instants = arrow_arrays.from_numpy(seconds).view(pa.timestamp("s", timezone))
    return (arrow_arrays.to_numpy(pc.local_timestamp(instants), np.int64) - seconds) / 3600


def get_offsets_at_local_time(local_days: Floats, timezone: str) -> Floats:
    """Return the UTC offset in hours of `timezone` at local times given in days since 1970."""
    return get_offsets_at_utc(local_days - get_offsets_at_utc(local_days, timezone) / 24, timezone)


def add_hours(days: Floats, hours: Floats) -> Floats:
    """Shift `days`. Shifted values are rounded to a millisecond, so equal times compare equal."""
    if not hours.any():
        return days
    milliseconds = np.rint(days * MILLISECONDS_PER_DAY + hours * _HOUR_MS)
    return np.where(hours == 0, days, milliseconds / MILLISECONDS_PER_DAY)


def pack_offsets(days: Floats, hours: Floats) -> Floats:
    """Store each UTC offset in its instant, as 1/128 ms per quarter of an hour.

    One matrix column then gives both the instant, to within 0.5 ms, and the local time.
    """
    quarter_hours = np.clip(np.rint(hours * 4), -60, 60)
    return (np.rint(days * MILLISECONDS_PER_DAY) + quarter_hours / 128) / MILLISECONDS_PER_DAY


def unpack_local_days(packed: Floats) -> Floats:
    """Return the local times of the result of `pack_offsets`."""
    milliseconds = np.rint(packed * MILLISECONDS_PER_DAY)
    quarter_hours = np.rint((packed * MILLISECONDS_PER_DAY - milliseconds) * 128)
    return (milliseconds + quarter_hours * _QUARTER_HOUR_MS) / MILLISECONDS_PER_DAY
