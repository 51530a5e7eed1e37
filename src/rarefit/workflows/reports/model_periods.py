"""The model report's section on held-out results by period."""

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.data.parsers.zones import unpack_local_days
from rarefit.data.schema.timestamps import has_packed_offsets
from rarefit.data.table.table import Table
from rarefit.data.time_units import SECONDS_PER_DAY
from rarefit.model_selection.calendar_periods import assign_calendar_periods
from rarefit.model_selection.folds import assign_time_folds
from rarefit.training.result import TrainingResult
from rarefit.training.segments import Segmentation, evaluate_segments
from rarefit.training.training_set import TrainingSet
from rarefit.workflows.reports.markup import Html, join_html, render_tag
from rarefit.workflows.reports.segments import render_segment_tables

_MAX_CALENDAR_PERIOD_COUNT = 14  # so that more days than this span at least three weeks
_COUNTER_PERIOD_COUNT = 6


def render_period_results(result: TrainingResult, training_set: TrainingSet, table: Table) -> Html:
    """Render the held-out metrics by calendar period or, for a counter, by range of its cells."""
    predictions, time_column = result.fitted.validation_predictions, result.metadata.time_column
    times = predictions.times
    if times is None or time_column is None:
        reason = "Too few periods have both classes" if time_column else "There is no time column"
        return render_tag("p.note", f"{reason}, so stability over time was not validated.")
    table_rows = result.row_indices[predictions.row_indices]
    if training_set.time_epoch_day is not None:
        days = _get_local_days(training_set, times, table_rows)
        periods, labels = assign_calendar_periods(days, _MAX_CALENDAR_PERIOD_COUNT)
    else:
        periods = assign_time_folds(times, predictions.y, _COUNTER_PERIOD_COUNT)
        column = table.columns[table.resolve_index(time_column)]

        def format_range(rows: Ints) -> str:
            first_and_last = table_rows[rows[np.argsort(times[rows])[[0, -1]]]]
            cells = (column.get_cell(row).strip() for row in first_and_last)
            return " to ".join(dict.fromkeys(cells))

        labels = tuple(format_range(np.flatnonzero(periods == code)) for code in np.unique(periods))
    segmentation = Segmentation(time_column, labels, periods)
    segments = evaluate_segments([segmentation], predictions, result.predicted)
    note = render_tag("p.note", "Held-out rows only, so the first and last periods may be partial.")
    return join_html([note, render_segment_tables(segments)])


def _get_local_days(training_set: TrainingSet, times: Floats, table_rows: Ints) -> Floats:
    """Convert the `times` of `table_rows` to days since 1970, in each cell's own UTC offset."""
    for index, field in enumerate(training_set.schema.features):
        if field.name == training_set.time_column and has_packed_offsets(field):
            rows = np.searchsorted(training_set.row_indices, table_rows)
            return unpack_local_days(training_set.dataset.x.raw[rows, index])
    assert training_set.time_unit_seconds and training_set.time_epoch_day is not None
    units_per_day = SECONDS_PER_DAY / training_set.time_unit_seconds
    return times / units_per_day + training_set.time_epoch_day
