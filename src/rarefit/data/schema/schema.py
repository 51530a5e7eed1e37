"""The kind and role of each column: what a model stores about its training table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from rarefit.data.parsers.dates import DATE_ORDERS, TIME_OF_DAY
from rarefit.data.parsers.parse_format import DEFAULT_CENTURY, ParseFormat
from rarefit.data.parsers.text import CategoryLookup
from rarefit.data.schema.hashed_categories import HIDDEN_VALUE, HashedCategories, is_hashed
from rarefit.data.schema.history_spec import (
    ALL_ROWS,
    LABEL_STATISTICS,
    OWN_TABLE,
    STATISTICS,
    Aggregate,
    Coverage,
)
from rarefit.data.table.dialect import ORIGIN, SOURCE_ROW

KINDS = ("numeric", "categorical", "date", "text")
# The kind of an id column in the feature matrix, which is only used to look up entity effects.
ENTITY_KEY = "key"
# A feature is a column of the matrix. Free text has the role "text" until a method that supports
# text makes it a feature.
ROLES = ("feature", "text", "target", "id", "group", "ignored")
TARGET_NAMES = frozenset({"class", "label", "target", "y"})
_NO_COVERAGE = Coverage()


@dataclass(frozen=True)
class Field:
    """One column of a schema: how to parse it, and what was observed in training."""

    name: str
    kind: str  # one of KINDS, or ENTITY_KEY
    role: str  # one of ROLES
    categories: tuple[str, ...] = ()  # of a categorical feature; for the target, all its labels
    decimal: str = "."  # the decimal mark of a numeric column
    date_order: str = ""  # dmy, mdy or ymd for dates such as 01/02/24; clock for times of day
    has_missing: bool = False  # whether a categorical feature had missing values
    is_below_thousand: bool = False  # whether a feature with decimal commas stayed below 1,000
    unit: str = ""  # of a numeric column, such as $, % or month
    coerces_invalid: bool = False  # whether cells that are not numbers become missing values
    is_binary: bool = False  # whether a numeric feature had only 0 and 1, so that TRUE can be 1
    is_numeric_code: bool = False  # whether the categories are numbers, so that NA is missing
    century: int = DEFAULT_CENTURY  # the start of the 100-year window for two-digit years
    is_passthrough: bool = False  # whether it resembles an id, and is copied into predictions
    is_personal: bool = False  # whether it identifies a person or a person's account
    null_is_missing: bool = True  # whether NULL, \N and similar tokens in text are missing values
    # Of a date feature; see timestamps.py. Without `zones`, every timestamp is read as UTC.
    zones: tuple[str, ...] = ()  # the zone labels of its training cells
    timezone: str = ""  # the IANA time zone of its local time, if known
    midnight_share: float = 0.0  # of its distinct timestamps; 1 if it had no times of day
    rows_per_timestamp: float = 1.0
    # Of a numeric feature: its minimum, median and maximum absolute value, zeros excluded.
    magnitudes: tuple[float, ...] = ()
    has_ranges: bool = False  # whether a numeric column has cells such as `5+` and `31 to 35`
    status_words: tuple[str, ...] = ()  # among its dates or ranges; see status_words.py
    # Of a derived feature, which is not in the input: one of `aggregate` and `lookup_column`.
    aggregate: Aggregate | None = None
    lookup_column: str = ""  # the column that it copies from the related table `lookup_index`
    lookup_index: int = 0

    @property
    def is_derived(self) -> bool:
        """Whether it is computed from earlier rows or from a related table."""
        return self.aggregate is not None or bool(self.lookup_column)

    @cached_property
    def lookup(self) -> CategoryLookup:
        """The lookup from a category to its code."""
        if any(map(is_hashed, self.categories)):
            return HashedCategories(self.categories, self.name)
        return CategoryLookup(self.categories)

    @cached_property
    def display_categories(self) -> tuple[str, ...]:
        """The categories for reports, with a placeholder for each hashed one."""
        return tuple(HIDDEN_VALUE if is_hashed(text) else text for text in self.categories)

    def to_entity_key(self) -> Field:
        """Return the feature that encodes this id column as an entity key."""
        return Field(self.name, ENTITY_KEY, self.role, is_numeric_code=self.kind == "numeric")

    @property
    def parse_format(self) -> ParseFormat:
        """The format of its numbers or dates."""
        if self.kind == "numeric":
            return ParseFormat(
                self.decimal,
                self.unit,
                self.coerces_invalid,
                has_ranges=self.has_ranges,
                status_words=self.status_words,
            )
        return ParseFormat(
            order=self.date_order, century=self.century, status_words=self.status_words
        )

    def to_status_field(self) -> Field:
        """Return the categorical feature whose codes are `decode_statuses` of this column."""
        categories = ("(a date)" if self.kind == "date" else "(a number)", *self.status_words)
        return Field(self.name, "categorical", "feature", categories)


@dataclass(frozen=True)
class Schema:
    """The columns and classes of a training table, and the syntax of its file."""

    columns: tuple[Field, ...]
    classes: tuple[str, ...] = ()  # in the order of their codes; if binary, the positive is second
    positive: str | None = None
    delimiter: str = ","
    header: bool = True
    missing_tokens: tuple[str, ...] = ()  # the user's tokens for a missing value
    is_decimal_known: bool = True  # False if the file had only integers, and so no decimal mark
    entity_key_column: str | None = None  # the id column for which the model has entity effects
    label_type: str = ""  # boolean, float or text; if empty, integer where possible, else text
    float32_as_decimal: bool = True  # whether float32 0.1 from Python is 0.1, as it is in Parquet
    history: HistorySpec | None = None  # None unless a feature is derived

    @classmethod
    def from_numeric_columns(cls, names: Sequence[str], classes: Sequence[str]) -> Self:
        """Return the schema of an array of numeric features, whose labels are separate."""
        fields = tuple(Field(str(name), "numeric", "feature") for name in names)
        labels = tuple(map(str, classes))
        return cls(fields, labels, labels[1] if len(labels) == 2 else None)

    @cached_property
    def features(self) -> tuple[Field, ...]:
        """The columns of the feature matrix, in order. An entity key, if any, is the last."""
        features = (field for field in self.columns if field.role == "feature")
        entity_ids = (field for field in self.columns if field.name == self.entity_key_column)
        return (*features, *(field.to_entity_key() for field in entity_ids))

    @cached_property
    def required_features(self) -> tuple[Field, ...]:
        """The features except the entity key. Scoring needs them, and they define duplicates."""
        return tuple(field for field in self.features if field.kind != ENTITY_KEY)

    @cached_property
    def derived_features(self) -> tuple[Field, ...]:
        """The features from `history`. They are the last of `columns`."""
        return tuple(field for field in self.columns if field.is_derived)

    @cached_property
    def input_columns(self) -> tuple[Field, ...]:
        """The columns of the training table: `columns` without `derived_features`."""
        return tuple(field for field in self.columns if not field.is_derived)

    @cached_property
    def input_schema(self) -> Schema:
        """The schema of a table to which no derived feature has been appended."""
        return replace(self, columns=self.input_columns, history=None) if self.history else self

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.features)

    @cached_property
    def cardinalities(self) -> tuple[int, ...]:
        """The number of categories of each feature; 0 for numbers, dates and text."""
        return tuple(len(field.categories) for field in self.features)

    @property
    def text_fields(self) -> tuple[Field, ...]:
        """The columns of free text that are not in the matrix."""
        return tuple(field for field in self.columns if field.role == "text")

    @property
    def passthrough_names(self) -> tuple[str, ...]:
        """The columns that are copied into predictions: ids, and features that resemble ids."""
        return tuple(
            field.name for field in self.columns if field.is_passthrough or field.role == "id"
        )

    @property
    def id_names(self) -> tuple[str, ...]:
        return self.get_names_by_role("id")

    @property
    def personal_names(self) -> tuple[str, ...]:
        """The columns that identify a person or a person's account."""
        return tuple(field.name for field in self.columns if field.is_personal)

    @property
    def target(self) -> str | None:
        return next(iter(self.get_names_by_role("target")), None)

    @property
    def group(self) -> str | None:
        return next(iter(self.get_names_by_role("group")), None)

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels in the training table: more than `classes` in a one-vs-rest problem."""
        target_labels = (field.categories for field in self.columns if field.role == "target")
        return next(target_labels, self.classes)

    @property
    def positional_widths(self) -> tuple[int, ...]:
        """The column counts that a file without a header may have."""
        return tuple(dict.fromkeys(map(len, self._positional_layouts)))

    def get_names_by_role(self, role: str) -> tuple[str, ...]:
        return tuple(field.name for field in self.columns if field.role == role)

    def match_by_position(self, width: int) -> tuple[Field, ...] | None:
        """Return the columns of a headerless file, or None if `width` matches no layout."""
        return next((fields for fields in self._positional_layouts if len(fields) == width), None)

    @cached_property
    def _positional_layouts(self) -> list[tuple[Field, ...]]:
        """The accepted columns: without provenance columns, also without the target, or all."""
        columns = self.input_columns
        fields = tuple(field for field in columns if field.name not in (ORIGIN, SOURCE_ROW))
        return [fields, tuple(field for field in fields if field.role != "target"), columns]

    def is_valid(self) -> bool:
        """Return whether a stored schema is consistent. Raise UnicodeError for invalid text."""
        for field in self.columns:
            "".join((field.name, *field.categories, *field.status_words)).encode()
        "".join((*self.classes, *self.missing_tokens)).encode()
        return (
            all(
                field.kind in KINDS
                and field.role in ROLES
                and field.decimal in (".", ",")
                and field.date_order in ("", *DATE_ORDERS, TIME_OF_DAY.order)
                and abs(field.century) < 10_000
                and len(field.magnitudes) in (0, 3)
                and 0 <= field.midnight_share <= 1 <= field.rows_per_timestamp
                for field in self.columns
            )
            and all(
                bool(field.categories) == (field.kind == "categorical") for field in self.features
            )
            and len({field.name for field in self.columns}) == len(self.columns)
            and len(self.required_features) > 0
            and all(
                self.history is not None and self.history.can_compute(field)
                for field in self.derived_features
            )
            and self.entity_key_column in (None, *self.id_names)
            and len(self.get_names_by_role("target")) <= 1
            and len(self.classes) >= 2
            and self.positive == (self.classes[1] if len(self.classes) == 2 else None)
            and len(self.delimiter) == 1
            and self.delimiter.isascii()
            and self.delimiter not in '"\r\n\0'
        )


@dataclass(frozen=True)
class EventSource:
    """How to read the events of the model's own table, or of a related table."""

    name: str  # the file's name without its directory and extensions
    # Every column of the table, without categories. The time column and `value_columns` have the
    # role "feature", `key_columns` the role "id", and the rest "ignored", except for the target
    # if an aggregate uses labels.
    schema: Schema
    time_column: str  # empty for a lookup table, and for an own table that only has lookups
    key_columns: tuple[str, ...]  # entities and categories: the `keys` of an EventLog
    value_columns: tuple[str, ...] = ()  # the `values` of an EventLog
    join_columns: tuple[str, ...] = ()  # of a related table: the entities that it is joined on
    time_format: str = ""  # yyyymm or yyyymmdd, if a numeric time column holds such dates
    units_per_day: float = 1.0  # of the time column; 1 for dates, and if the unit is unknown
    coverage: Coverage = _NO_COVERAGE

    @property
    def is_lookup(self) -> bool:
        """Whether it is a related table with one row for each value of `join_columns[0]`."""
        return bool(self.join_columns) and not self.time_column


