"""The --resume file: finished trials on disk, so that an interrupted run can continue.

A trial is keyed by a hash of all its inputs, so changed data or options cause a cache miss.
SQLite keeps the file consistent even if the process is killed.
"""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import joblib
import numpy as np

from rarefit.errors import RarefitError
from rarefit.runtime.files import StrPath
from rarefit.version import __version__
from rarefit.workflows.compare.results import Problem, TrialResult
from rarefit.workflows.compare.trials import Trial, TrialContext

_APPLICATION_ID = int.from_bytes(b"rare")
_LOCK_TIMEOUT_SECONDS = 30
# These names are part of the file format. "figures" is JSON: metrics, fit time and warnings.
_CREATE_TABLE = (
    "CREATE TABLE IF NOT EXISTS outcomes"
    " (key TEXT PRIMARY KEY, figures TEXT, scores BLOB, predicted BLOB)"
)
_SELECT_RESULT = "SELECT figures, scores, predicted FROM outcomes WHERE key = ?"
_INSERT_RESULT = "INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?, ?)"


class Checkpoint:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def load_result(self, key: str) -> TrialResult | None:
        row = self._connection.execute(_SELECT_RESULT, [key]).fetchone()
        if not row:
            return None
        summary_json, score_bytes, predicted_bytes = row
        metrics, fit_seconds, member_metrics, warnings = json.loads(summary_json)
        predicted = np.frombuffer(predicted_bytes, "<i8")
        scores = np.frombuffer(score_bytes, "<f8").reshape(len(predicted), -1)
        return TrialResult(metrics, fit_seconds, scores, predicted, member_metrics, tuple(warnings))

    def save_result(self, key: str, result: TrialResult) -> None:
        assert result.scores is not None and result.predicted is not None
        summary = result.metrics, result.fit_seconds, result.member_metrics, result.warnings
        score_bytes = result.scores.astype("<f8").tobytes()
        predicted_bytes = result.predicted.astype("<i8").tobytes()
        row = key, json.dumps(summary), score_bytes, predicted_bytes
        self._connection.execute(_INSERT_RESULT, row)


@contextmanager
def open_checkpoint(path: StrPath) -> Iterator[Checkpoint]:
    """Open or create the checkpoint at `path`. An existing file of another type is not modified."""
    hint = "Pass --resume the name of a new file, or of one that it wrote."
    try:
        connection = sqlite3.connect(
            os.path.abspath(path), timeout=_LOCK_TIMEOUT_SECONDS, isolation_level=None
        )
        with closing(connection):
            if not os.path.getsize(path):
                connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            if connection.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
                raise RarefitError(f"{path} is not the checkpoint of a comparison.", hint)
            # A write-ahead log needs shared memory, which a network drive does not have.
            connection.executescript("PRAGMA journal_mode = DELETE; PRAGMA synchronous = NORMAL")
            connection.execute(_CREATE_TABLE)
            yield Checkpoint(connection)
    except sqlite3.Error as error:
        raise RarefitError(f"cannot resume from {path}: {error}.", hint) from error


def compute_trial_keys(context: TrialContext, trials: Sequence[Trial]) -> dict[Trial, str]:
    """Return a hash of everything on which each trial's result depends."""
    split_hashes = [_hash_splits(problem) for problem in context.problems]
    method_keys = [
        [(component.name, component.formatted_options) for component in spec.components]
        for spec in context.method_specs
    ]
    config = context.config
    run_key = __version__, config.seed, config.threshold_config, config.monotone
    return {
        trial: _hash_values(
            run_key,
            method_keys[trial.method_index],
            trial.split_index,
            split_hashes[trial.table_index][trial.split_index],
        )
        for trial in trials
    }


def _hash_splits(problem: Problem) -> list[str]:
    dataset, training_dataset = problem.dataset, problem.training_set.dataset
    table_hash = _hash_values(
        dataset.x.raw,
        dataset.x.cardinalities,
        dataset.y,
        dataset.n_classes,
        training_dataset.label_delay,
        dataset.weights,
        training_dataset.groups,
        training_dataset.times,
        training_dataset.entities,
        problem.auxiliary.costs,
    )
    return [_hash_values(table_hash, split.train, split.test) for split in problem.splits]


def _hash_values(*values: object) -> str:
    return str(joblib.hash(values))
