"""Parsing of JSON Lines: with Arrow if each key has one type in a block, and else in Python."""

import json
import logging
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.parsers.text import TextLookup, strip_separators
from rarefit.data.table import arrow_types
from rarefit.data.table.dialect import Dialect
from rarefit.data.table.table import RowOrigin
from rarefit.errors import DataError, UsageError
from rarefit.io import layout
from rarefit.io.column_selection import get_name_key
from rarefit.io.layout import Block, RecordSpan
from rarefit.io.source import check_utf8, count_lines
from rarefit.io.typed_columns import (
    EXACT_INTEGER_LIMIT,
    TypedColumn,
    build_typed_table,
    convert_array,
    convert_values,
    flatten_arrays,
)
from rarefit.messages import quote_value

logger = logging.getLogger(__name__)

_TYPE_INFERENCE_LINES = 200  # of each block, to find the keys that hold strings
_MAX_LOGGED_KEYS = 10

type JsonObject = dict[str, Any]  # flattened: nested keys are joined, as in `address.city`


@dataclass(frozen=True, eq=False)
class JsonLayout:
    """The `Layout` of JSON Lines. A late key is one that a pipe sends after `keys` is fixed."""

    source: str
    names: tuple[str, ...]
    dialect: Dialect
    keys: tuple[str, ...]  # `names` as in the file, before normalization
    required_names: tuple[str, ...] = ()  # a late key among these is an error
    scalar_keys: tuple[str, ...] = ()  # a list or an object for one of these is an error
    _late_keys: set[str] = field(default_factory=set)  # those already logged

    def get_block_size(self, data: bytes) -> int:
        return layout.compute_block_size(len(self.names))

    def split_block(self, data: bytes, first_line: int, is_final: bool) -> RecordSpan:
        line_end = self.dialect.line_end
        data = layout.split_complete_lines(data, first_line, is_final, self.source, line_end)
        parse = partial(self._parse_block, data, first_line)
        return RecordSpan(len(data), count_lines(data), parse)

    def _parse_block(self, data: bytes, first_line: int) -> Block:
        origin = split_nonempty_lines(data, first_line, self.source)
        columns_by_key = self._convert_with_arrow(data, origin) or self._convert_in_python(origin)
        if self.scalar_keys and (b"[" in data or any("." in key for key in columns_by_key)):
            self._check_scalars(origin, columns_by_key)
        if aliases := self._find_aliases(columns_by_key):
            columns_by_key = self._convert_in_python(origin, aliases)
        for key in sorted(columns_by_key.keys() - self.keys - self._late_keys):
            _, attribute = columns_by_key[key]
            if attribute.arrow_type != pa.null():
                self._report_late_key(key)
        nulls = pa.nulls(len(origin.lines))
        columns = [
            columns_by_key.get(key) or convert_array(nulls, self.dialect.missing_tokens)
            for key in self.keys
        ]
        return Block(
            build_typed_table(self.source, self.names, columns, self.dialect, lambda: origin)
        )

    def _find_aliases(self, block_keys: Collection[str]) -> dict[str, str]:
        """Map each late key that is another spelling of one of `keys` to that one."""
        if not (late_keys := set(block_keys).difference(self.keys)):
            return {}
        keys_by_name_key = {get_name_key(key): key for key in self.keys}
        matches = ((key, keys_by_name_key.get(get_name_key(key))) for key in late_keys)
        return {key: match for key, match in matches if match is not None}

    def _check_scalars(self, origin: RowOrigin, columns_by_key: dict[str, TypedColumn]) -> None:
        """Raise DataError if a line has a list or an object for one of `scalar_keys`."""
        assert origin.records is not None
        parent_keys = {key.partition(".")[0] for key in columns_by_key if "." in key}
        suspect_keys = [
            key
            for key in self.scalar_keys
            if key in parent_keys or (key in columns_by_key and _may_have_list(columns_by_key[key]))
        ]
        if not suspect_keys:
            return
        for line_number, text in zip(origin.lines, origin.records.to_pylist(), strict=True):
            row = json.loads(text)
            for key in suspect_keys:
                if isinstance(value := row.get(key), dict | list):
                    kind = "a list" if isinstance(value, list) else "an object"
                    raise DataError(
                        f"{self.source} line {line_number}: the key {quote_value(key)} has {kind}, "
                        "not a single value."
                    )

    def _report_late_key(self, key: str) -> None:
        message = (
            f"{self.source}: the key {quote_value(key)} first appears after scoring has started"
        )
        hint = "Put it in the first line, if only as null, or pass a file instead of a pipe."
        required = TextLookup([strip_separators(name) for name in self.required_names])
        if required.find(strip_separators(key)) >= 0:
            raise UsageError(f"{message}, and the model uses or copies it.", hint)
        if len(self._late_keys) < _MAX_LOGGED_KEYS:
            self._late_keys.add(key)
            logger.warning("%s. It is not a feature, and is skipped. %s", message, hint)

    def _convert_with_arrow(self, data: bytes, origin: RowOrigin) -> dict[str, TypedColumn] | None:
        """Return None unless each line is one object, and Arrow preserves every value."""
        arrays = parse_with_arrow(data, origin)
        if arrays is None or any(map(_may_be_lossy, arrays.values())):
            return None
        return {
            key: convert_array(array, self.dialect.missing_tokens) for key, array in arrays.items()
        }

    def _convert_in_python(
        self, origin: RowOrigin, aliases: Mapping[str, str] | None = None
    ) -> dict[str, TypedColumn]:
        rows = list(iter_objects(origin, self.source))
        for alias, key in sorted((aliases or {}).items()):
            for row in rows:
                if alias in row:
                    row.setdefault(key, row.pop(alias))
        return {
            key: convert_values([row.get(key) for row in rows], self.dialect.missing_tokens)
            for key in set().union(*rows)
        }


