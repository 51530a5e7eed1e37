"""Resolving files, directories and suites to the tables of a comparison."""

import pytest

from rarefit.data.schema.options import ColumnOptions
from rarefit.errors import DataError
from rarefit.workflows.compare.sources import resolve_sources


@pytest.fixture
def directory(tmp_path):
    for name in "b.csv", "a.arff.gz", ".hidden.csv", "notes.md":
        (tmp_path / name).touch()
    return tmp_path


def test_directory_tables_are_sorted_and_deduplicated(directory):
    sources = resolve_sources([str(directory), str(directory / "b.csv")], [], ColumnOptions())
    assert [source.name for source in sources] == ["a.arff.gz", "b.csv"]


def test_suite_overrides_scalar_options_and_extends_list_options(directory):
    suite = "file,target,positive,ignore\nb.csv,t,'1',x; y\nb.csv,,,\n"
    (directory / "suite.csv").write_text(suite)
    options = ColumnOptions(target="default", ignore=("z",))
    first, second = resolve_sources([str(directory)], [], options)
    assert first.columns == ColumnOptions("t", "'1'", ignore=("z", "x", "y"))
    assert second.columns == options
    assert (first.name, second.name) == ("b.csv (1)", "b.csv (2)")


def test_files_with_the_same_name_are_named_by_path():
    sources = resolve_sources(["2023/a.csv", "2024/a.csv"], [], ColumnOptions())
    assert [source.name for source in sources] == ["2023/a.csv", "2024/a.csv"]


@pytest.mark.parametrize(
    ("suite", "expected_message"),
    [
        ("file,targt\nb.csv,y\n", 'Did you mean "target"'),
        ("file,target\nb.csv,y\nc.csv,y\n", "line 3: there is no file"),
        ("file,target\n", "lists no files"),
    ],
)
def test_invalid_suite_is_rejected(directory, suite, expected_message):
    (directory / "list.csv").write_text(suite)
    with pytest.raises(DataError, match=expected_message):
        resolve_sources([], [str(directory / "list.csv")], ColumnOptions())
