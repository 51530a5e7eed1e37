"""Atomic file output that preserves permissions, directory listing and output path checks."""

import errno
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from rarefit.errors import RarefitError, UsageError

StrPath = str | os.PathLike[str]
_POSIX_ACL, _NFS4_ACL = "system.posix_acl_access", "system.nfs4_acl"
# Dot files, Hadoop's markers such as _SUCCESS (but not a partition _name=value), Excel's locks.
_HIDDEN_NAME = re.compile(r"\..*|_[^=]*|~\$.*|.*_\$folder\$", re.DOTALL)


@contextmanager
def open_atomic(path: StrPath | None) -> Iterator[BinaryIO]:
    """Open a binary stream to `path`, or to standard output for None or "-".

    A regular file is replaced only when the block ends without error, and keeps its mode, ACL,
    owner and group. Devices and named pipes are written directly. A .gz path is compressed.
    """
    if path is None or str(path) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    try:
        with (
            _open_replacement(Path(path)) if _is_regular_file(path) else open(path, "ab") as stream
        ):
            if str(path).lower().endswith(".gz"):
                import gzip

                with gzip.GzipFile(
                    "", "wb", compresslevel=6, fileobj=stream, mtime=0
                ) as compressed:
                    yield compressed  # type: ignore[misc]
            else:
                yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RarefitError(f"cannot write {path}: {error.strerror or error}.") from error


def get_paths(paths: StrPath | Sequence[StrPath]) -> tuple[str, ...]:
    """Return one path, or a sequence of them, as a tuple of strings."""
    if isinstance(paths, str | os.PathLike):
        return (os.fspath(paths),)
    return tuple(os.fspath(path) for path in paths)


def walk_visible_files(directory: str, ancestor_ids: tuple[object, ...] = ()) -> list[str]:
    """Return the files below `directory` that are not hidden, with `2.csv` before `10.csv`.

    Symbolic links are followed, except to the directories in `ancestor_ids`.
    """
    if (directory_id := get_file_id(directory)) in ancestor_ids:
        return []
    paths = []
    for name in sorted(os.listdir(directory), key=_get_natural_sort_key):
        if not _HIDDEN_NAME.fullmatch(name):
            path = os.path.join(directory, name)
            is_directory = os.path.isdir(path)
            paths += (
                walk_visible_files(path, (*ancestor_ids, directory_id)) if is_directory else [path]
            )
    return paths


def _get_natural_sort_key(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def check_outputs(
    outputs: Iterable[StrPath | None], inputs: Iterable[StrPath | Sequence[StrPath] | None]
) -> None:
    """Raise an error if an output is unwritable, an input, in an input directory or a duplicate.

    Each of `inputs` is a file, a directory or a sequence of them.
    """
    input_paths = [path for paths in inputs if paths for path in get_paths(paths)]
    directories = [path for path in input_paths if path != "-" and os.path.isdir(path)]
    for directory in directories:
        with suppress(OSError):  # reported when the directory is read
            input_paths += walk_visible_files(directory)
    # File descriptor 0 identifies a file that is redirected to standard input.
    role_by_file = {get_file_id(0 if path == "-" else path): "an input" for path in input_paths}
    for path in outputs:
        if path is None or str(path) == "-":
            continue
        if os.path.isdir(path):
            raise UsageError(f"{path} is a directory.", "Pass the path of a file to write.")
        if not _is_regular_file(path):
            continue
        real_path = os.path.realpath(path)
        file_id = get_file_id(path) or real_path
        if file_id in role_by_file:
            raise UsageError(f"{path} is {role_by_file[file_id]}.", "Write to another file.")
        check_outside_directories(path, directories)
        role_by_file[file_id] = "used for two outputs"
        if not os.access(os.path.dirname(real_path), os.W_OK):
            raise RarefitError(f"cannot write {path}: its directory is missing or read-only.")


def check_outside_directories(output: StrPath, directories: Iterable[str]) -> None:
    """Raise UsageError if `output` would be a visible file in one of the input `directories`."""
    real_path = Path(os.path.realpath(output))
    for directory in directories:
        if real_path.is_relative_to(root := os.path.realpath(directory)) and not any(
            map(_HIDDEN_NAME.fullmatch, real_path.relative_to(root).parts)
        ):
            raise UsageError(
                f"{output} is inside the input directory {directory}.",
                "Write it elsewhere, so that it does not become part of the input.",
            )


def get_file_id(file: StrPath | int) -> object:
    """Return (device, inode) for a path or file descriptor, or None if `stat` fails."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _is_regular_file(path: StrPath) -> bool:
    """Check that `path` is a regular file or does not exist, and is not a standard stream."""
    if os.path.abspath(path).startswith(("/dev/std", "/dev/fd/")):
        return False
    return not os.path.exists(path) or os.path.isfile(path)


@contextmanager
def _open_replacement(path: Path) -> Iterator[BinaryIO]:
    """Write to a temporary file beside `path`, and rename it over `path` on success."""
    path = Path(os.path.realpath(path))
    temp_path = path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}.tmp")
    # Start private: a reader that opened the file before chmod would keep its access.
    mode = 0o600 if path.exists() else 0o666
    try:
        with open(temp_path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            with suppress(FileNotFoundError):
                _copy_permissions(path, temp_path)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temp_path.replace(path)
    finally:
        temp_path.unlink(missing_ok=True)


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the owner, group, ACL and mode, without granting any access that `source` denies."""
    old, new = source.stat(), destination.stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):  # on Windows, all are 0
        # Only root may change the owner, and other users only to a group that they are in.
        for owner, group in (-1, old.st_gid), (old.st_uid, -1):
            with suppress(OSError):
                os.chown(destination, owner, group)
    mode, acls = stat.S_IMODE(old.st_mode), _read_acls(source)
    if destination.stat().st_gid != old.st_gid:
        # Users have moved between the classes "group" and "other", so both get what both had.
        common = 0 if acls else mode >> 3 & mode & 0o7
        mode, acls = mode & 0o700 | common << 3 | common, {}
    if _POSIX_ACL in _read_acls(destination):  # inherited from the directory's default ACL
        os.removexattr(destination, _POSIX_ACL)
    for name, value in acls.items():
        os.setxattr(destination, name, value)
    if not acls:  # an ACL includes the mode, and chmod would rewrite an NFSv4 one
        destination.chmod(mode)


def _read_acls(path: Path) -> dict[str, bytes]:
    """Return the extended attributes that hold ACLs. Python exposes them only on Linux."""
    try:
        names = os.listxattr(path) if sys.platform == "linux" else []
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        names = []
    return {name: os.getxattr(path, name) for name in names if name in (_POSIX_ACL, _NFS4_ACL)}
