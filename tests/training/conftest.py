import pytest

from rarefit.data.schema.options import ColumnOptions
from rarefit.training.loading import load_labeled_table
from rarefit.training.preparation import prepare_training_set


@pytest.fixture
def prepare_frame(write_file):
    """Write a data frame as CSV and return its TrainingSet. Keywords are ColumnOptions."""

    def load_and_prepare(frame, target="label", **options):
        columns = ColumnOptions(target=target, **options)
        labeled = load_labeled_table(write_file(frame.to_csv(index=False)), columns=columns)
        return prepare_training_set(labeled, columns)

    return load_and_prepare
