"""The `compare` workflow: validate the job, evaluate everything, and write the output files."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from rarefit.data.schema.options import ColumnOptions
from rarefit.engine.methods.registry import DEFAULT_METHOD
from rarefit.engine.methods.spec import MethodSpec, parse_method
from rarefit.errors import RarefitError, UsageError
from rarefit.io.formats import DEFAULT_FORMAT, resolve_output_format
from rarefit.io.options import ReadOptions
from rarefit.runtime.files import check_outputs, open_atomic
from rarefit.training.monotone_constraints import check_method, resolve_monotone_columns
from rarefit.training.threshold_config import ThresholdConfig
from rarefit.training.thresholds import check_threshold_config
from rarefit.workflows.compare.experiment import Comparison, run_experiment
from rarefit.workflows.compare.exports import write_folds, write_predictions
from rarefit.workflows.compare.history import check_history_usage
from rarefit.workflows.compare.method_selection import DEFAULT_METHODS, select_methods
from rarefit.workflows.compare.preparation import (
    PreparationConfig,
    PreparedProblem,
    prepare_problems,
)
from rarefit.workflows.compare.requirements import inherit_threshold_config
from rarefit.workflows.compare.save_best import SaveResult, find_incumbent, save_best_model
from rarefit.workflows.compare.saved_model import SavedModel, is_model_path
from rarefit.workflows.compare.scores_file import ScoresFile
from rarefit.workflows.compare.sources import TableSource, resolve_sources
from rarefit.workflows.compare.splits import SplitConfig
from rarefit.workflows.compare.trials import TrialConfig

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class CompareJob:
    """The options of one `compare` run. A path of "-" is standard input or output."""

    data_paths: Sequence[str]
    suite_paths: Sequence[str]
    methods: Sequence[str]  # method specifications and paths of saved models, without repeats
    score_paths: Sequence[str]  # without repeats
    read_options: ReadOptions
    column_options: ColumnOptions
    split_config: SplitConfig
    trial_config: TrialConfig
    metric: str
    segment_columns: Sequence[str]
    output_format: str | None  # of `folds_path` and `predictions_path`
    folds_path: str | None
    predictions_path: str | None
    report_path: str | None
    best_model_path: str | None
    checkpoint_path: str | None
    history_paths: Sequence[str] = ()
    allow_blank: Sequence[str] = ()  # columns whose history checks only warn

    @property
    def output_paths(self) -> list[str | None]:
        return [self.folds_path, self.predictions_path, self.report_path, self.best_model_path]

    @cached_property
    def model_paths(self) -> list[str]:
        return list(filter(is_model_path, self.methods))

    @cached_property
    def requested_specs(self) -> list[MethodSpec] | None:
        """The methods to fit, or None to fit the default methods."""
        if not self.methods and not self.score_paths:
            return None
        return [parse_method(text) for text in self.methods if text not in self.model_paths]

    @property
    def fits_methods(self) -> bool:
        """False if only saved models and score files are evaluated."""
        return self.requested_specs is None or bool(self.requested_specs)


def run_comparison(
    job: CompareJob,
    *,
    render_report: Callable[[Comparison], str],
    on_finished: Callable[[Comparison, SaveResult | None], None],
) -> None:
    """Run `job`, and call `on_finished` after the files are written, even if --save-best fails.

    `render_report` returns the HTML for `job.report_path`. Raise RarefitError at the end if no
    method has a result.
    """
    if job.trial_config.monotone and not (job.methods or job.score_paths):
        job = replace(job, methods=[DEFAULT_METHOD])  # no other default method supports them
    table_formats = {
        path: resolve_output_format(path, job.output_format) or DEFAULT_FORMAT
        for path in (job.folds_path, job.predictions_path)
        if path
    }
    _validate_options(job)
    sources = resolve_sources(job.data_paths, job.suite_paths, job.column_options)
    incumbent_path = find_incumbent(job.best_model_path, job.model_paths)
    _validate_paths(job, sources, incumbent_path)
    split_config = job.split_config if job.fits_methods else None
    check_history_usage(job.history_paths, sources[0].columns, split_config, bool(job.model_paths))

    saved_models = [SavedModel.from_path(path) for path in job.model_paths]
    if incumbent_path and job.fits_methods:
        threshold_config = inherit_threshold_config(
            job.trial_config.threshold_config, saved_models[0].model, incumbent_path
        )
        trial_config = replace(job.trial_config, threshold_config=threshold_config)
        job = replace(job, trial_config=trial_config)
    prepared_problems = _prepare_tables(job, sources, saved_models)
    comparison = _evaluate_methods(job, prepared_problems)

    # Files are written first, because a reader that closes the pipe early ends the run.
    if path := job.folds_path:
        with open_atomic(path) as stream:
            write_folds(comparison, stream, table_formats[path])
    if path := job.predictions_path:
        with open_atomic(path) as stream:
            write_predictions(comparison, prepared_problems, stream, table_formats[path])
    save_result = None
    try:
        if path := job.best_model_path:
            save_result = save_best_model(comparison, prepared_problems[0], saved_models, path)
    finally:
        if job.report_path:  # after --save-best, whose warnings the report includes
            with open_atomic(job.report_path) as stream:
                stream.write(render_report(comparison).encode())
        on_finished(comparison, save_result)
    if all(result.failure for result in comparison.results):
        raise RarefitError(
            "no method finished." if job.fits_methods else "nothing could be evaluated."
        )


def _validate_options(job: CompareJob) -> None:
    config = job.trial_config
    if config.time_limit is not None and not 0 < config.time_limit < math.inf:
        raise UsageError("--time-limit is a number of seconds, above 0.")
    for spec in job.requested_specs or ():
        check_method(spec, config.monotone)
    if job.fits_methods:
        return
    if job.split_config != SplitConfig():
        raise UsageError(
            "saved models and scores are evaluated on all of DATA, so there is nothing to split.",
            "Omit --folds, --repeats, --holdout and --test, or name a method with -m too.",
        )
    # --cost is still used, to report the cost of their errors.
    if replace(config.threshold_config, cost=None) != ThresholdConfig():
        logger.warning("Saved models and scores keep their own thresholds, so none is tuned.")
    if config.monotone:
        raise UsageError("--monotone constrains a model as it is fitted, and none is fitted.")
    if job.best_model_path and not job.model_paths:
        raise UsageError("--save-best needs a method or a saved model, and scores are neither.")


def _validate_paths(
    job: CompareJob, sources: Sequence[TableSource], incumbent_path: str | None
) -> None:
    test_path = job.split_config.test_path
    single_table_options = {
        "--test": test_path,
        "--save-best": job.best_model_path,
        "--scores": job.score_paths,
        "--history": job.history_paths,
    }
    for flag, value in single_table_options.items():
        if value and len(sources) > 1:
            raise UsageError(f"{flag} is for one table, and {len(sources)} were given.")
    input_paths = [test_path, *job.score_paths, *job.model_paths]
    input_paths += [path for source in sources for path in (source.path, source.suite_path)]
    input_paths += job.history_paths
    input_paths += [path for source in sources for path in source.columns.related]
    if input_paths.count("-") > 1:
        raise UsageError("only one table can come from standard input.")
    if incumbent_path:  # the only input that may be overwritten
        input_paths.remove(incumbent_path)
    check_outputs([*job.output_paths, job.checkpoint_path], input_paths)


def _prepare_tables(
    job: CompareJob, sources: Sequence[TableSource], saved_models: Sequence[SavedModel]
) -> list[PreparedProblem]:
    """Read and split `sources`, and check the threshold and monotone options against each."""
    config = job.trial_config
    preparation_config = PreparationConfig(
        read_options=job.read_options,
        split_config=job.split_config if job.fits_methods else None,
        seed=config.seed,
        threshold_config=config.threshold_config,
        segment_columns=job.segment_columns,
        candidates=[*saved_models, *map(ScoresFile.from_path, job.score_paths)],
        history_paths=job.history_paths,
        allow_blank=job.allow_blank,
    )
    prepared_problems = prepare_problems(sources, preparation_config)
    for prepared in prepared_problems:
        problem = prepared.problem
        check_threshold_config(config.threshold_config, problem.dataset.n_classes)
        resolve_monotone_columns(config.monotone, problem.training_set.schema, problem.name)
    return prepared_problems


def _evaluate_methods(job: CompareJob, prepared_problems: Sequence[PreparedProblem]) -> Comparison:
    """Fit and test the methods, and merge them with the candidates in command-line order."""
    problems = [prepared.problem for prepared in prepared_problems]
    selection = select_methods(job.requested_specs, problems, job.trial_config.time_limit)
    fitted_results = run_experiment(
        problems,
        selection,
        job.trial_config,
        job.checkpoint_path,
        keep_all_scores=bool(job.predictions_path),
    )
    names = [*job.methods, *job.score_paths] or list(DEFAULT_METHODS)
    results_by_table = [
        sorted(results + prepared.candidate_results, key=lambda result: names.index(result.method))
        for results, prepared in zip(fitted_results, prepared_problems, strict=True)
    ]
    return Comparison(results_by_table, job.metric, job.trial_config)
