"""Discovery of the columns that can key history features."""

import numpy as np

from rarefit.data.schema.inference import infer_schema
from rarefit.io.reader import read_table
from rarefit.model_selection.entity_discovery import find_join_keys, find_repeating_entities

ROW_COUNT = 4000


def read_columns(path, columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    table = read_table(str(path))
    return table, infer_schema(table, require_target=False, quiet=True)


def test_lists_ids_then_categories_and_no_measurement(tmp_path):
    rng = np.random.default_rng(0)
    shops = rng.integers(300, size=ROW_COUNT)
    towns = np.array([f"{first}{second}ville" for first in "abcdefgh" for second in "aeiouylr"])
    table, schema = read_columns(
        tmp_path / "events.csv",
        {
            "event_id": np.arange(ROW_COUNT),
            "town": towns[shops % len(towns)],
            "customer": [f"C{code}" for code in rng.integers(900, size=ROW_COUNT)],
            "shop_id": shops,
            "shop_label": [f"S{code}" for code in shops],
            "floor": rng.integers(50, 5000, size=300)[shops],
            "src": rng.integers(10**6, 10**7, size=400)[rng.integers(400, size=ROW_COUNT)],
            "wait": rng.exponential(80, size=ROW_COUNT).astype(int),
            "dose": 25 * rng.integers(200, size=ROW_COUNT),
            "level": rng.normal(size=ROW_COUNT).round(2),
            "channel": rng.choice(["web", "app", "phone"], size=ROW_COUNT),
            "label": (rng.random(ROW_COUNT) < 0.1).astype(int),
        },
    )
    entities = find_repeating_entities(table, schema)
    assert [entity.name for entity in entities] == ["shop_id", "customer", "src", "town"]
    assert (entities[0].distinct_count, entities[0].row_count) == (300, ROW_COUNT)
    assert (entities[-1].is_id, entities[-1].determined_by) == (False, "shop_id")
    remaining = find_repeating_entities(table, schema, exclude=["customer"])
    assert "customer" not in [entity.name for entity in remaining]


def test_join_key_need_not_repeat(tmp_path):
    ids = np.arange(100)
    own_columns = {"customer_id": ids, "amount": ids % 37, "label": (ids % 9 == 0).astype(int)}
    table, schema = read_columns(tmp_path / "customers.csv", own_columns)
    related_columns = {"customer_id": [f"{code:05}" for code in ids], "amount": ids}
    related, _ = read_columns(tmp_path / "purchases.csv", related_columns)
    assert find_repeating_entities(table, schema) == []
    assert find_join_keys(table, schema, related) == ["customer_id"]