def split_nonempty_lines(data: bytes, first_line: int, source: str) -> RowOrigin:
    """Return the text and number of each line of `data` that is not whitespace."""
    check_utf8(data, source, first_line)
    origin = layout.build_origin(data, first_line)
    is_empty = arrow_arrays.to_mask(pc.ascii_is_space(origin.records))
    return origin.take(~is_empty) if is_empty.any() else origin


def parse_with_arrow(data: bytes, origin: RowOrigin) -> dict[str, Any] | None:
    """Return each key's Arrow array, or None unless each line is one object that Arrow parses."""
    import pyarrow.json as arrow_json

    def read_json(text: bytes, schema: Any = None) -> Any:
        return arrow_json.read_json(
            pa.BufferReader(text),
            arrow_json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            arrow_json.ParseOptions(explicit_schema=schema),
        )

    records: StringArray = origin.records
    if not arrow_arrays.to_mask(pc.ends_with(pc.ascii_rtrim_whitespace(records), "}")).all():
        return None
    try:
        # Declare the strings, or Arrow would convert those that look like timestamps.
        sample = read_json(arrow_arrays.get_bytes(records[:_TYPE_INFERENCE_LINES]))
        table = read_json(data, pa.schema(_declare_string_fields(sample.schema)))
    except pa.ArrowException:
        return None
    if len(table) != len(origin.lines):
        return None
    return dict(flatten_arrays(table.column_names, table.columns))


def iter_objects(
    origin: RowOrigin, source: str, skip_invalid: bool = False
) -> Iterator[JsonObject]:
    """Parse each line in Python. An invalid one raises DataError, unless `skip_invalid`."""
    assert origin.records is not None
    decode = json.JSONDecoder(object_pairs_hook=flatten_object).decode
    for line_number, text in zip(origin.lines.tolist(), origin.records.to_pylist(), strict=True):
        try:
            if not isinstance(row := decode(text), dict):
                raise ValueError("it is not an object")
        except (ValueError, RecursionError) as error:
            if skip_invalid:
                continue
            reason = (
                error.msg.removesuffix(" at") if isinstance(error, json.JSONDecodeError) else error
            )
            raise DataError(
                f"{source} line {line_number}: this is not a row of JSON Lines ({reason}).",
                "Each line must be one whole object, as jq -c writes it.",
                "The file may be truncated.",
            ) from None
        yield row


def flatten_object(pairs: list[tuple[str, Any]]) -> JsonObject:
    """Merge nested objects into their parent. Raise ValueError on a duplicate key."""
    row = dict(pairs)
    if dict in map(type, row.values()):
        flat_pairs: list[tuple[str, Any]] = []
        for key, value in pairs:
            if type(value) is dict:
                flat_pairs += [(f"{key}.{name}", member) for name, member in value.items()]
            else:
                flat_pairs.append((key, value))
        pairs, row = flat_pairs, dict(flat_pairs)
    if len(row) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"it has the key {quote_value(max(row, key=keys.count))} twice")
    return row


def _declare_string_fields(arrow_fields: Any) -> list[Any]:
    """Return the `arrow_fields` that were inferred from JSON strings, with the string type."""
    declared = []
    for arrow_field in arrow_fields:
        if pa.types.is_struct(arrow_field.type):
            struct_type = pa.struct(_declare_string_fields(arrow_field.type))
            declared.append(pa.field(arrow_field.name, struct_type))
        elif arrow_field.type in (pa.string(), pa.timestamp("s")):
            declared.append(pa.field(arrow_field.name, pa.string()))
    return declared


def _may_have_list(typed_column: TypedColumn) -> bool:
    column, attribute = typed_column
    return attribute.arrow_type is None and arrow_arrays.contains_any(column.cells, "[")


def _may_be_lossy(array: Any) -> bool:
    """Return whether Arrow may have changed a timestamp, a list item or a very large integer."""
    if pa.types.is_floating(array.type):
        return bool((np.abs(arrow_types.to_floats(array)) >= EXACT_INTEGER_LIMIT).any())
    return bool(pa.types.is_timestamp(array.type) or pa.types.is_list(array.type))
