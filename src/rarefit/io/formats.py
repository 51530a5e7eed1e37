"""The registry of file formats, and the choice of an output's format.

To add a format, write one package under `rarefit.io` and declare it in `Format` and `FORMATS`.
The command line imports this module for `--help`, so it must import no numerical library.
"""

import sys
from dataclasses import dataclass
from enum import StrEnum
from pathlib import PurePath
from typing import Any

from rarefit.data.table.format_traits import FormatTraits
from rarefit.errors import OptionRef, UsageError


class Format(StrEnum):
    CSV = "csv"
    ARFF = "arff"
    PARQUET = "parquet"
    XLSX = "xlsx"
    JSONL = "jsonl"


@dataclass(frozen=True)
class LazyCallable:
    """A function or class, named as `module:attribute` under `rarefit.io`, imported when called."""

    path: str

    def __call__(self, *args: Any) -> Any:
        from pkgutil import resolve_name

        return resolve_name(f"rarefit.io.{self.path}")(*args)


@dataclass(frozen=True, kw_only=True)
class FormatSpec:
    """How one format is recognized, read and written.

    Inputs are recognized by content: a binary format by the `magic` pattern of its first bytes,
    and a text format by its `sniffer`. Text that no sniffer accepts is CSV. `extensions` only
    select output formats, and the files of a directory.

    The callables have these signatures:

    - `sniffer(data, is_final, read_options)`: a bool, or None if it needs more data.
    - `reader(binary_file, read_request)` of a binary format: an iterator of `Block`.
    - `reader(data, text_stream, read_request)` of a text format: a `Layout` and the offset of the
      first row, or None if it needs more data.
    - `sink(stream, output_columns)`: a context manager that yields a `Sink`.
    - `text_writer`: the format's subclass of `TextWriter`. Typed formats use `TypedWriter`.
    """

    display_name: str
    extensions: tuple[str, ...]
    traits: FormatTraits
    reader: LazyCallable
    sink: LazyCallable
    text_writer: LazyCallable | None = None
    magic: bytes | None = None
    sniffer: LazyCallable | None = None
    supports_weights: bool = False  # whether a row can have a sample weight
    declares_categories: bool = False  # whether the header lists every category of each column
    has_fixed_types: bool = False  # whether each column has one stored type in every block
    max_rows: int | None = None  # below the header

    @property
    def is_binary(self) -> bool:
        return self.magic is not None


FORMATS: dict[str, FormatSpec] = {
    Format.CSV: FormatSpec(
        display_name="CSV",
        extensions=(".csv",),
        traits=FormatTraits(),
        reader=LazyCallable("csv.header:detect_csv_layout"),
        sink=LazyCallable("csv.writer:open_csv_sink"),
        text_writer=LazyCallable("csv.writer:CsvWriter"),
    ),
    Format.ARFF: FormatSpec(
        display_name="ARFF",
        extensions=(".arff",),
        traits=FormatTraits(
            is_delimited=False, is_free_form=False, has_exact_cells=True, has_target_last=True
        ),
        sniffer=LazyCallable("arff.header:sniff_arff"),
        reader=LazyCallable("arff.header:detect_arff_layout"),
        sink=LazyCallable("arff.writer:open_arff_sink"),
        text_writer=LazyCallable("arff.writer:ArffWriter"),
        supports_weights=True,
        declares_categories=True,
    ),
    Format.PARQUET: FormatSpec(
        display_name="Parquet",
        extensions=(".parquet", ".pq", ".parq"),
        traits=FormatTraits(
            is_delimited=False, is_free_form=False, is_line_based=False, is_typed=True
        ),
        magic=rb"PAR[1E](?:[\x00-\x1f]|\Z)",
        reader=LazyCallable("parquet.reader:read_parquet_blocks"),
        sink=LazyCallable("parquet.writer:open_parquet_sink"),
        has_fixed_types=True,
    ),
    Format.XLSX: FormatSpec(
        display_name="Excel",
        extensions=(".xlsx",),
        traits=FormatTraits(
            is_delimited=False, is_line_based=False, is_typed=True, stores_dates_as_timestamps=True
        ),
        magic=rb"PK\x03\x04",
        reader=LazyCallable("excel.reader:read_sheet_blocks"),
        sink=LazyCallable("excel.writer:open_workbook_sink"),
        max_rows=1_048_575,
    ),
    Format.JSONL: FormatSpec(
        display_name="JSON Lines",
        extensions=(".jsonl", ".ndjson"),
        traits=FormatTraits(
            is_delimited=False, is_free_form=False, is_typed=True, has_naive_unix_times=True
        ),
        sniffer=LazyCallable("jsonl.header:sniff_json_lines"),
        reader=LazyCallable("jsonl.header:detect_json_layout"),
        sink=LazyCallable("jsonl.writer:open_json_sink"),
    ),
}
DEFAULT_FORMAT = Format.CSV
EXTENSIONS = {
    extension: str(name) for name, spec in FORMATS.items() for extension in spec.extensions
}
# Data frames and arrays are not files, so they have traits but no entry in FORMATS.
FRAME_FORMAT = "frame"
FRAME_TRAITS = FormatTraits(
    is_delimited=False,
    is_free_form=False,
    is_line_based=False,
    is_in_memory=True,
    has_naive_unix_times=True,
)
# Extensions that rarefit does not write, keyed by the most similar extension that it does.
_UNSUPPORTED_EXTENSIONS = {
    ".xlsx": "xls xlsm xlsb xlt xltx ods fods numbers",
    ".parquet": "feather arrow arrows ipc orc avro h5 hdf hdf5 nc npy npz pkl pickle joblib",
    ".jsonl": "json xml yaml yml",
    ".csv": "db sqlite sqlite3 duckdb mdb accdb dbf dta sav sas7bdat xpt rds rda rdata mat "
    "htm html pdf doc docx odt zip 7z rar tar tgz bz2 xz zst lz4",
}


def is_typed_format(name: str | None) -> bool:
    """Return whether `name` is a file format that stores cells with types."""
    return name in FORMATS and FORMATS[name].traits.is_typed


def resolve_output_format(path: str | None, requested_format: str | None) -> str | None:
    """Return `requested_format`, else the format of the extension of `path`, else None."""
    extension = get_extension(path)
    name = str(requested_format) if requested_format else EXTENSIONS.get(extension)
    if name is None:
        _check_extension_supported(path, extension)
    elif FORMATS[name].is_binary and _is_terminal(path):
        raise UsageError(
            f"{name} is a binary format, and the output is a terminal.", "Name a file with -o."
        )
    return name


def inherit_output_format(path: str | None, input_format: str) -> str:
    """Return `input_format`, unless a terminal or an extension such as .txt requires CSV."""
    if get_extension(path) or (FORMATS[input_format].is_binary and _is_terminal(path)):
        return DEFAULT_FORMAT.value
    return input_format


def _check_extension_supported(path: str | None, extension: str) -> None:
    for alternative, unsupported in _UNSUPPORTED_EXTENSIONS.items():
        if extension[1:] in unsupported.split():
            raise UsageError(
                f"cannot write {path}: rarefit does not write {extension} files.",
                f"End the name with {alternative}.",
                t"The formats are {', '.join(Format)}; "
                t"{OptionRef('to')} selects one regardless of the name.",
            )


def get_extension(path: str | None) -> str:
    """Return the extension before any .gz, in lowercase."""
    return PurePath((path or "").lower().removesuffix(".gz")).suffix


def _is_terminal(path: str | None) -> bool:
    return path in (None, "-") and sys.stdout.isatty()
