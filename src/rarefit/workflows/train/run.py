"""Train on a file, check the quality gates, and save the model and its report."""

import logging
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from rarefit.data.schema.options import ColumnOptions
from rarefit.data.schema.schema import Schema
from rarefit.io.checksums import record_checksums
from rarefit.io.memory import get_available_memory
from rarefit.io.options import ReadOptions
from rarefit.messages import format_list
from rarefit.models.model import Model
from rarefit.runtime.files import check_outputs, open_atomic
from rarefit.runtime.parallel import get_parallel_config, use_parallel_config
from rarefit.training.config import TrainingConfig
from rarefit.training.history.entities import suggest_entities
from rarefit.training.leakage import describe_suspicious_accuracy
from rarefit.training.loading import load_labeled_table, load_related_tables
from rarefit.training.preparation import prepare_training_set
from rarefit.training.quality_gates import Requirement, check_quality
from rarefit.training.trainer import train_model

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class TrainJob:
    """The parsed options of one run."""

    source: str | tuple[str, ...]
    read_options: ReadOptions
    columns: ColumnOptions
    config: TrainingConfig
    segment_columns: Sequence[str]
    requirements: Sequence[Requirement]
    memory: int | None  # in bytes, if the user set a budget
    default_memory: int  # in bytes, for a method that subsamples the majority class anyway
    model_path: str
    report_path: str | None
    command: Sequence[str]  # the command line, which the report quotes

    @property
    def memory_budget(self) -> int | None:
        method_spec = self.config.method_spec
        if self.memory is None and method_spec.method.samples_majority and not method_spec.samplers:
            return min(self.default_memory, get_available_memory() // 2)
        return self.memory


def run_training(
    job: TrainJob,
    *,
    on_trained: Callable[[Model], None],
    on_accepted: Callable[[Model], None],
    get_warnings: Callable[[], Sequence[str]],
) -> None:
    """Run `job`. Raise GateError, and write nothing, if the model fails a requirement.

    `on_trained` is called before the quality gates. `on_accepted` is called after them and before
    any file is replaced, so that its failure leaves the previous model in place. `get_warnings`
    returns the warnings so far, for the report.
    """
    config, memory = job.config, job.memory_budget
    check_outputs([job.model_path, job.report_path], [job.source, job.columns.related])
    with record_checksums(enabled=bool(job.report_path)) as data_checksums:
        labeled = load_labeled_table(
            job.source, job.read_options, job.columns, memory=memory, seed=config.seed
        ).add_auxiliary_columns(config.threshold_config, job.segment_columns)
    with record_checksums(enabled=bool(job.report_path)) as related_checksums:
        related = load_related_tables(job.columns, job.read_options)
    training_set = prepare_training_set(
        labeled, job.columns, uses_validation=config.uses_validation, related=related
    )
    if training_set.has_history_candidates:
        candidate_count = len(training_set.schema.derived_features)
        training_set, _ = training_set.select_history_features()
        _log_history_features(training_set.schema, candidate_count)
    elif training_set.time_column:
        _suggest_history_features(
            job, suggest_entities(labeled, job.columns, training_set.time_column)
        )
    report_table = labeled if job.report_path else None
    del labeled, related  # only the report needs the table, which is larger than the dataset
    pa.default_memory_pool().release_unused()
    with use_parallel_config(replace(get_parallel_config(), memory_limit_bytes=memory)):
        result = train_model(training_set, config)
        model = result.model

    on_trained(model)
    if estimate := model.metadata.estimate:
        if warning := describe_suspicious_accuracy(model, job.columns.feature):
            logger.warning("%s", warning)
        check_quality(estimate, job.requirements)
    on_accepted(model)

    if report_table is None:
        model.save(job.model_path)
    else:
        from rarefit.workflows.reports.model_provenance import Provenance
        from rarefit.workflows.reports.model_report import render_model_report

        provenance = Provenance(job.command, data_checksums, related_checksums)
        html = render_model_report(
            result, training_set, report_table, job.columns, provenance, get_warnings()
        )
        with open_atomic(job.report_path) as stream:  # replaces the report only with the model
            stream.write(html.encode())
            stream.flush()
            model.save(job.model_path)
        logger.info("Wrote the report to %s.", job.report_path)
    logger.info("Saved the model to %s.", job.model_path)


def _log_history_features(schema: Schema, candidate_count: int) -> None:
    names = [field.name for field in schema.derived_features]
    if not names:
        logger.info(
            "None of %d history features helped in validation, so the model needs no history.",
            candidate_count,
        )
        return
    logger.info("Kept %d of %d history features:", len(names), candidate_count)
    for name in names:
        logger.info("  %s", name)


def _suggest_history_features(job: TrainJob, entities: Sequence[str]) -> None:
    if not entities:
        return
    options = [word for name in entities for word in ("--entity", name)]
    logger.info(
        "Values of %s repeat over time. To learn from their earlier rows%s, run: %s",
        format_list(entities),
        "" if job.columns.label_delay else " (and, with --label-delay, from their labels)",
        shlex.join([*job.command, *options]),
    )
