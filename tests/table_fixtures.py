"""Fixtures that write and read small tables, and infer their schemas."""

import logging
from contextlib import contextmanager

import pytest

from rarefit.data.schema.inference import infer_schema
from rarefit.data.schema.options import ColumnOptions
from rarefit.io import layout, reader
from rarefit.io.options import ReadOptions


@pytest.fixture(scope="session")
def write_file(tmp_path_factory):
    """Write text or bytes to a temporary file and return its path. Each call overwrites it."""
    path = tmp_path_factory.mktemp("tables") / "data.csv"

    def write_content(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write_content


@pytest.fixture(scope="session")
def read_content(write_file):
    """Read text or bytes as a Table. Keywords are passed to ReadOptions."""
    return lambda content, **options: reader.read_table(write_file(content), ReadOptions(**options))


@pytest.fixture(scope="session")
def get_rows():
    """Return the cells of a Table as a list of rows."""
    return lambda table: [table.get_row(index) for index in range(len(table))]


@pytest.fixture(scope="session")
def infer_from_columns(read_content):
    """Return the Table and Schema of a dict of columns, adding a "class" column if it has none.

    `reading` is a dict of ReadOptions. Other keywords are passed to ColumnOptions.
    """

    def read_and_infer_schema(columns, delimiter=",", reading=None, **options):
        row_count = len(next(iter(columns.values())))
        default_labels = (["no", "no", "yes"] * row_count)[:row_count]
        columns = columns | {"class": columns.get("class", default_labels)}
        rows = [columns, *zip(*columns.values(), strict=True)]
        text = "".join(delimiter.join(map(str, row)) + "\n" for row in rows)
        table = read_content(text, **(reading or {}))
        return table, infer_schema(table, ColumnOptions(**options))

    return read_and_infer_schema


@pytest.fixture(scope="session")
def set_block_size():
    """Return a context in which files are read `size` bytes at a time (`first` on the first)."""

    @contextmanager
    def patch_block_size(size, first=None):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(reader, "_FIRST_READ_BYTES", first or size)
            patch.setattr(layout, "compute_block_size", lambda column_count: size)
            yield

    return patch_block_size


@pytest.fixture
def info_log(caplog):
    """`caplog`, capturing rarefit's messages from level INFO."""
    caplog.set_level(logging.INFO, "rarefit")
    return caplog
