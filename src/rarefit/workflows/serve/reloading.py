"""Loading of a server's files, at the start and whenever one of them changes."""

import asyncio
import gc
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial

import pyarrow as pa

from rarefit.data.schema.schema import Schema
from rarefit.errors import DataError
from rarefit.io.size_limits import limit_file_sizes
from rarefit.messages import format_list
from rarefit.models.model import Model, load
from rarefit.workflows.serve.config import ScoringConfig
from rarefit.workflows.serve.file_versions import (
    FileVersions,
    find_size_limits,
    is_prefix_unchanged,
    read_file_versions,
    update_initial_versions,
)
from rarefit.workflows.serve.history.journal import JournalChunk, RowJournal
from rarefit.workflows.serve.logs import LogFilter, describe_error
from rarefit.workflows.serve.scorer import Scorer
from rarefit.workflows.serve.service import ScoringService
from rarefit.workflows.serve.warmup import warm_up

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5
_MAX_POSTPONED_POLLS = 20  # after which files that keep changing are reloaded regardless


class Reloader:
    """Builds a scorer from the files of `config`, and a new one when they change."""

    def __init__(self, config: ScoringConfig, log_filter: LogFilter) -> None:
        self._config, self._log_filter = config, log_filter
        self._tried_versions = self._read_versions()  # of the model, and of the tables
        self._loaded_versions = self._tried_versions
        self._initial_versions = self._tried_versions[1]  # of the tables, before any appending
        # With one thread, each reload reuses the memory that the previous one has freed.
        self._executor = ThreadPoolExecutor(1, "rarefit-reload")

    def load_scorer(self, model: Model | None = None, *, is_reload: bool = False) -> Scorer:
        """Return a scorer with no request in its history. By default, `model` is read too."""
        model = model or load(self._config.model_path)
        self._log_filter.add_column_names(model.schema)
        versions = self._read_versions()[1]
        self._initial_versions = update_initial_versions(self._initial_versions, versions)
        size_limits = find_size_limits(versions, self._initial_versions)
        with limit_file_sizes(size_limits):
            scorer = Scorer(model, self._config)
        if is_reload and not is_prefix_unchanged(versions, self._read_versions()[1], size_limits):
            raise DataError("a table changed while it was being read.")
        if is_reload and scorer.store:
            scorer.store.evict_file_events()
        warm_up(scorer, self._config.keep)
        pa.default_memory_pool().release_unused()  # it has held the tables' text
        return scorer

    async def watch_files(self, service: ScoringService) -> None:
        """Reload changed files once they are stable or have kept changing. Never return."""
        previous_versions, postponed_count = self._tried_versions, 0
        while True:
            await asyncio.sleep(POLL_SECONDS)
            versions = await asyncio.to_thread(self._read_versions)
            postponed_count = 0 if versions == self._tried_versions else postponed_count + 1
            is_stable = versions == previous_versions
            if postponed_count > (0 if is_stable else _MAX_POSTPONED_POLLS):
                postponed_count = 0
                await self.reload_files(service)
                gc.collect()  # the readers leave a few cycles that hold large arrays
                await self._run_on_thread(pa.default_memory_pool().release_unused)
            previous_versions = versions

    async def reload_files(self, service: ScoringService) -> None:
        """Use the current files. If the model is unusable, try the old one with the new tables."""
        self._tried_versions = model_version, table_versions = self._read_versions()
        loaded_model_version, loaded_table_versions = self._loaded_versions
        if model_version != loaded_model_version and await self._try_reload(service, None):
            self._loaded_versions = model_version, table_versions
            return
        old_model = service.scorer.model
        if table_versions != loaded_table_versions and await self._try_reload(service, old_model):
            self._loaded_versions = loaded_model_version, table_versions

    async def _try_reload(self, service: ScoringService, model: Model | None) -> bool:
        """Replace the scorer, and return whether that succeeded. Without `model`, read it too."""
        subject = ", ".join(self._config.table_paths) if model else self._config.model_path
        old_scorer = service.scorer
        journal = old_scorer.store.journal if old_scorer.store else RowJournal()
        try:
            scorer = await self._run_on_thread(partial(self.load_scorer, model, is_reload=True))
            _check_extents(old_scorer, scorer)
            # Requests wait only for the replay of the rows that arrive during the first replay.
            chunks = await service.run_exclusively(journal.get_chunks)
            await self._run_on_thread(partial(_replay_journal, scorer, chunks))
            await service.run_exclusively(partial(_finish_replay, scorer, journal, set(chunks)))
        except Exception as error:
            logger.warning(
                "Cannot reload %s, so the previous version stays in use: %s",
                subject,
                describe_error(error),
            )
            return False
        service.replace_scorer(scorer)
        logger.info("Reloaded %s.", subject)
        _warn_added_features(old_scorer.model.schema, scorer.model.schema)
        return True

    async def _run_on_thread[Result](self, function: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._executor.submit(copy_context().run, function))

    def _read_versions(self) -> tuple[FileVersions, FileVersions]:
        config = self._config
        return read_file_versions([config.model_path]), read_file_versions(config.table_paths)


def _check_extents(old_scorer: Scorer, scorer: Scorer) -> None:
    if old_scorer.features and scorer.features:
        old_extents = old_scorer.features.extents
        for name, extent in scorer.features.extents.items():
            if name in old_extents:
                old_extents[name].check_replacement(extent)


def _warn_added_features(old_schema: Schema, schema: Schema) -> None:
    old_names = {field.name for field in old_schema.input_schema.required_features}
    names = [field.name for field in schema.input_schema.required_features]
    if added_names := [name for name in names if name not in old_names]:
        logger.warning("Requests now need %s too.", format_list(added_names))


def _replay_journal(scorer: Scorer, chunks: Sequence[JournalChunk]) -> None:
    if scorer.store:
        scorer.store.replay_journal(chunks)


def _finish_replay(scorer: Scorer, journal: RowJournal, replayed_chunks: set[JournalChunk]) -> None:
    if scorer.store:
        chunks = [chunk for chunk in journal.get_chunks() if chunk not in replayed_chunks]
        scorer.store.replay_journal(chunks)
        scorer.store.check_complete()
