"""The files of a source, which is one path or several, each a file or a directory.

The command line imports this module, so it must import no numerical library.
"""

import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from urllib.parse import unquote

from rarefit.errors import DataError, UsageError
from rarefit.io.formats import EXTENSIONS, Format, get_extension
from rarefit.messages import format_count
from rarefit.runtime.files import StrPath, get_file_id, get_paths, walk_visible_files

logger = logging.getLogger(__name__)

type Source = StrPath | Sequence[StrPath]  # "-" is standard input

_TABLE_EXTENSIONS = {*EXTENSIONS, ".tsv", ".tab", ".psv", ".txt", ".dat", ""}
_DOCUMENT_NAME = re.compile(r"(readme|licen[cs]e|notice|changelog|makefile)(\.\w+)?", re.IGNORECASE)
_SPARK_PART_PREFIX = "part-"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# These table formats keep deleted and superseded rows in their data files.
_TRANSACTION_LOGS = {"_delta_log": "a Delta Lake", ".hoodie": "a Hudi"}


@dataclass(frozen=True)
class SourceFile:
    path: str
    partition: tuple[tuple[str, str], ...] = ()  # from `name=value` directories; "" is null

    @property
    def name(self) -> str:
        """The name in messages."""
        return "standard input" if self.path == "-" else self.path


def is_single_file(source: Source) -> bool:
    """Return whether `source` is one path that is not a directory."""
    paths = get_paths(source)
    return len(paths) == 1 and not _is_directory(paths[0])


def is_pipe(path: str) -> bool:
    """Return whether `path` can be read only once: standard input, a named pipe or a device."""
    is_rereadable = os.path.isfile(path) or os.path.isdir(path)
    return path == "-" or (os.path.exists(path) and not is_rereadable)


def describe_source(source: Source) -> str:
    """Return the name of `source` in messages, such as `payments` or `a.csv and 2 more`."""
    first, *others = (SourceFile(path).name for path in get_paths(source))
    first = first.rstrip(os.sep) or first
    return f"{first} and {len(others):,} more" if others else first


def is_parquet_dataset(path: StrPath) -> bool:
    """Return whether `path` is a directory of Parquet partitions, or of parts of one table."""
    if not os.path.isdir(path):
        return False
    files = [file for file in _walk_directory(os.fspath(path)) if _is_table_name(file.path)]
    is_job_output = os.path.exists(os.path.join(path, "_SUCCESS"))

    def is_part(file: SourceFile) -> bool:
        is_parquet = EXTENSIONS.get(get_extension(file.path)) == Format.PARQUET
        has_part_name = re.match(r"part[-.]\d", os.path.basename(file.path))
        return is_parquet and bool(is_job_output or file.partition or has_part_name)

    return bool(files) and all(map(is_part, files))


def list_files(source: Source, *, warn: bool = False) -> list[SourceFile]:
    """Return the files of `source`: paths in the given order, directories in natural order.

    With `warn`, log the files in a directory that are skipped because of their extension.
    """
    if not (paths := get_paths(source)):
        raise UsageError("no data was given: the list of paths is empty.")
    files = [file for path in paths for file in _list_path(path, warn)]
    files_by_id: dict[object, SourceFile] = {}
    for file in files:
        file_id = file.path if file.path == "-" else get_file_id(file.path)
        if file_id is None:
            raise DataError(f"no file named {file.path}.")
        if (first := files_by_id.setdefault(file_id, file)) is not file:
            alias = "" if first.path == file.path else f" (also as {first.name})"
            raise UsageError(
                f"{file.name} is in the input twice{alias}.", "Pass each file only once."
            )
    return files


def _list_path(path: str, warn: bool) -> list[SourceFile]:
    if _is_directory(path):
        return _list_directory(path, warn)
    return [SourceFile(path, _parse_partition(path, os.path.dirname(path)))]


def _is_directory(path: str) -> bool:
    return path != "-" and os.path.isdir(path)


def _list_directory(directory: str, warn: bool) -> list[SourceFile]:
    files = _walk_directory(directory)
    _check_no_transaction_log(directory, files)
    table_files = [file for file in files if _is_table_name(file.path)]
    skipped_paths = [
        file.path
        for file in files
        if not _is_table_name(file.path)
        and not _DOCUMENT_NAME.fullmatch(os.path.basename(file.path))
    ]
    if not table_files:
        raise DataError(
            f"{directory} is a directory with no table files.",
            f"To read a file such as {skipped_paths[0]}, pass its path." if skipped_paths else "",
        )
    if skipped_paths and warn:
        logger.warning(
            "Skipped %s without a table's extension (the first: %s).",
            format_count(len(skipped_paths), "file"),
            skipped_paths[0],
        )
    return table_files


def _walk_directory(directory: str) -> list[SourceFile]:
    try:
        paths = walk_visible_files(directory)
    except OSError as error:
        raise DataError(f"cannot read {error.filename}: {error.strerror}.") from None
    return [SourceFile(path, _parse_partition(path, directory)) for path in paths]


def _check_no_transaction_log(directory: str, files: Sequence[SourceFile]) -> None:
    """Raise DataError for a table whose current rows are defined by a log."""
    roots = {
        os.path.join(directory, parent)
        for file in files
        for parent in PurePath(os.path.relpath(file.path, directory)).parents
    }
    table_formats = [
        table_format
        for root in sorted(roots)
        for log_name, table_format in _TRANSACTION_LOGS.items()
        if os.path.isdir(os.path.join(root, log_name))
    ]
    table_formats += ["an Iceberg" for file in files if file.path.endswith(".metadata.json")]
    if table_formats:
        raise DataError(
            f"{directory} holds {table_formats[0]} table, whose files may include deleted rows.",
            "Export its current version as plain Parquet.",
        )


def _is_table_name(path: str) -> bool:
    name = os.path.basename(path)
    if _DOCUMENT_NAME.fullmatch(name):
        return False
    return name.startswith(_SPARK_PART_PREFIX) or get_extension(name) in _TABLE_EXTENSIONS


def _parse_partition(path: str, directory: str) -> tuple[tuple[str, str], ...]:
    """Return the decoded `name=value` components of `path` below `directory`, or that end it."""
    values_by_name, parent_parts = {}, PurePath(directory).parts
    start = len(parent_parts)
    while start and "=" in parent_parts[start - 1]:
        start -= 1
    for component in PurePath(path).parent.parts[start:]:
        name, separator, value = component.partition("=")
        if name and separator:
            values_by_name[unquote(name)] = "" if value == _NULL_PARTITION else unquote(value)
    return tuple(values_by_name.items())
