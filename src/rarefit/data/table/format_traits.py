"""Properties of a table's format that affect how its cells are interpreted."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class FormatTraits:
    """Each format declares its traits in `rarefit.io.formats`. The defaults are those of CSV."""

    is_delimited: bool = True  # `Dialect.delimiter` was detected, or passed by the user
    is_free_form: bool = True  # the header is optional, and title or total rows may be present
    is_line_based: bool = True  # messages locate a row by its line number
    is_typed: bool = False  # cells are stored with types instead of as text
    is_in_memory: bool = False  # a data frame or an array instead of a file
    has_exact_cells: bool = False  # the `is_verbatim` argument of `Column`: cells are read verbatim
    has_target_last: bool = False  # by convention, the last column is the target
    has_naive_unix_times: bool = False  # Unix times may encode local times, as pandas writes them
    stores_dates_as_timestamps: bool = False  # a date is indistinguishable from its midnight
