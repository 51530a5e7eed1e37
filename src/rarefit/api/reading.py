"""`rarefit.read`: a file in any supported format, as a data frame."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from rarefit.errors import UsageError
from rarefit.io.frames.conversion import table_to_frame
from rarefit.io.options import ReadOptions
from rarefit.io.reader import read_table
from rarefit.io.source_files import Source
from rarefit.models.python_errors import render_options_as_keywords


@render_options_as_keywords({field.name for field in fields(ReadOptions)})
def read(
    path: Source,
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    missing: Iterable[str | float] | str | float = (),
    date_order: str | None = None,
    sheet: str | None = None,
    quote: str | None = None,
    timezone: str | None = None,
) -> Any:
    """Read a file, a directory or a list of them as one table, as the commands do.

    Ids and categories keep their original text.
    """
    tokens = [missing] if isinstance(missing, str | int | float) else missing
    if hasattr(path, "read"):
        raise UsageError("read takes the path of a file, not an open one.")
    options = ReadOptions(
        delimiter=delimiter,
        decimal=decimal,
        encoding=encoding,
        header=header,
        skip_rows=skip_rows,
        missing=tuple(map(str, tokens)),
        date_order=date_order,
        sheet=sheet,
        quote=quote,
        timezone=timezone,
    )
    return table_to_frame(read_table(path, options))
