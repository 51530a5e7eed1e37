"""Randomized tests that every input row is read, unless an error is raised."""

import csv
import io
import random

import pandas as pd
import pytest
from synthetic_orders import FORMATS, save_frame

from rarefit.cli.main import run_command
from rarefit.errors import DataError

pytestmark = pytest.mark.slow

SEEDS = range(300)
NAMES = ["client", "amount", "remark", "key", "class"]
ORDINARY_CELLS = ["Acme", "Bolt", "Cray", "Dunn", ""]
FOOTER_LIKE_CELLS = [
    "Total",
    "Sum",
    "Average",
    "# 1",
    "client",
    "Source: CRM",
    "(12 rows)",
    "---",
    "*",
]
CELLS_WITH_QUOTES = ['"', '"open', 'shut"', '5" disk', '"both"', '"a" b', '""', "'", "it's"]
CELLS_WITH_DELIMITERS = ["a,b", "a;b", "a\tb", "a|b", "two\nlines", "ends\r\n"]


def generate_rows(rng, special_cells):
    """Generate rows with sequential keys, and `special_cells` at a random rate."""
    rate = rng.choice([0.03, 0.1, 0.5])

    def draw_cell():
        return rng.choice(special_cells if rng.random() < rate else ORDINARY_CELLS)

    return [
        [
            draw_cell(),
            str(rng.randint(1, 99)),
            draw_cell(),
            f"k{index}",
            rng.choice(["no", "no", "yes"]),
        ]
        for index in range(rng.choice([4, 12, 40, 250]))
    ]


def format_random_csv(rng, rows, quoted):
    """Format `rows` in a random dialect and column order, sometimes with a side note."""
    order = rng.sample(range(len(NAMES)), len(NAMES))
    lines = [[line[index] for index in order] for line in [NAMES, *rows]]
    if rng.random() < 0.3:
        side_note_index, is_padded = rng.randrange(1, len(lines)), rng.random() < 0.5
        for index, line in enumerate(lines):
            line += ["", "check this one"] if index == side_note_index else ["", ""] * is_padded
    delimiter, line_end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n"])
    if not quoted:
        return "".join(delimiter.join(line) + line_end for line in lines)
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=delimiter, lineterminator=line_end, quoting=quoting).writerows(lines)
    return text.getvalue()


def get_keys(table):
    return table.get_cells(table.names.index("key")).to_pylist()


def test_correctly_quoted_file_keeps_every_row(read_content, set_block_size):
    for seed in SEEDS:
        rng = random.Random(seed)
        rows = generate_rows(rng, FOOTER_LIKE_CELLS + CELLS_WITH_QUOTES + CELLS_WITH_DELIMITERS)
        with set_block_size(rng.choice([500, 1 << 20])):
            table = read_content(format_random_csv(rng, rows, quoted=True))
        assert get_keys(table) == [row[3] for row in rows], seed


def test_literal_quotes_keep_every_row_or_raise_with_working_hint(read_content, set_block_size):
    error_count = 0
    for seed in SEEDS:
        rng = random.Random(seed)
        rows = generate_rows(rng, FOOTER_LIKE_CELLS + CELLS_WITH_QUOTES * 2)
        text = format_random_csv(rng, rows, quoted=False)
        with set_block_size(rng.choice([500, 1 << 20])):
            try:
                table = read_content(text)
            except DataError as error:
                assert '--quote "none"' in error.hint, seed
                table, error_count = read_content(text, quote="none"), error_count + 1
        assert len(table) == len(rows), seed
    assert 0 < error_count < len(SEEDS) * 0.75


def test_multiline_text_with_table_width_is_one_value(read_content, info_log):
    table = read_content('age,review,class\n30,fine,no\n41,"At 5\'1"", it fits\nbut, alas",yes\n')
    assert (len(table), info_log.text) == (2, "")


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("counts"), random.Random(0)
    rows = [row for _ in range(5) for row in generate_rows(rng, ORDINARY_CELLS)]
    train_path = save_frame(pd.DataFrame(rows, columns=NAMES), directory / "train.csv")
    arguments = ["train", train_path, "-m", "cart", "--id", "key", "-o", directory / "model", "-q"]
    assert run_command(list(map(str, arguments))) == 0
    return directory / "model"


@pytest.mark.parametrize("file_format", FORMATS)
def test_predict_writes_one_row_per_input_row(cli, model_path, tmp_path, file_format):
    for seed in SEEDS[: 60 if file_format == "csv" else 12]:
        rng = random.Random(seed)
        rows = generate_rows(rng, FOOTER_LIKE_CELLS + CELLS_WITH_QUOTES + CELLS_WITH_DELIMITERS)
        # A sheet ends with its last non-empty row.
        for index in rng.sample(range(len(rows) - (file_format == "xlsx")), 2):
            rows[index] = [""] * len(NAMES)
        if rng.random() < 0.5:
            rows.append([rng.choice(FOOTER_LIKE_CELLS), "9999", "", "", ""])
        path = tmp_path / f"new.{file_format}"
        if file_format == "csv":
            path.write_bytes(format_random_csv(rng, rows, quoted=True).encode())
        else:
            save_frame(pd.DataFrame(rows, columns=NAMES), path)
        result = cli("predict", model_path, path)
        assert result.status == 0, (seed, result.err)
        output_keys = [row["key"] for row in csv.DictReader(io.StringIO(result.out))]
        assert output_keys == [row[3] for row in rows], seed
