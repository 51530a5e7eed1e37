"""Detection of changes to a server's files, and of the complete lines of a growing one."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from rarefit.errors import RarefitError
from rarefit.io.source_files import list_files

_TAIL_BYTES = 64 << 10  # that are searched for the last line end


class FileVersion(NamedTuple):
    inode: int
    size: int
    times: tuple[int, int]  # of the last modification and status change

    def is_extension_of(self, other: FileVersion | None) -> bool:
        """Return whether the file has grown in place since `other`."""
        return other is not None and self.inode == other.inode and self.size > other.size


type FileVersions = Mapping[str, FileVersion]  # by path


def read_file_versions(paths: Sequence[str]) -> FileVersions:
    """Return the version of each file in `paths`, or in a directory there."""
    versions = {}
    for path in paths:
        with suppress(OSError, RarefitError):  # a reload reports it
            for file in list_files(path):
                status = os.stat(file.path)
                times = status.st_mtime_ns, status.st_ctime_ns
                versions[file.path] = FileVersion(status.st_ino, status.st_size, times)
    return versions


def update_initial_versions(initial_versions: FileVersions, versions: FileVersions) -> FileVersions:
    """Return for each of `versions` the earliest known one since which the file has only grown."""
    return {
        path: initial_versions[path]
        if version.is_extension_of(initial_versions.get(path))
        else version
        for path, version in versions.items()
    }


def find_size_limits(versions: FileVersions, initial_versions: FileVersions) -> dict[str, int]:
    """Return the bytes to read of each text file.

    One that has grown in place since `initial_versions` ends at its last line end, as the writer's
    buffer may hold the rest of a row.
    """
    sizes = {}
    for path, version in versions.items():
        start = max(version.size - _TAIL_BYTES, 0)
        with suppress(OSError), open(path, "rb") as file:  # the reader reports an error
            file.seek(start)
            tail = file.read(version.size - start)
            if b"\0" in tail:  # a binary format, gzip or UTF-16
                continue
            is_trimmed = version.is_extension_of(initial_versions.get(path)) and b"\n" in tail
            sizes[path] = start + tail.rindex(b"\n") + 1 if is_trimmed else version.size
    return sizes


def is_prefix_unchanged(
    versions: FileVersions, current_versions: FileVersions, size_limits: Mapping[str, int]
) -> bool:
    """Return whether each file still has its version or, if it is in `size_limits`, only grew."""
    return current_versions.keys() == versions.keys() and all(
        version == versions[path]
        or (path in size_limits and version.is_extension_of(versions[path]))
        for path, version in current_versions.items()
    )
