"""ARFF output."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefit.arrays import Bools, Floats
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.parsers import arff_syntax
from rarefit.data.parsers.numbers import MISSING_TOKENS
from rarefit.data.schema.schema import Field
from rarefit.data.table import arrow_types
from rarefit.data.table.dialect import Attribute
from rarefit.data.table.table import Table
from rarefit.errors import DataError, OptionRef
from rarefit.io.cell_formatting import format_cells
from rarefit.io.format_conversion import get_output_field, parse_checked_values
from rarefit.io.formats import Format
from rarefit.io.output_columns import OutputColumn, Sink
from rarefit.io.sinks import open_text_sink
from rarefit.io.text_writer import TextWriter
from rarefit.messages import quote_value

_NUMERIC = Attribute("numeric")
_STRING = Attribute("string")
_ATTRIBUTES_START = re.compile(r"(?i)(?<![^\r\n])[ \t]*@attribute")
_ATTRIBUTES_END = re.compile(r"(?i)(?<![^\r\n])[ \t]*@(inputs?|outputs?|data)\b")


class ArffWriter(TextWriter):
    format = Format.ARFF

    @property
    def _converts_keel(self) -> bool:
        """Whether KEEL's syntax is rewritten as standard ARFF: only if ARFF was requested."""
        return self._is_format_requested and self._input_dialect.has_keel_syntax

    def _format_header(self, table: Table) -> str:
        header, line_end = table.dialect.header_text, self._line_end
        extra_lines = [
            format_declaration(name, Attribute("nominal", tuple(values)) if values else _NUMERIC)
            + line_end
            for name, values in self._extra_columns.items()
        ]
        if self._is_verbatim and not self._converts_keel:
            header += "" if header.endswith(("\n", "\r")) else line_end
            match = _ATTRIBUTES_END.search(header)
            offset = match.start() if match else len(header)
            return "".join([header[:offset], *extra_lines, header[offset:]])
        if self._is_same_format:
            attributes = table.dialect.attributes
            match = _ATTRIBUTES_START.search(header)
            preamble = header[: match.start() if match else 0]
        else:
            attributes = tuple(
                _get_field_attribute(get_output_field(table, index, field))
                for index, field in enumerate(self._schema.columns)
            )
            relation = Path(table.source).name.split(".")[0] or "table"
            preamble = f"@relation {arff_syntax.quote_texts([relation])[0]}{line_end}{line_end}"
        lines = [
            format_declaration(table.names[index], attributes[index]) + line_end
            for index in self._column_indices
        ]
        return "".join([preamble, *lines, *extra_lines, f"{line_end}@data{line_end}"])

    def _join_cells(self, columns: Sequence[StringArray]) -> StringArray:
        return _join_quoted_cells(columns)

    def _format_rows(self, columns: Sequence[StringArray], weights: Floats | None) -> StringArray:
        rows = _join_quoted_cells(columns)
        if weights is None:
            return rows
        weighted_rows = arrow_arrays.join_elementwise([rows, ",{", format_cells(weights), "}"])
        return arrow_arrays.select_where(weights != 1, weighted_rows, rows)

    def _find_incompatible_records(self, records: StringArray) -> Bools | None:
        if not self._converts_keel:
            return None
        return arrow_arrays.to_mask(pc.match_substring(records, "<null>"))

    def _convert_column(self, table: Table, index: int, field: Field) -> StringArray:
        """Use decimal points, the declared spelling of each category, and no tokens such as NA."""
        column = table.columns[index]
        if _get_field_attribute(field) is _NUMERIC:
            values = parse_checked_values(table, index, field)
            if field.decimal == "." and column.parse_plain_numbers() is not None:
                cells = pc.ascii_trim_whitespace(column.cells)
                return arrow_arrays.select_where(np.isnan(values), "", cells)
            return format_cells(values)
        distinct = column.get_distinct(keep_nulls=field.role == "target")
        if not field.categories:
            texts = pa.concat_arrays([arrow_arrays.from_strings([""]), distinct.values])
            return arrow_arrays.take_rows(texts, distinct.codes + 1)
        lookup = field.lookup
        codes = [lookup.find(text) for text in distinct.to_list()]
        for text, code in zip(distinct.to_list(), codes, strict=True):
            if code < 0 and text not in MISSING_TOKENS:
                raise DataError(
                    f"{quote_value(text)} in column {quote_value(field.name)} first appears "
                    "after the ARFF header was written.",
                    t"Write CSV instead, with {OptionRef('to')} csv.",
                )
        return format_cells(distinct.map_values(codes, -1), field.categories)


def open_arff_sink(
    stream: IO[bytes], output_columns: Sequence[OutputColumn]
) -> AbstractContextManager[Sink]:
    def format_block(columns: Sequence[StringArray]) -> bytes:
        return arrow_arrays.get_bytes(
            arrow_arrays.join_elementwise([_join_quoted_cells(columns), "\n"])
        )

    declarations = [
        format_declaration(column.name, _get_column_attribute(column)) for column in output_columns
    ]
    header = "\n".join(["@relation rarefit", "", *declarations, "", "@data", ""])
    return open_text_sink(stream, header.encode(), format_block)


def format_declaration(name: str, attribute: Attribute) -> str:
    """Return the `@attribute` line of a column, without a line end."""
    type_text = attribute.kind
    if attribute.kind == "nominal":
        type_text = "{" + ",".join(arff_syntax.quote_texts(list(attribute.values))) + "}"
    elif attribute.kind == "date":
        type_text = f"date {arff_syntax.quote_texts([attribute.pattern])[0]}"
    return f"@attribute {arff_syntax.quote_texts([name])[0]} {type_text}"


def _join_quoted_cells(columns: Sequence[StringArray]) -> StringArray:
    return arrow_arrays.join_elementwise(map(arff_syntax.quote_cells, columns), ",")


def _get_field_attribute(field: Field) -> Attribute:
    """Declare ids and dates as strings: long ids would be rounded, and few readers parse dates."""
    if field.categories:
        return Attribute("nominal", field.categories)
    return _NUMERIC if field.kind == "numeric" and field.role != "id" else _STRING


def _get_column_attribute(column: OutputColumn) -> Attribute:
    if column.values:
        return Attribute("nominal", column.values)
    return _NUMERIC if arrow_types.is_number(column.type) else _STRING
