import numpy as np
import pytest

from rarefit.data.schema.options import ColumnOptions
from rarefit.io.reader import stream_table
from rarefit.io.sampling import read_within_budget

ROW_COUNT = 6000
LABELS = ["yes" if index % 20 == 0 else "no" for index in range(ROW_COUNT)]


def build_csv(note_sizes, labels=LABELS):
    """`note_sizes` maps a row index to the bytes of its `note` cell."""
    lines = (
        f"{index * 7 % 101}.5,{'n' * note_sizes.get(index, 1)},{label}\n"
        for index, label in enumerate(labels)
    )
    return "x,note,class\n" + "".join(lines)


@pytest.fixture
def sample_rows(write_file):
    def read_sample(text, memory, **options):
        return read_within_budget(
            stream_table(write_file(text)), ColumnOptions(**options), memory, seed=0
        )

    return read_sample


def count_labels(table):
    return table.columns[2].get_distinct().count_values()


@pytest.mark.parametrize("ignore", [(), ("note",)])
@pytest.mark.parametrize("note_sizes", [{3: 1_000_000}, dict.fromkeys(range(100), 10_000)])
def test_large_first_cells_do_not_cause_sampling(sample_rows, note_sizes, ignore):
    table, sample_info = sample_rows(build_csv(note_sizes), 5_000_000, ignore=ignore)
    assert sample_info is None and len(table) == ROW_COUNT


def test_cell_larger_than_budget_does_not_displace_its_class(sample_rows):
    assert sample_rows(build_csv({20: 3_000_000}), 2_000_000)[1] is None


def test_ignored_column_does_not_cause_sampling(sample_rows):
    text = build_csv({index: 1000 + index % 7 for index in range(ROW_COUNT)})
    table, sample_info = sample_rows(text, 5_000_000, ignore=("note",))
    assert sample_info is None and len(table.columns[1].get_distinct()) == 7
    assert sample_rows(text, 5_000_000)[1] is not None


def test_large_late_cells_are_counted_for_any_block_size(sample_rows, set_block_size):
    text = build_csv(dict.fromkeys(range(3000, ROW_COUNT), 1000))
    table, sample_info = sample_rows(text, 6_000_000)
    assert count_labels(table)["yes"] == 300
    assert 0.8 * 6e6 < 3.5 * sum(column.cells.nbytes for column in table.columns) <= 6e6
    assert 0.45 < np.mean(sample_info.row_indices < 3000) < 0.55
    with set_block_size(100_000):
        np.testing.assert_array_equal(
            sample_rows(text, 6_000_000)[1].row_indices, sample_info.row_indices
        )


def test_unlabeled_rows_do_not_displace_labeled_rows(sample_rows):
    labels = [["yes", "no", "no", *[""] * 7][index % 10] for index in range(ROW_COUNT)]
    table, sample_info = sample_rows(build_csv({}, labels), 450_000, target="class")
    assert sample_info is not None and count_labels(table) == {"yes": 600, "no": 1200}


def test_one_against_rest_keeps_positives_and_samples_rest_uniformly(sample_rows):
    labels = [["fraud", "b", "c", "d", *"aaaaaa"][index % 10] for index in range(ROW_COUNT)]
    counts = count_labels(sample_rows(build_csv({}, labels), 400_000, positive="fraud")[0])
    assert counts["fraud"] == 600 and 4 < counts["a"] / counts["b"] < 8


def test_sampling_is_reported_under_quiet(cli, write_file, tmp_path):
    flags = "-m", "logistic", "--memory", "400KB", "--quiet", "-o", tmp_path / "model"
    result = cli("train", write_file(build_csv({})), *flags)
    assert result.status == 0 and "of 5,700 rows" in result.err and "--memory" in result.err
