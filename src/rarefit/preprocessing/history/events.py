"""The encoded rows from which history features are computed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from rarefit.arrays import Floats


@dataclass(frozen=True, eq=False)
class EventLog:
    """One array element per row, in any order. NaN is missing throughout."""

    times: Floats  # days since 1970 in UTC, or the numbers of a numeric time column
    keys: Mapping[str, Floats]  # entities and categories, as `encode_event_keys` returns them
    values: Mapping[str, Floats]  # numeric columns
    labels: Floats | None = None  # 1 for a positive row, and 0 for any other

    def __len__(self) -> int:
        return len(self.times)

    def map_arrays(self, function: Callable[[Floats], Floats]) -> EventLog:
        """Return a log with `function` applied to each array, for example to select rows."""
        return EventLog(
            function(self.times),
            {name: function(keys) for name, keys in self.keys.items()},
            {name: function(values) for name, values in self.values.items()},
            None if self.labels is None else function(self.labels),
        )
