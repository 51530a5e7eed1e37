"""The model file: a pickle that joblib can load, and that rarefit reads without unpickling.

The pickle is a single call of `restore` on a byte string, the payload. That holds a magic number,
the format version, a SHA-256 checksum and the serialized model.
"""

import hashlib
import pickle
import pickletools
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pkgutil import resolve_name
from typing import Any, cast

from rarefit.data.schema.schema import Schema
from rarefit.errors import BundleError
from rarefit.models.persistence.migrations import FORMAT_VERSION, migrate_manifest
from rarefit.models.persistence.serialization import (
    deserialize_object,
    parse_manifest,
    serialize_model,
)
from rarefit.runtime.files import StrPath, open_atomic

# Every model file names this function, so every release must keep it importable under this name.
_RESTORE_MODULE, _RESTORE_FUNCTION = "rarefit.models.bundle", "restore"
_MAGIC = b"rarefit\0"
_HEADER = struct.Struct("<8sI32s")  # magic number, format version, checksum
# The only pickle opcodes allowed: they call one named function on one byte string.
_EXPECTED_OPCODES = [
    "SHORT_BINUNICODE",
    "SHORT_BINUNICODE",
    "STACK_GLOBAL",
    "BYTES",  # any of the BINBYTES variants
    "TUPLE1",
    "REDUCE",
    "STOP",
]
_IGNORED_OPCODES = {"PROTO", "FRAME", "MEMOIZE"}
_PICKLE_PREFIXES = pickle.PROTO + b"\4", pickle.PROTO + b"\5"
_PEEK_BYTES = 64
# By magic number, the readers for the compression of a .gz name or of `joblib.dump`.
_DECOMPRESSORS = {
    rb"\x1f\x8b": "gzip:open",
    rb"x[\x01\x5e\x9c\xda]": "joblib.compressor:BinaryZlibFile",
    rb"BZh[1-9]": "bz2:open",
    rb"\xfd7zXZ|\x5d\0": "lzma:open",
}


def save_bundle(model: object, path: StrPath) -> None:
    """Write what `pickle.dump` would, but without a second copy of the model in memory."""
    chunks = _build_payload_chunks(model)
    prefix = pickle.PROTO + b"\4"
    for name in _RESTORE_MODULE, _RESTORE_FUNCTION:
        prefix += pickle.SHORT_BINUNICODE + bytes([len(name)]) + name.encode()
    prefix += pickle.STACK_GLOBAL + pickle.BINBYTES8 + sum(map(len, chunks)).to_bytes(8, "little")
    with open_atomic(path) as stream:
        for chunk in prefix, *chunks, pickle.TUPLE1 + pickle.REDUCE + pickle.STOP:
            stream.write(chunk)


def read_bundle(path: StrPath, on_schema: Callable[[Schema], None] | None = None) -> Any:
    """Return the validated `Model` in `path`, or raise BundleError.

    `on_schema` receives its `Schema` first, before validation and the import of any predictor.
    """
    try:
        with open(path, "rb") as stream:
            payload = _extract_payload(_decompress_stream(stream), str(path))
    except BundleError, MemoryError:
        raise
    except Exception as error:  # each decompressor has its own exception types
        if reason := getattr(error, "strerror", None):
            raise BundleError(f"cannot read the model {path}: {reason}.") from error
        raise BundleError(f"{path} is damaged: it cannot be decompressed.") from error
    return restore(payload, str(path), on_schema)


def is_pickle(path: StrPath) -> bool:
    """Return whether the file starts like a model file, which may be compressed."""
    with suppress(Exception), open(path, "rb") as stream:
        return _decompress_stream(stream).read(2) in _PICKLE_PREFIXES
    return False


def build_payload(model: object) -> bytes:
    """Return the argument from which `restore` rebuilds `model`."""
    return b"".join(_build_payload_chunks(model))


def restore(
    payload: bytes, source: str = "this model", on_schema: Callable[[Schema], None] | None = None
) -> Any:
    """Verify, migrate, deserialize and validate `payload`. `source` names it in errors."""
    magic, version, checksum = _HEADER.unpack(payload[: _HEADER.size].ljust(_HEADER.size))
    if magic == _MAGIC and version > FORMAT_VERSION:
        raise BundleError(
            f"{source} was made by a newer rarefit (format {version}; this one reads up to "
            f"{FORMAT_VERSION}), so upgrade rarefit to use it."
        )
    serialized = memoryview(payload)[_HEADER.size :]
    if not version or (magic, checksum) != (_MAGIC, hashlib.sha256(serialized).digest()):
        raise BundleError(f"{source} is damaged: its checksum does not match.")
    with _report_damage(source):
        manifest = migrate_manifest(parse_manifest(serialized), version)
        if manifest.tag != "model":
            raise TypeError(manifest.tag)
        schema = manifest.fields["schema"] = deserialize_object(manifest.fields["schema"])
        if not isinstance(schema, Schema):
            raise TypeError(type(schema))
    if on_schema:
        on_schema(schema)
    with _report_damage(source):
        model = deserialize_object(manifest)
        model.validate()
    return model


@contextmanager
def _report_damage(source: str) -> Iterator[None]:
    try:
        yield
    except BundleError as error:
        raise BundleError(f"{source} is damaged: {error.message.rstrip('.')}.") from error
    except Exception as error:  # the checksum matches, so the file was crafted
        raise BundleError(f"{source} is damaged: its contents are not a model.") from error


def _build_payload_chunks(model: object) -> list[bytes | memoryview]:
    chunks, checksum = serialize_model(model), hashlib.sha256()
    for chunk in chunks:
        checksum.update(chunk)
    return [_HEADER.pack(_MAGIC, FORMAT_VERSION, checksum.digest()), *chunks]


def _decompress_stream(stream: BufferedReader) -> BufferedReader:
    """Wrap `stream` in a decompressor, if it starts with a known magic number."""
    for magic_pattern, reader_name in _DECOMPRESSORS.items():
        if re.match(magic_pattern, stream.peek(8)):
            return BufferedReader(resolve_name(reader_name)(stream))
    return stream


def _extract_payload(stream: BufferedReader, source: str) -> bytes:
    """Return the payload by parsing the pickle's opcodes, without executing them."""
    prefix = stream.peek(_PEEK_BYTES)[:_PEEK_BYTES]
    if not (prefix.startswith(pickle.PROTO) and _RESTORE_MODULE.encode() in prefix):
        raise BundleError(f"{source} is not a rarefit model; `rarefit train` makes one.")
    opcodes, arguments = [], []
    try:
        content = stream if stream.seekable() else stream.read()
        for opcode, argument, _ in pickletools.genops(content):
            if opcode.name not in _IGNORED_OPCODES:
                opcodes.append("BYTES" if "BINBYTES" in opcode.name else opcode.name)
                arguments.append(argument)
    except ValueError, OverflowError, MemoryError:
        raise BundleError(f"{source} is damaged: it is truncated or malformed.") from None
    if opcodes != _EXPECTED_OPCODES or arguments[:2] != [_RESTORE_MODULE, _RESTORE_FUNCTION]:
        raise BundleError(f"{source} is damaged: it holds something other than one rarefit model.")
    return cast(bytes, arguments[opcodes.index("BYTES")])
