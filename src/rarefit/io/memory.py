"""Detection of a table that cannot fit in memory, before the system kills the process."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress

from rarefit.data.table.table import Table
from rarefit.errors import DataError
from rarefit.io.source_files import Source, list_files
from rarefit.runtime.cgroups import list_memory_limits

TYPED_CELL_BYTES = 12  # assumed for a typed cell, whose text is not formatted yet
_NUMERIC_BYTES_PER_CELL = 13  # the parsed column and the feature matrix
_MIN_EXTRAPOLATION_CELLS = 100_000


def get_available_memory() -> int:
    """Return the least of physical memory, the cgroup limits and RLIMIT_AS, in bytes."""
    limits = [sys.maxsize, *list_memory_limits()]
    with suppress(ValueError, OSError, AttributeError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(ImportError):
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def guard_memory(source: Source, blocks: Iterator[Table]) -> Iterator[Table]:
    """Yield `blocks`, and raise DataError once keeping them all would exceed available memory.

    The cost of an untyped file is extrapolated from each block, so that it fails on the first.
    """
    available_bytes, total_cost = get_available_memory(), 0
    paths = [file.path for file in list_files(source) if file.path != "-"]
    file_size = sum(os.path.getsize(path) for path in paths if os.path.isfile(path))
    for block in blocks:
        cell_count = len(block) * len(block.names)
        is_typed = block.dialect.traits.is_typed
        text_bytes = TYPED_CELL_BYTES * cell_count if is_typed else _count_text_bytes(block)
        # The text is held twice: as records and as cells.
        block_cost = 2 * text_bytes + _NUMERIC_BYTES_PER_CELL * cell_count
        total_cost += block_cost
        expected_cost = total_cost
        if cell_count > _MIN_EXTRAPOLATION_CELLS and not is_typed:
            # A cell has a 4-byte offset here and a 1-byte delimiter in the file. Subtracting only
            # 1 byte per cell allows for quotes and spaces, and so underestimates the cost.
            bytes_in_file = max(text_bytes - cell_count, 1)
            expected_cost = max(total_cost, block_cost * file_size // bytes_in_file)
        if expected_cost > available_bytes:
            raise DataError(
                f"{block.source} needs at least {expected_cost / 1e9:.1f} GB of memory, "
                f"and there is {available_bytes / 1e9:.1f} GB.",
                "train and inspect work on a sample of any file, and predict streams.",
                "For anything else, reduce the file first with resample -m random-under.",
            )
        yield block


def _count_text_bytes(table: Table) -> int:
    """Return the size of the table's string arrays, including their offsets."""
    return sum(column.cells.nbytes for column in table.columns)
