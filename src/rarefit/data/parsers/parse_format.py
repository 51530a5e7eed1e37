"""The settings with which a column's numbers or dates are parsed."""

from dataclasses import dataclass

DEFAULT_CENTURY = 1969  # as in POSIX: 69 is 1969, and 68 is 2068


@dataclass(frozen=True)
class ParseFormat:
    """A column's parse settings. If `decimal` or `order` is empty, each cell determines its own."""

    decimal: str = ""  # the decimal mark: "." or ","
    unit: str = ""  # to which values are converted, such as $, % or month
    coerces_invalid: bool = False  # whether a cell that cannot be parsed becomes a missing value
    order: str = ""  # of a date's fields: dmy, mdy or ymd; or clock, for times of day
    century: int = DEFAULT_CENTURY  # the earliest year that a two-digit year can mean
    has_ranges: bool = False  # whether cells such as `5+` and `31 to 35` are numbers
    status_words: tuple[str, ...] = ()  # among dates or ranges; each is a tagged missing value