@dataclass(frozen=True)
class HistorySpec:
    """The sources of a schema's derived features."""

    own: EventSource
    related: tuple[EventSource, ...] = ()  # those that a feature uses, by `source_index`
    entities: tuple[str, ...] = ()  # the columns of --entity
    label_delay: float = 0.0  # in the unit of event times
    is_in_days: bool = True  # whether that unit is days; False for a counter

    def get_source(self, source_index: int) -> EventSource:
        return self.own if source_index == OWN_TABLE else self.related[source_index]

    def is_expanding(self, aggregate: Aggregate) -> bool:
        """Return whether the window of `aggregate` held all earlier events throughout training."""
        if aggregate.source_index == OWN_TABLE:
            return aggregate.window > self.own.coverage.span
        return math.isinf(aggregate.window)

    def is_nonstationary(self, aggregate: Aggregate) -> bool:
        """Return whether its distribution changes as the log grows, even if the new rows do not."""
        if aggregate.statistic in LABEL_STATISTICS or aggregate.entity == ALL_ROWS:
            return True
        return self.is_expanding(aggregate) and aggregate.statistic not in ("recency", "last")

    def can_compute(self, field: Field) -> bool:
        """Return whether the derived `field` refers to a known statistic and source."""
        if (aggregate := field.aggregate) is None:
            return 0 <= field.lookup_index < len(self.related)
        is_source_known = OWN_TABLE <= aggregate.source_index < len(self.related)
        are_windows_valid = aggregate.window > 0 and aggregate.recent_window >= 0
        return is_source_known and aggregate.statistic in STATISTICS and are_windows_valid
