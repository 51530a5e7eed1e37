"""Stop an ensemble early if its first members show that it will exceed the memory budget."""

import math
from dataclasses import dataclass, fields, is_dataclass

import numpy as np

from rarefit.engine.predictors.base import Predictor
from rarefit.errors import OptionRef, RarefitError
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime import parallel

_MAX_MODEL_FRACTION = 2 / 3  # of the budget
_TABLE_COPIES = 3  # the raw, imputed and scaled feature matrices
_MODEL_COPIES = 2  # merging holds both the members and the merged predictor
_SUGGESTED_HEADROOM = 1.1


@dataclass
class MemoryBudget:
    """Extrapolates the size of the members fitted so far to `planned_count` members."""

    dataset: Dataset
    planned_count: int
    _member_count: int = 0
    _byte_count: int = 0

    def add_members(self, members: range, predictor: Predictor) -> None:
        """Count `predictor`, which holds `members`. Raise RarefitError if over the budget."""
        if (budget := parallel.get_parallel_config().memory_limit_bytes) is None:
            return
        self._member_count += len(members)
        self._byte_count += _count_array_bytes(predictor)
        final_count = max(self.planned_count, self._member_count)
        model_bytes = self._byte_count / self._member_count * final_count
        table_bytes = _TABLE_COPIES * self.dataset.x.raw.nbytes
        free_bytes = max(budget - table_bytes, budget / 3)  # at least a third goes to the model
        max_model_bytes = min(_MAX_MODEL_FRACTION * budget, free_bytes) / _MODEL_COPIES
        if model_bytes <= max_model_bytes:
            return
        peak_bytes = _MODEL_COPIES * model_bytes
        required_bytes = max(peak_bytes / _MAX_MODEL_FRACTION, peak_bytes + table_bytes)
        suggested_megabytes = math.ceil(_SUGGESTED_HEADROOM * required_bytes / 1e6)
        max_count = int(final_count * max_model_bytes / model_bytes)
        count_advice = f"at most {max_count:,} members, or " if max_count else ""
        raise RarefitError(
            t"{final_count:,} members would make a model of about {model_bytes / 1e6:,.0f} MB, "
            t"too large for the {OptionRef('memory')} budget of {budget / 1e6:,.0f} MB.",
            t"Pass {OptionRef('memory')} {suggested_megabytes}MB, or use {count_advice}"
            t"smaller members, such as trees with leaf=20.",
        )


def _count_array_bytes(value: object) -> int:
    """Sum the sizes of the arrays in nested dataclasses and tuples."""
    if is_dataclass(value):
        return sum(_count_array_bytes(getattr(value, field.name)) for field in fields(value))
    if isinstance(value, tuple):
        return sum(map(_count_array_bytes, value))
    return value.nbytes if isinstance(value, np.ndarray) else 0
