"""Scoring of synthetic rows, so that no request waits for an import or for compilation."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from rarefit.data.parsers.zones import DATE_ONLY, NAIVE
from rarefit.data.schema.schema import Field
from rarefit.data.table.dialect import Dialect
from rarefit.errors import DataError, GateError, UsageError
from rarefit.io.options import ReadOptions
from rarefit.workflows.serve.logs import discard_logs
from rarefit.workflows.serve.protocol import BodyParser
from rarefit.workflows.serve.rows import RequestRows
from rarefit.workflows.serve.scorer import Scorer

_BATCH_ROWS = 512  # predictors have other kernels for many rows


def warm_up(scorer: Scorer, keep: Sequence[str]) -> None:
    """Score rows without adding them to the history. `keep` has the columns of --keep."""
    schema = scorer.model.schema
    samples = {field.name: _make_sample(field) for field in schema.input_columns}
    known_names = {field.name for field in schema.columns}
    samples |= {name: "" for name in keep if name not in known_names}
    pipeline = scorer.model.pipeline
    pipeline.predictor.warm_up(pipeline.encoder.cardinalities)
    with discard_logs():
        # A sample may be invalid for its column, for example in its time zone.
        for cells in [""] * len(samples), [*samples.values()]:
            for row_count in 1, 2:
                table = RequestRows(tuple(samples), [cells] * row_count, Dialect()).to_table(())
                with suppress(DataError, GateError, UsageError):
                    prepared, _ = scorer.encode_table(table)
                    scorer.score_table(prepared)
                    raw = np.repeat(prepared.batch.raw, _BATCH_ROWS, axis=0)
                    pipeline.predict_proba(raw, prepared.batch.texts)
        with suppress(DataError):
            BodyParser(ReadOptions()).parse_csv(b"a,b\n1,2\n", None, schema.input_schema)
        if scorer.features:
            scorer.features.warm_up()


def _make_sample(field: Field) -> str:
    if field.role == "target":
        return ""
    if field.kind == "date":
        return "2020-01-13 10:30:00" + "Z" * bool(set(field.zones) - {NAIVE, DATE_ONLY})
    if field.kind == "numeric":
        return f"{field.magnitudes[1]:g}" if field.magnitudes else "1"
    return "sample text"
