"""Reading of public data sets, checked against their published shapes and liac-arff."""

import csv
import io

import arff
import numpy as np
import pytest

from rarefit.data.schema.inference import infer_schema
from rarefit.data.schema.options import ColumnOptions
from rarefit.errors import DataError
from rarefit.io.options import ReadOptions
from rarefit.io.reader import read_table
from rarefit.io.text_writer import create_text_writer
from rarefit.training.loading import load_labeled_table

pytestmark = pytest.mark.slow

EXPECTED_IDS = {
    "Telco-Customer-Churn.csv": ("customerID",),
    "UCI_Credit_Card.csv.gz": ("ID",),
    "cs-training.csv.gz": ("column_1",),
    "diabetic_data.csv.gz": ("encounter_id", "patient_nbr"),
    "healthcare-dataset-stroke-data.csv": ("id",),
}
# This copy has 25 messages after the published 5,572, as Python's csv module and pandas count too.
ROW_COUNT_OVERRIDES = {"sms-spam-kaggle.csv": 5597}


def test_row_count_header_and_ids_match_published_tables(shared_data):
    with (shared_data / "sources.csv").open() as file:
        entries = list(csv.DictReader(file))
    assert len(entries) > 80
    for entry in entries:
        path, notes = shared_data / entry["file"], entry["oddities"]
        if "relational" in notes:
            with pytest.raises(DataError, match="relational"):
                read_table(path)
            continue
        encoding = {"Latin-1": "latin-1", "UTF-16 LE": "utf-16"}.get(notes)
        table = read_table(path, ReadOptions(encoding=encoding))
        assert len(table) == ROW_COUNT_OVERRIDES.get(path.name, int(entry["rows"] or len(table))), (
            path
        )
        assert table.dialect.header == ("NO HEADER" not in notes), path
        schema = infer_schema(table, ColumnOptions(), require_target=False)
        assert schema.id_names == EXPECTED_IDS.get(path.name, ()), path


@pytest.mark.parametrize("name", ["colic", "credit-g", "labor", "vote"])
def test_feature_matrix_equals_liac_arff(shared_data, name):
    path = shared_data / "weka" / f"{name}.arff"
    expected = np.array(arff.loads(path.read_text(), encode_nominal=True)["data"], float)
    np.testing.assert_array_equal(load_labeled_table(path).dataset.x.raw, expected[:, :-1])


@pytest.mark.parametrize("name", ["field/Telco-Customer-Churn.csv", "rdpvr/abalone19.dat"])
def test_conversion_to_arff_preserves_dataset(shared_data, write_file, name):
    original, stream = load_labeled_table(shared_data / name), io.BytesIO()
    create_text_writer(stream, original.table, original.schema, "arff").write(original.table)
    assert len(arff.loads(stream.getvalue().decode())["data"]) == len(original.dataset)
    converted = load_labeled_table(write_file(stream.getvalue()))
    np.testing.assert_array_equal(converted.dataset.x.raw, original.dataset.x.raw)
    np.testing.assert_array_equal(converted.dataset.y, original.dataset.y)
