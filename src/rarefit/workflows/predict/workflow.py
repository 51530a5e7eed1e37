"""The `predict` workflow: stream rows through a model to the outputs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import IO, TYPE_CHECKING, Any

from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.schema import Schema
from rarefit.data.table.table import Table
from rarefit.errors import DataError, GateError, UsageError
from rarefit.io.column_selection import get_name_key
from rarefit.io.formats import DEFAULT_FORMAT, Format, resolve_output_format
from rarefit.io.reader import stream_table
from rarefit.io.sinks import open_sink
from rarefit.models.drift_monitor import DriftMonitor
from rarefit.models.explain.reasons import Explainer
from rarefit.models.history.sources import HistoryInputs, check_inputs
from rarefit.models.model import Model
from rarefit.models.postprocessing.rounding import widen_to_written_scores
from rarefit.runtime.files import open_atomic
from rarefit.workflows.predict.answers import ERROR_KEY, AnswerWriter
from rarefit.workflows.predict.config import PredictConfig
from rarefit.workflows.predict.monitoring import (
    check_drift,
    check_stream,
    monitor_batches,
    monitor_pipe_capacity,
)
from rarefit.workflows.predict.output import PredictionFormatter
from rarefit.workflows.predict.rejects import REJECT_COLUMNS, RejectWriter
from rarefit.workflows.predict.stream import ScoredBatch, StreamScorer, select_top_rows
from rarefit.workflows.predict.validation import find_failing_rows, find_invalid_cells

if TYPE_CHECKING:
    from rarefit.models.history.features import HistoryFeatures

# Opens a path for writing rows. None or "-" is standard output.
type OutputOpener = Callable[[str | None], AbstractContextManager[IO[bytes]]]


def run_prediction(
    config: PredictConfig,
    model: Model,
    tables: Iterator[Table] | None,
    open_output: OutputOpener,
    encode_json: Callable[[Any], bytes],
) -> None:
    """Score `config.source`, writing each batch as soon as it is scored.

    If a check fails, an existing output file is left unchanged, but the drift report and the
    rejects file are still written. `model` and `tables` are the result of `load_inputs`. The front
    end supplies `open_output` and `encode_json`.
    """

    def write_json(path: str | None, document: dict[str, Any]) -> None:
        with open_atomic(path) as json_stream:
            json_stream.write(encode_json(document))

    output_format = config.resolved_format
    if config.threshold is not None:
        model = override_threshold(model, config.threshold)

    threshold = None if config.threshold is None else model.pipeline.decision.threshold
    tracks_drift = config.max_drift is not None or config.drift_path is not None
    monitor = DriftMonitor(model.schema, model.drift_reference, model.metadata, threshold)

    with ExitStack() as stack:
        # The output is opened on first use, after the input, which matters for two named pipes.
        open_stream = cache(lambda: output_stack.enter_context(open_output(config.output_path)))
        answers = AnswerWriter(open_stream) if config.answers_every_line else None
        rejects = stack.enter_context(_open_rejects(config.rejects_path, open_output, answers))
        output_stack = stack.enter_context(ExitStack())
        scorer = _build_scorer(config, model, tables, rejects)
        exempt_columns = _resolve_exempt_columns(config.allow_blank, scorer.mapping, model.schema)
        formatter = _build_formatter(config, model, scorer, output_format)
        batches, evaluator = monitor_batches(scorer, monitor, tracks_drift), None
        if config.reads_pipe:
            batches = monitor_pipe_capacity(batches, model, threshold)
        if config.metrics_path:
            # Imported here because it imports the training package.
            from rarefit.workflows.predict.evaluation import StreamEvaluator

            evaluator = StreamEvaluator(model, scorer.mapping, config.segment_columns)
            batches = evaluator.observe_batches(batches)
        if config.top:
            batches = select_top_rows(batches, config.top, model)

        _write_batches(batches, formatter, open_stream(), output_format, answers)
        scorer.log_summary()
        monitor.rates.check_capacity()
        if config.drift_path:
            write_json(config.drift_path, monitor.build_report())
        check_stream(model, scorer, exempt_columns)
        if config.max_drift is not None:
            check_drift(monitor.build_report(), config.max_drift, exempt_columns)
        if evaluator:
            write_json(config.metrics_path, evaluator.compute_results())


def _write_batches(
    batches: Iterable[ScoredBatch],
    formatter: PredictionFormatter,
    stream: IO[bytes],
    output_format: str,
    answers: AnswerWriter | None,
) -> None:
    with open_sink(stream, output_format, formatter.output_columns) as write:
        for batch in batches:
            cells = formatter.format_batch(batch)
            if answers:
                answers.write_predictions(formatter.output_columns, cells, batch.row_numbers)
            else:
                write(cells)
                stream.flush()


def override_threshold(model: Model, threshold: float) -> Model:
    """Return `model` with `threshold` in place of its decision rule."""
    if len(model.schema.classes) > 2:
        raise UsageError(
            f"--threshold needs two classes, and this model has {len(model.schema.classes)}.",
            "Train with --positive to set one class against the rest.",
        )
    min_positive_score = widen_to_written_scores(threshold)
    decision = replace(model.pipeline.decision, threshold=min_positive_score, costs=None)
    return replace(model, pipeline=replace(model.pipeline, decision=decision))


def _build_scorer(
    config: PredictConfig,
    model: Model,
    tables: Iterator[Table] | None,
    rejects: RejectWriter | None,
) -> StreamScorer:
    schema = model.schema
    inputs = HistoryInputs(
        history=config.history_paths, related=config.related_paths, read_options=config.read_options
    )
    check_inputs(schema, inputs)

    def build_history(table: Table, mapping: ColumnMapping) -> HistoryFeatures:
        # Imported here because most models have no history.
        from rarefit.models.history.features import HistoryFeatures

        exempt_columns = _resolve_exempt_columns(config.allow_blank, mapping, schema)
        target_index = None if config.target is None else mapping.resolve_index(config.target)
        resolved = replace(inputs, exempt_columns=exempt_columns, target_index=target_index)
        return HistoryFeatures(schema, resolved, table)

    tables = tables or stream_table(
        config.source,
        config.read_options,
        schema.input_schema,
        keep_all_rows=True,
        mark_idle=schema.history is not None,
        on_reject=rejects.add_records if rejects else None,
        by_line=config.answers_every_line,
        expected_keys=_list_expected_keys(config, model),
    )
    validator = find_failing_rows if config.answers_every_line else find_invalid_cells
    scorer = StreamScorer(
        model,
        tables,
        rejects=rejects,
        find_invalid_rows=partial(validator, model),
        build_history=build_history if schema.history else None,
    )
    if config.target is not None:
        scorer.mapping.target_index = scorer.mapping.resolve_index(config.target)
    return scorer


def _list_expected_keys(config: PredictConfig, model: Model) -> list[str]:
    """Return the columns that the run reads, which a JSON line may lack wherever it is.

    Ids are among them only for JSON Lines output, where an unused one shifts no other column.
    """
    schema, costs = model.schema, model.pipeline.decision.costs
    if not schema.header:  # the columns are matched by position
        return []
    names = [field.name for field in (*schema.input_schema.required_features, *schema.text_fields)]
    if config.resolved_format == Format.JSONL:
        names += schema.input_schema.passthrough_names
    if history := schema.history:
        names += [history.own.time_column, *history.own.key_columns, *history.own.value_columns]
    names += [*(costs.column_names if costs else ()), config.target or schema.target or ""]
    known_keys = {get_name_key(field.name) for field in schema.derived_features}
    known_keys.update(map(get_name_key, names))
    references = (*config.keep, *config.segment_columns)
    names += [
        name for name in references if get_name_key(name) not in known_keys and not name.isdigit()
    ]
    return list(filter(None, names))


def _resolve_exempt_columns(
    references: Sequence[str], mapping: ColumnMapping, schema: Schema
) -> set[str]:
    """Resolve --allow-blank. With history, it may name a column that the input does not have."""
    names = {field.name for field in schema.columns} if schema.history else set()
    other_references = (reference for reference in references if reference not in names)
    return names.intersection(references) | mapping.resolve_field_names(other_references)


def _build_formatter(
    config: PredictConfig, model: Model, scorer: StreamScorer, output_format: str
) -> PredictionFormatter:
    is_ranked, explainer = config.top is not None, None
    if config.explain:
        explainer = Explainer(
            model.schema, model.pipeline, model.drift_reference, model.metadata, raising=is_ranked
        )
    return PredictionFormatter(
        model,
        scorer.mapping,
        scorer.dialect,
        config.keep,
        output_format,
        add_row_numbers=is_ranked or config.rejects_path is not None,
        explainer=explainer,
        reserved_names=[ERROR_KEY] if config.answers_every_line else [],
    )


@contextmanager
def _open_rejects(
    path: str | None, open_output: OutputOpener, answers: AnswerWriter | None
) -> Iterator[RejectWriter | None]:
    """Open the rejects file. Once complete, it is saved even if the run then fails a check."""
    if path is None:
        yield None
        return
    output_format = resolve_output_format(path, None) or DEFAULT_FORMAT
    deferred_error = None
    with open_output(path) as stream, open_sink(stream, output_format, REJECT_COLUMNS) as write:
        rejects = RejectWriter(write, path, answers)
        try:
            yield rejects
        except (DataError, GateError) as error:
            if not rejects.is_finished:
                raise
            deferred_error = error
    if deferred_error:
        raise deferred_error
