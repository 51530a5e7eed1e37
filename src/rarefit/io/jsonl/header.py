"""Detection of JSON Lines, and of the keys that become its columns."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from rarefit.data.parsers.text import normalize_text
from rarefit.data.schema.schema import Schema
from rarefit.data.table.dialect import validate_names
from rarefit.errors import DataError
from rarefit.io import layout
from rarefit.io.column_selection import get_name_key
from rarefit.io.jsonl.reader import (
    JsonLayout,
    JsonObject,
    iter_objects,
    parse_with_arrow,
    split_nonempty_lines,
)
from rarefit.io.options import ReadOptions
from rarefit.io.read_request import ReadRequest
from rarefit.io.source import TextStream, count_lines
from rarefit.messages import format_list, quote_value

logger = logging.getLogger(__name__)

# The start of an object with a key, after any empty objects, comments or code fences. JSON Lines
# has no comments, but such a file is not CSV either, and gets a better error as JSON.
_OBJECT_START = re.compile(
    rb'(?:\s*(?:\{\s*\}|(?:#|//|```)[^\r\n]*))*+\s*\{\s*"(?:[^"\\\r\n]|\\.)*+"\s*:'
)
_HEAD_BYTES = 4 << 20  # parsed in Python, to get the order of the keys
_MIN_BULK_BYTES = 128 << 10  # that a pipe has delivered before the first row is scored
_ABSENT_KEYS_WARNING = "%s: the first lines lack %s. An absent key is a missing value."
_LATE_KEY_WARNING = (
    "%s: the key %s is not in the first lines, so scoring waits for the end of the input. To "
    "stream it, put the key in the first line, if only as null."
)


def sniff_json_lines(data: bytes, is_final: bool, options: ReadOptions) -> bool:
    """Return whether the first line after `options.skip_rows` starts a JSON object."""
    start = layout.skip_lines(data, options.skip_rows or 0)
    return start is not None and _OBJECT_START.match(data, start) is not None


def detect_json_layout(
    data: bytes, stream: TextStream, request: ReadRequest
) -> tuple[JsonLayout, int] | None:
    """Return the layout and the offset of the first row, or None if more `data` is needed.

    The whole input is scanned for keys, except a pipe that is read for `request.schema`. That is
    streamed, with the keys of its first lines and `request.expected_keys`.
    """
    source, is_final, schema = stream.name, stream.is_exhausted, request.schema
    start = layout.skip_lines(data, request.options.skip_rows or 0)
    assert start is not None  # the sniffer matched
    last_head_line = layout.LINE.search(data, start + _HEAD_BYTES)
    is_streamed = schema is not None and stream.is_pipe and (request.by_line or not is_final)
    if not (last_head_line or is_final or is_streamed):
        return None
    is_streamed |= request.by_line and last_head_line is not None
    if last_head_line:
        end = last_head_line.end()
    else:
        end = len(data) if is_final else layout.find_last_line_end(data, "\n")
    head = data[start:end].decode(errors="replace").encode() if request.by_line else data[start:end]
    origin = split_nonempty_lines(head, 1 + count_lines(data[:start]), source)
    head_objects = list(iter_objects(origin, source, request.rejects_invalid_rows))
    keys = _collect_keys(head_objects)
    if schema and is_streamed and (absent_features := _find_absent_features(schema, keys)):
        # A pipe that delivers in bulk is checked like a file, in which a feature must occur.
        is_bulk = len(data) >= _MIN_BULK_BYTES and stream.is_ready()
        if request.by_line or (request.expected_keys and len(origin.lines) and not is_bulk):
            logger.warning(_ABSENT_KEYS_WARNING, source, format_list(absent_features))
        elif not last_head_line:
            return None
        else:
            is_streamed = False
            logger.warning(_LATE_KEY_WARNING, source, quote_value(absent_features[0]))
    if is_streamed:
        keys = _add_expected_keys(keys, request.expected_keys)
    elif not request.by_line:
        chunks = chain([data[end:]], stream.peek_remainder(layout.BLOCK_BYTES))
        later_objects = _scan_new_keys(chunks, 1 + count_lines(data[:end]), source, head_objects)
        keys = _collect_keys(chain(head_objects, later_objects))
    if not keys:
        raise DataError(f"{source} has no columns: its objects are empty.")
    names = validate_names(list(map(normalize_text, keys)), source, "Rename one of them.")
    first_line = layout.LINE.match(data, start)
    dialect = replace(request.dialect, line_end=first_line[2].decode() if first_line else "\n")
    required_names: tuple[str, ...] = ()
    if schema and not request.by_line:
        required_names = (*schema.passthrough_names, *(field.name for field in schema.text_fields))
    scalar_keys = list_scalar_keys(schema) if schema and request.rejects_invalid_rows else ()
    return JsonLayout(source, names, dialect, tuple(keys), required_names, scalar_keys), start


def _find_absent_features(schema: Schema, keys: Sequence[str]) -> list[str]:
    name_keys = set(map(get_name_key, keys))
    names = (field.name for field in schema.required_features)
    return [name for name in names if get_name_key(name) not in name_keys]


def _add_expected_keys(keys: Sequence[str], expected_keys: Sequence[str]) -> list[str]:
    """Append each of `expected_keys` that `keys` lacks, and keep one spelling of every key."""
    spellings: dict[str, list[str]] = {}
    for key in keys:
        spellings.setdefault(get_name_key(key), [key])
    expected_spellings: dict[str, list[str]] = {}
    for key in dict.fromkeys(expected_keys):
        expected_spellings.setdefault(get_name_key(key), []).append(key)
    for name_key, group in expected_spellings.items():
        if name_key not in spellings or len(group) > 1:  # a model may have both "a" and "A"
            spellings[name_key] = group
    return list(chain.from_iterable(spellings.values())) if expected_keys else list(keys)


def list_scalar_keys(schema: Schema) -> tuple[str, ...]:
    """Return the features that were never a list or an object in training."""
    parent_keys = {field.name.partition(".")[0] for field in schema.columns if "." in field.name}
    return tuple(
        field.name
        for field in schema.required_features
        if field.kind != "text"
        and field.name not in parent_keys
        and not any(category.startswith("[") for category in field.categories)
    )


def _scan_new_keys(
    chunks: Iterator[bytes], first_line: int, source: str, head_objects: list[JsonObject]
) -> Iterator[JsonObject]:
    """Yield the objects of each chunk that may have a new key, or a key's first non-null value.

    Malformed lines are skipped here and reported when the rows are parsed.
    """
    seen_keys: set[tuple[str, bool]] = set()  # a key, and whether it has a non-null value
    pending, objects = b"", head_objects
    for chunk in chain(chunks, [None]):
        seen_keys.update((key, value is not None) for row in objects for key, value in row.items())
        seen_keys.update([(key, False) for key, _ in seen_keys])
        pending += chunk or b""
        data = layout.split_complete_lines(pending, first_line, chunk is None, source, "\n")
        origin = split_nonempty_lines(data, first_line, source)
        pending, first_line, objects = pending[len(data) :], first_line + count_lines(data), []
        if not len(origin.lines):
            continue
        arrays = parse_with_arrow(data, origin)
        keys = {(key, array.null_count < len(array)) for key, array in (arrays or {}).items()}
        if arrays is None or not keys <= seen_keys:
            objects = list(iter_objects(origin, source, skip_invalid=True))
            yield from objects


def _collect_keys(objects: Iterable[JsonObject]) -> list[str]:
    """Return every key. A new key goes before the known key that follows it in its object."""
    keys: list[str] = []
    seen_keys: set[str] = set()
    non_null_keys: set[str] = set()
    for row in objects:
        if not row.keys() <= non_null_keys:
            non_null_keys.update(key for key, value in row.items() if value is not None)
        if row.keys() <= seen_keys:
            continue
        new_keys: list[str] = []
        for key in row:
            if key not in seen_keys:
                new_keys.append(key)
            elif new_keys:
                index = keys.index(key)
                keys[index:index], new_keys = new_keys, []
        keys += new_keys
        seen_keys.update(row)
    # A nested object that is sometimes null does not get a column for its own key.
    parent_keys = {key[: dot.start()] for key in keys for dot in re.finditer(r"\.", key)}
    return [key for key in keys if key in non_null_keys or key not in parent_keys]
