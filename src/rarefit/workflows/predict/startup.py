"""The start of `predict`, which reads the first rows while numba and the model are loading.

This module must not import numba, which takes a third of a short run and holds the GIL.
"""

import os
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from threading import Event
from typing import TYPE_CHECKING

from rarefit.data.schema.schema import Schema
from rarefit.data.table.table import Table
from rarefit.io.reader import stream_table
from rarefit.io.row_limit import check_input_row_count
from rarefit.models.bundle import read_bundle
from rarefit.runtime.files import check_outputs, get_paths
from rarefit.runtime.parallel import get_thread_count
from rarefit.workflows.predict.config import PredictConfig

if TYPE_CHECKING:
    from rarefit.models.model import Model

_MIN_READ_AHEAD_BYTES = 1 << 20
_MAX_READ_AHEAD_CELLS = 4_000_000  # each takes about 25 bytes
# Arrow releases the GIL for each column, and would wait the default 5 ms to get it back.
_SWITCH_SECONDS = 0.0001


def load_inputs(config: PredictConfig) -> tuple[Model, Iterator[Table] | None]:
    """Check the paths and load the model. Also return the input's blocks, if reading has begun."""
    input_paths = [config.model_path, config.source, config.history_paths, config.related_paths]
    check_outputs(config.paths_by_flag.values(), input_paths)
    if not (config.top or config.rejects_path):  # otherwise the output may have fewer rows
        check_input_row_count(config.resolved_format, config.source)
    tables, switch_seconds = None, sys.getswitchinterval()

    def start_reading(schema: Schema) -> None:
        nonlocal tables
        if _should_read_ahead(config):
            sys.setswitchinterval(_SWITCH_SECONDS)
            tables = _read_ahead(config, schema)
        import rarefit.workflows.predict.workflow  # noqa: F401

    try:
        return read_bundle(config.model_path, start_reading), tables
    finally:
        sys.setswitchinterval(switch_seconds)


def _should_read_ahead(config: PredictConfig) -> bool:
    """Return whether the input is large, and can be read before any output is open."""
    paths = get_paths(config.source)
    if config.rejects_path or get_thread_count() == 1 or "-" in paths:
        return False
    return all(map(os.path.isfile, paths)) and os.path.getsize(paths[0]) >= _MIN_READ_AHEAD_BYTES


def _read_ahead(config: PredictConfig, schema: Schema) -> Iterator[Table]:
    """Read and parse the first blocks on a thread, until they are needed or fill their budget."""
    tables = stream_table(
        config.source, config.read_options, schema.input_schema, keep_all_rows=True
    )
    kinds = {field.name: field.kind for field in schema.features}
    parsed_tables: deque[Table] = deque()
    is_needed = Event()

    def parse_tables() -> None:
        cell_count = 0
        for table in tables:
            for name, column in zip(table.names, table.columns, strict=True):
                # A column caches these results.
                if kinds.get(name) == "numeric":
                    column.parse_plain_numbers()
                elif kinds.get(name) == "categorical":
                    column.get_distinct(keep_nulls=True)
            parsed_tables.append(table)
            cell_count += len(table) * len(table.columns)
            if is_needed.is_set() or cell_count > _MAX_READ_AHEAD_CELLS:
                return

    def iter_tables() -> Iterator[Table]:
        is_needed.set()
        while not future.done() or parsed_tables:
            if parsed_tables:
                yield parsed_tables.popleft()
            else:
                wait([future])
        future.result()  # raises an error in the next block
        yield from tables

    executor = ThreadPoolExecutor(1, "rarefit-read")
    future = executor.submit(copy_context().run, parse_tables)
    executor.shutdown(wait=False)
    return iter_tables()
