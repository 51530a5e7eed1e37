"""The input and the output of `InferencePipeline.predict_batch`."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from rarefit.arrays import Floats, Ints
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.table.table import Table
from rarefit.data.table.text_store import NO_TEXTS, TextStore
from rarefit.models.postprocessing.costs import MisclassificationCosts


@dataclass(frozen=True, eq=False)
class RowBatch:
    """Encoded rows, with everything that a model needs to score and classify them."""

    raw: Floats  # (rows, schema.features); the last column is the entity key, if there is one
    texts: TextStore = NO_TEXTS  # the strings whose hashes are in the text columns of `raw`
    costs: Floats | None = None  # (rows, 2): the cost of a false negative and of a false positive
    has_entity_key: bool = True  # False if the model has an entity column that the input lacks

    @classmethod
    def from_table(
        cls, mapping: ColumnMapping, table: Table, costs: MisclassificationCosts | None = None
    ) -> Self:
        """Encode `table`. Per-row costs are read only if `costs` is passed."""
        entity_column = mapping.schema.entity_key_column
        return cls(
            mapping.encode_features(table),
            mapping.get_texts(table),
            costs.read_costs(mapping, table) if costs else None,
            entity_column is None or mapping.has_column(entity_column),
        )


class Predictions(NamedTuple):
    scores: Floats  # (rows, classes)
    predicted: Ints  # the class index of each row
