"""Repeating ids of things are learned from as codes; those of people and of records are not."""

import numpy as np
import pandas as pd
import pytest

from rarefit.data.schema.inference import infer_schema
from rarefit.data.schema.options import ColumnOptions
from rarefit.io.frames.conversion import frame_to_table
from rarefit.training.privacy import hash_personal_categories

ROW_COUNT = 1200
RNG = np.random.default_rng(0)
SPARSE_IDS = RNG.choice(RNG.choice(90_000, 1500, replace=False), ROW_COUNT)  # 31% are repeats
LABELS = (RNG.random(ROW_COUNT) < 0.15).astype(int)


def infer_test_schema(columns, labels=LABELS, **options):
    frame = pd.DataFrame({"amount": np.arange(ROW_COUNT) % 97 / 4, **columns, "class": labels})
    return infer_schema(frame_to_table(frame), ColumnOptions(**options), quiet=True)


@pytest.mark.parametrize("ids", [SPARSE_IDS, [f"K{number}" for number in SPARSE_IDS]])
def test_ids_of_things_are_codes(ids):
    names = "merchant_id", "device_id", "ProductID", "user_id", "merchant_order_id"
    schema = infer_test_schema({name: np.roll(ids, shift) for shift, name in enumerate(names)})
    assert schema.feature_names == ("amount", *names[:3])
    assert set(schema.cardinalities[1:]) == {len(set(ids))}
    assert schema.passthrough_names == names
    merchant, device = hash_personal_categories(schema).features[1:3]
    assert str(ids[0]) in merchant.categories and str(ids[0]) not in device.categories


def test_id_stays_an_id():
    assert infer_test_schema({"machine_id": SPARSE_IDS}).id_names == (
        "machine_id",
    )  # has entity effects
    assert infer_test_schema({"merchant_id": RNG.permutation(ROW_COUNT)}).id_names == (
        "merchant_id",
    )
    assert infer_test_schema({"merchant_id": SPARSE_IDS}, ids=("merchant_id",)).id_names == (
        "merchant_id",
    )


def test_id_that_determines_the_label_is_not_learned_from():
    labels = (SPARSE_IDS % 7 == 0).astype(int)
    assert infer_test_schema({"merchant_id": SPARSE_IDS}, labels).id_names == ("merchant_id",)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("agent", SPARSE_IDS % 200 + 1, "categorical"),
        ("store_nbr", SPARSE_IDS % 54 + 1, "categorical"),
        ("card_bin", SPARSE_IDS % 12 * 7919 + 400_000, "categorical"),
        ("BYRNO", (SPARSE_IDS % 25 + 9) ** 3 * 2 + SPARSE_IDS % 25 // 9 + 9000, "categorical"),
        ("payer_code", [chr(65 + number % 23) * 2 for number in SPARSE_IDS], "categorical"),
        ("store", RNG.geometric(0.5, ROW_COUNT) - 1, "numeric"),  # a count
        ("num_store", SPARSE_IDS % 54 + 1, "numeric"),
    ],
)
def test_numbered_things_are_categorical(name, values, kind):
    field = infer_test_schema({name: values}).columns[1]
    assert (field.kind, field.role) == (kind, "feature")
