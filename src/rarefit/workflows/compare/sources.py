"""Resolve files, directories and suites to tables. A suite is a CSV list of files and options."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rarefit.data.schema.options import ColumnOptions
from rarefit.errors import DataError, suggest_name
from rarefit.io.formats import EXTENSIONS
from rarefit.io.options import ReadOptions
from rarefit.io.reader import read_table
from rarefit.io.source_files import is_parquet_dataset

logger = logging.getLogger(__name__)

_SUITE_FILE_NAME = "suite.csv"
_TABLE_EXTENSIONS = (*EXTENSIONS, ".tsv", ".dat", ".data")
# Suite columns that replace a field of ColumnOptions, and those that extend one.
_SCALAR_OPTIONS = ("target", "positive", "group", "time", "label_delay", "related_time")
_LIST_OPTIONS = {
    "ignore": "ignore",
    "id": "ids",
    "categorical": "categorical",
    "entity": "entities",
    "related": "related",
}
_SUITE_COLUMNS = ("file", "name", *_SCALAR_OPTIONS, *_LIST_OPTIONS)


@dataclass(frozen=True)
class TableSource:
    name: str
    path: str
    columns: ColumnOptions
    suite_path: str | None = None


def resolve_sources(
    paths: Sequence[str], suite_paths: Sequence[str], column_options: ColumnOptions
) -> list[TableSource]:
    """Return each table once, with a unique name.

    A directory stands for the tables in its suite.csv or, without one, for all its table files.
    A Parquet dataset is one table.
    """
    sources: list[TableSource] = []
    for path in paths:
        if path == "-" or not os.path.isdir(path) or is_parquet_dataset(path):
            name = "stdin" if path == "-" else Path(path).name
            sources.append(TableSource(name, path, column_options))
        elif (directory_suite := Path(path, _SUITE_FILE_NAME)).is_file():
            logger.info("Using the tables listed in %s.", directory_suite)
            sources += _read_suite(str(directory_suite), column_options)
        else:
            files = _list_table_files(path)
            sources += [TableSource(file.name, str(file), column_options) for file in files]
    for suite_path in suite_paths:
        sources += _read_suite(suite_path, column_options)
    # A repeated table would count twice in the significance tests across tables.
    unique_sources: dict[tuple[str, ColumnOptions], TableSource] = {}
    for source in sources:
        unique_sources.setdefault((os.path.realpath(source.path), source.columns), source)
    return _disambiguate_names(list(unique_sources.values()))


def _list_table_files(directory: str) -> list[Path]:
    files = [
        file
        for file in sorted(Path(directory).iterdir())
        if file.name.lower().removesuffix(".gz").endswith(_TABLE_EXTENSIONS)
        and not file.name.startswith((".", "~"))
        and file.is_file()
    ]
    if not files:
        raise DataError(
            f"{directory} has no tables.", f"Their names end in {', '.join(_TABLE_EXTENSIONS)}."
        )
    return files


def _read_suite(suite_path: str, column_options: ColumnOptions) -> list[TableSource]:
    """Return a suite's tables. Its cells override scalar `column_options` and extend the lists."""
    table = read_table(suite_path, ReadOptions(header=True))
    names = [name.strip().lower() for name in table.names]
    hint = f"A suite has a column named file, and any of {', '.join(_SUITE_COLUMNS[1:])}."
    for name in names:
        if name not in _SUITE_COLUMNS:
            suggestion = suggest_name(name, _SUITE_COLUMNS)
            raise DataError(f'{suite_path} has the unknown column "{name}".{suggestion}', hint)
    if "file" not in names or not len(table):
        raise DataError(f"{suite_path} lists no files.", hint)
    sources = []
    for row in range(len(table)):
        cells = dict(zip(names, map(str.strip, table.get_row(row)), strict=True))
        path = Path(suite_path).parent / cells["file"]
        if not (path.is_file() or is_parquet_dataset(path)):
            raise DataError(f'{table.describe_row(row)}: there is no file "{path}".')
        overrides: dict[str, Any] = {key: cells[key] for key in _SCALAR_OPTIONS if cells.get(key)}
        for key, field_name in _LIST_OPTIONS.items():
            if cells.get(key):
                values = [value.strip() for value in cells[key].split(";")]
                if key == "related":
                    values = [str(Path(suite_path).parent / value) for value in values]
                overrides[field_name] = (*getattr(column_options, field_name), *values)
        options = replace(column_options, **overrides)
        sources.append(TableSource(cells.get("name") or path.name, str(path), options, suite_path))
    return sources


def _disambiguate_names(sources: list[TableSource]) -> list[TableSource]:
    """Replace a repeated name by its path or, if the path is repeated too, append a number."""
    name_counts = Counter(source.name for source in sources)
    path_counts = Counter(source.path for source in sources)
    renamed_sources = []
    for number, source in enumerate(sources, start=1):
        name = source.name
        if name_counts[name] > 1:
            name = source.path if path_counts[source.path] == 1 else f"{name} ({number})"
        renamed_sources.append(replace(source, name=name))
    return renamed_sources
