"""The request bodies of MLflow's scoring protocol."""

import csv
import io
import json
import re
from dataclasses import replace
from itertools import chain
from typing import Any

from rarefit.data.schema.schema import Schema
from rarefit.data.table.dialect import Dialect, get_default_name
from rarefit.data.table.table import Table
from rarefit.errors import DataError
from rarefit.io.formats import FORMATS, Format
from rarefit.io.jsonl.reader import flatten_object
from rarefit.io.options import ReadOptions
from rarefit.io.reader import stream_table
from rarefit.io.source import TextStream
from rarefit.messages import format_count, format_list
from rarefit.workflows.serve.rows import SOURCE_NAME, RequestRows

_RECORDS, _SPLIT = "dataframe_records", "dataframe_split"
_INPUT_KEYS = _RECORDS, _SPLIT, "inputs", "instances"
_SPLIT_KEYS = {"columns", "data", "index"}
_FORMAT_HINT = f'Send {{"{_RECORDS}": [{{"column": value, ...}}, ...]}}.'
# Records may omit keys, so a small body could otherwise describe a huge table.
_MAX_RECORD_CELLS = 20_000_000
_DEFAULT_OPTIONS = ReadOptions()
_CSV_DIALECT = Dialect()
# A header and one row whose quoting and delimiter leave the table reader nothing to detect.
_PLAIN_CELL = r"""(?:"[^"\\\x00-\x1f]*"|(?![\s'=#%@{])[^",;|\\\x00-\x1f]*)"""
_PLAIN_LINE = rf"{_PLAIN_CELL}(?:,{_PLAIN_CELL})+"
_PLAIN_CSV = re.compile(rf"({_PLAIN_LINE})\r?\n({_PLAIN_LINE})(?:\r?\n)?")
_DECODER = json.JSONDecoder(object_pairs_hook=flatten_object)


class BodyParser:
    """Parses bodies with the server's `options`. Each method raises DataError for invalid input."""

    def __init__(self, options: ReadOptions) -> None:
        self._options, self._has_default_options = options, options == _DEFAULT_OPTIONS
        self._json_dialect = Dialect(
            format=str(Format.JSONL),
            decimal=options.decimal,
            date_order=options.date_order,
            timezone=options.timezone,
            missing_tokens=options.missing,
            traits=replace(FORMATS[Format.JSONL].traits, is_line_based=False),
        )

    def parse_json(self, body: bytes, charset: str | None) -> RequestRows:
        """Nested objects become columns such as `address.city`, as in JSON Lines."""
        try:
            document = _DECODER.decode(body.decode(charset or "utf-8").removeprefix("\ufeff"))
        except (ValueError, RecursionError) as error:
            raise DataError(f"the body is not valid JSON: {error}.") from None
        if type(document) is not dict:
            raise DataError("the body is not a JSON object.", _FORMAT_HINT)
        if len(document) == 1 and _RECORDS in document:
            return self._convert_records(document[_RECORDS], _RECORDS)
        # The decoder has flattened the outer objects too.
        members: dict[str, dict[str, Any]] = {}
        for path, value in document.items():
            key, _, name = path.partition(".")
            members.setdefault(key, {})[name] = value
        if parameter_names := [name for name in members.get("params", ()) if name]:
            raise DataError(
                f"the model takes no params, but the request has {format_list(parameter_names)}.",
                "Set options when you start the server.",
            )
        keys = [key for key in _INPUT_KEYS if key in members]
        if len(keys) != 1:
            raise DataError(
                f"the body needs exactly one of {format_list(_INPUT_KEYS)}.", _FORMAT_HINT
            )
        return self._convert_member(keys[0], members[keys[0]])

    def parse_csv(self, body: bytes, charset: str | None, schema: Schema) -> Table:
        options = replace(self._options, encoding=charset or self._options.encoding)
        stream = TextStream(SOURCE_NAME, io.BytesIO(body), None, options.encoding)
        return Table.concat(list(stream_table(stream, options, schema, keep_all_rows=True)))

    def parse_plain_csv(self, body: bytes, charset: str | None) -> RequestRows | None:
        """Return the one row of a plain UTF-8 body; otherwise None. Names are not validated."""
        if charset not in (None, "utf-8") or not self._has_default_options:
            return None
        try:
            match = _PLAIN_CSV.fullmatch(body.decode("utf-8-sig"))
        except UnicodeDecodeError:
            return None
        if not match:
            return None
        names, cells = csv.reader(match.groups())
        if len(names) != len(cells):
            return None
        return RequestRows(tuple(names), [cells], _CSV_DIALECT)

    def _convert_member(self, key: str, member: dict[str, Any]) -> RequestRows:
        """Convert the value of `key`: `member[""]` or, if it is an object, `member`."""
        if key == _SPLIT:
            if "data" not in member or not member.keys() <= _SPLIT_KEYS:
                raise DataError(f'{_SPLIT} must be an object with "columns" and "data".')
            return self._convert_arrays(member["data"], member.get("columns"), f"{_SPLIT}.data")
        if key == "inputs" and "" not in member:  # a list for each column
            columns = [value if type(value) is list else [value] for value in member.values()]
            if len(set(map(len, columns))) > 1:
                raise DataError("the columns of inputs differ in length.")
            return RequestRows(tuple(member), list(zip(*columns, strict=True)), self._json_dialect)
        rows = member.get("")
        if key != _RECORDS and type(rows) is list and rows and type(rows[0]) is list:
            return self._convert_arrays(rows, None, key)
        return self._convert_records(rows, key)

    def _convert_records(self, records: Any, key: str) -> RequestRows:
        if type(records) is not list or not all(type(record) is dict for record in records):
            raise DataError(f"{key} must be a list with an object for each row.", _FORMAT_HINT)
        if len(records) == 1:
            return RequestRows(tuple(records[0]), [[*records[0].values()]], self._json_dialect)
        names = tuple(dict.fromkeys(chain.from_iterable(records)))
        if len(names) * len(records) > _MAX_RECORD_CELLS:
            raise DataError(
                f"{key} has {len(records):,} rows and {len(names):,} distinct keys, which exceeds "
                f"{_MAX_RECORD_CELLS:,} cells."
            )
        cells = [[*map(record.get, names)] for record in records]
        return RequestRows(names, cells, self._json_dialect)

    def _convert_arrays(self, rows: Any, columns: Any, key: str) -> RequestRows:
        if type(rows) is not list or not all(type(row) is list for row in rows):
            raise DataError(f"{key} must be a list with a list for each row.")
        if columns is None:
            columns = list(range(len(rows[0]) if rows else 0))
        if type(columns) is not list or not all(type(name) in (str, int) for name in columns):
            raise DataError(f"{_SPLIT}.columns must be a list of names.")
        for row_number, row in enumerate(rows, 1):
            if len(row) != len(columns):
                raise DataError(
                    f"{SOURCE_NAME} row {row_number} has {format_count(len(row), 'value')}; "
                    f"expected {len(columns):,}."
                )
        if columns == list(range(len(columns))):  # pandas' names for unnamed columns
            dialect = replace(self._json_dialect, header=False)
            return RequestRows(tuple(map(get_default_name, columns)), rows, dialect)
        return RequestRows(tuple(map(str, columns)), rows, self._json_dialect)
