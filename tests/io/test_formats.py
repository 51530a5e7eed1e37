"""The contract of every entry in the format registry."""

import io
import subprocess
import sys

import pytest

from rarefit.data.schema.inference import infer_schema
from rarefit.io.cell_formatting import format_cells
from rarefit.io.formats import FORMATS, Format, resolve_output_format
from rarefit.io.output_columns import FLOAT, OutputColumn, build_label_column
from rarefit.io.sinks import open_sink
from rarefit.io.text_writer import create_text_writer

ROWS = [["1.5", "no"], ["2.5", "yes"], ["3.5", "no"]]


def write_with_sink(name):
    output_columns = [OutputColumn("x", FLOAT), build_label_column("class", ["no", "yes"])]
    with open_sink(stream := io.BytesIO(), name, output_columns) as write_block:
        write_block([format_cells(cells) for cells in zip(*ROWS, strict=True)])
    return stream.getvalue()


def test_every_format_name_is_registered():
    assert list(FORMATS) == list(Format)


@pytest.mark.parametrize("name", FORMATS)
def test_sink_output_is_recognized_by_content(read_content, get_rows, name):
    table = read_content(write_with_sink(name))
    assert (table.dialect.format, table.dialect.traits) == (name, FORMATS[name].traits)
    assert (table.names, get_rows(table)) == (("x", "class"), ROWS)


@pytest.mark.parametrize("name", [name for name in FORMATS if not FORMATS[name].traits.is_typed])
@pytest.mark.parametrize("input_format", FORMATS)
def test_text_writer_converts_any_input(read_content, get_rows, input_format, name):
    table, stream = read_content(write_with_sink(input_format)), io.BytesIO()
    create_text_writer(stream, table, infer_schema(table), name).write(table)
    converted = read_content(stream.getvalue())
    assert (converted.dialect.format, get_rows(converted)) == (name, ROWS)


@pytest.mark.parametrize("name", FORMATS)
def test_extension_selects_output_format(name):
    for extension in FORMATS[name].extensions:
        assert resolve_output_format(f"out{extension.upper()}", None) == name


def test_registry_imports_no_numerical_library():
    code = "import sys, rarefit.io.formats; assert not {'numpy', 'pyarrow'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
