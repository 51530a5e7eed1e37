"""Serialization of frozen dataclasses as a JSON manifest and raw arrays, with type checking."""

import json
import math
import struct
import zlib
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from rarefit.arrays import Array
from rarefit.models.persistence.tags import get_class, get_tag

_SCALAR_TYPES = (
    np.bool_,
    *(np.int8, np.int16, np.int32, np.int64),
    *(np.uint8, np.uint16, np.uint32, np.uint64),
    *(np.float32, np.float64),
)
_SCALAR_TYPES_BY_HINT: dict[Any, Any] = {
    NDArray[scalar_type]: scalar_type  # type: ignore[valid-type]
    for scalar_type in _SCALAR_TYPES
}
_DTYPES_BY_NAME = {dtype.name: dtype for dtype in map(np.dtype, _SCALAR_TYPES_BY_HINT.values())}
_MANIFEST_LENGTH = struct.Struct("<Q")
_MAX_UNCOMPRESSED_BYTES = 512  # an array this small is never compressed
_get_type_hints = cache(get_type_hints)


@dataclass(frozen=True, eq=False)
class StoredObject:
    """A dataclass instance as it is in a file, before its class is looked up."""

    tag: str
    fields: dict[str, Any]


def serialize_model(model: Any) -> list[bytes | memoryview]:
    """Return the chunks to concatenate: the manifest's length, the manifest, and the arrays.

    Arrays are compressed within an object whose class sets `compress_on_save = True`.
    """
    array_chunks: list[bytes | memoryview] = []
    offset = 0

    def encode_value(value: Any, compress: bool = False) -> Any:
        nonlocal offset
        if isinstance(value, np.ndarray):
            flat = value.astype(value.dtype.newbyteorder("<"), copy=False).ravel()
            entry = {"array": value.dtype.name, "shape": value.shape, "at": offset}
            if compress and value.nbytes > _MAX_UNCOMPRESSED_BYTES:
                array_chunks.append(_compress_array(flat))
                entry["deflated"] = len(array_chunks[-1])
            else:
                array_chunks.append(flat.view(np.uint8).data)
            offset += len(array_chunks[-1])
            return entry
        if is_dataclass(value):
            compress |= getattr(value, "compress_on_save", False)
            entries = {
                field.name: encode_value(getattr(value, field.name), compress)
                for field in fields(value)
            }
            return {"class": get_tag(value), "fields": entries}
        if isinstance(value, dict):
            return {"items": {key: encode_value(item) for key, item in value.items()}}
        if isinstance(value, tuple | list):
            return [encode_value(item, compress) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    manifest = json.dumps(encode_value(model), separators=(",", ":")).encode()
    return [_MANIFEST_LENGTH.pack(len(manifest)), manifest, *array_chunks]


def parse_manifest(serialized: memoryview) -> Any:
    """Invert `serialize_model`, but with a `StoredObject` for each dataclass instance.

    Malformed input raises a built-in exception.
    """
    start = _MANIFEST_LENGTH.size
    end = start + _MANIFEST_LENGTH.unpack_from(serialized)[0]
    return _decode_entry(json.loads(bytes(serialized[start:end])), serialized[end:])


def deserialize_object(value: Any) -> Any:
    """Instantiate each `StoredObject`. Only tagged classes and declared field types are allowed."""
    if isinstance(value, tuple):
        return tuple(map(deserialize_object, value))
    if not isinstance(value, StoredObject):
        return value
    cls = get_class(value.tag)
    arguments = {name: deserialize_object(item) for name, item in value.fields.items()}
    # Every field must be stored: a default in the code may have changed since the file was written.
    for field in fields(cls):
        if not _matches_type(arguments[field.name], _get_type_hints(cls)[field.name]):
            raise TypeError(f"{cls.__name__}.{field.name} has the wrong type")
    return cls(**arguments)


def _decode_entry(entry: Any, array_data: memoryview) -> Any:
    if isinstance(entry, list):
        return tuple(_decode_entry(item, array_data) for item in entry)
    if not isinstance(entry, dict):
        return entry
    if "array" in entry:
        return _decode_array(entry, array_data)
    items = entry["fields" if "class" in entry else "items"]
    values = {name: _decode_entry(item, array_data) for name, item in items.items()}
    return StoredObject(entry["class"], values) if "class" in entry else values


def _decode_array(entry: dict[str, Any], array_data: memoryview) -> Array:
    dtype, shape, offset = _DTYPES_BY_NAME[entry["array"]], entry["shape"], entry["at"]
    size = math.prod(shape)
    if "deflated" in entry:
        compressed = array_data[offset : offset + entry["deflated"]]
        array_data, offset = _decompress_array(compressed, size, dtype.itemsize), 0
    flat = np.frombuffer(array_data, dtype.newbyteorder("<"), size, offset)
    return flat.astype(dtype).reshape(shape)


def _compress_array(flat: Array) -> bytes:
    """Deflate after a byte shuffle (all first bytes, then all second), which compresses better."""
    byte_planes = flat.view(np.uint8).reshape(len(flat), -1).T
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    return compressor.compress(byte_planes.tobytes()) + compressor.flush()


def _decompress_array(compressed: memoryview, size: int, item_bytes: int) -> memoryview:
    shuffled = zlib.decompressobj().decompress(compressed, size * item_bytes + 1)
    byte_planes = np.frombuffer(shuffled, np.uint8).reshape(item_bytes, size)
    return np.stack(list(byte_planes), axis=1).ravel().data


def _matches_type(value: Any, hint: Any) -> bool:
    if hint == Array or hint in _SCALAR_TYPES_BY_HINT:
        if not isinstance(value, np.ndarray):
            return False
        return bool(value.dtype == _SCALAR_TYPES_BY_HINT.get(hint, value.dtype))
    origin, type_arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return any(_matches_type(value, member) for member in type_arguments)
    if origin is tuple:
        if not isinstance(value, tuple):
            return False
        is_variadic = type_arguments[-1] is ...
        hints = type_arguments[:1] * len(value) if is_variadic else type_arguments
        return len(hints) == len(value) and all(map(_matches_type, value, hints, strict=True))
    if origin is dict:
        _, item_hint = type_arguments
        return isinstance(value, dict) and all(_matches_type(v, item_hint) for v in value.values())
    return isinstance(value, (int, float) if hint is float else hint)
