"""The user's options for the roles and types of a table's columns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ColumnOptions:
    """Explicit column roles and types. A column is given by name or by 1-based position."""

    target: str | None = None
    positive: str | None = None  # the label of the positive class
    ids: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    group: str | None = None  # rows with equal values stay in the same fold
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    feature: tuple[str, ...] = ()  # used as features even if detected as ids or target leakage
    time: str | None = None  # the timestamp of each row
    weight: str | None = None  # the sample weight of each row
    label_delay: str | None = None  # a duration, such as 7d, within which labels arrive
    entities: tuple[str, ...] = ()  # keys for history features, or only "auto" to detect them
    related: tuple[str, ...] = ()  # paths of tables to join on `entities`
    related_time: str | None = None  # the time column of those tables
