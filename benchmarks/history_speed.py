"""Time the history aggregates beside Polars and DuckDB, and check that the values agree.

    python benchmarks/history_speed.py [ROW_COUNT] [--engines NAME...] [--shuffle]

There are 17 features for each of two entities: over five windows the count, the amount over its
mean and the delayed positive rate; the recency; and the familiarity of the other entity. Each
engine runs in its own process, on all cores, from columns in memory to float32 columns in memory.
Peak memory is that of the whole process, with its input and output.
"""

import argparse
import math
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from timing import measure_wall_time, print_header, print_row

HOUR, DAY = 3600, 86_400
WINDOWS = HOUR, DAY, 7 * DAY, 30 * DAY, math.inf  # in seconds
LABEL_DELAY = 7 * DAY
PRIOR_RATE, PRIOR_WEIGHT = 0.01, 5.0
ENTITY_PAIRS = ("card", "terminal"), ("terminal", "card")
START_SECONDS, SPAN_SECONDS = 1_700_000_000, 180 * DAY
CHECKED_ROWS = 100_000


def make_columns(row_count, is_shuffled):
    """Return a payment log in whole seconds, with 200 rows per card and 100 per terminal."""
    rng = np.random.default_rng(0)
    seconds = rng.integers(START_SECONDS, START_SECONDS + SPAN_SECONDS, row_count)
    if not is_shuffled:
        seconds.sort()
    return {
        "time": seconds,
        "card": (rng.random(row_count) ** 1.5 * (row_count / 200)).astype(np.int64),
        "terminal": (rng.random(row_count) ** 1.5 * (row_count / 100)).astype(np.int64),
        "amount": rng.lognormal(3, 1, row_count).round(2),
        "label": (rng.random(row_count) < PRIOR_RATE).astype(np.int8),
    }


def make_aggregates():
    from rarefit.data.schema.history_spec import Aggregate

    prior = {"prior_rate": PRIOR_RATE, "prior_weight": PRIOR_WEIGHT}
    aggregates = []
    for entity, other in ENTITY_PAIRS:
        for window in WINDOWS:
            aggregates += [
                Aggregate("count", entity, window / DAY),
                Aggregate("mean_ratio", entity, window / DAY, "amount"),
                Aggregate("positive_rate", entity, window / DAY, **prior),
            ]
        aggregates += [Aggregate("recency", entity), Aggregate("familiarity", entity, column=other)]
    return aggregates


def make_event_log(columns):
    """Convert `columns`, and empty it so that the input is held once."""
    from rarefit.preprocessing.history.events import EventLog

    return EventLog(
        columns.pop("time") / DAY,
        {entity: columns.pop(entity).astype(float) for entity, _ in ENTITY_PAIRS},
        {"amount": columns.pop("amount")},
        columns.pop("label").astype(float),
    )


def prepare_rarefit(columns):
    """Return a function that computes the features, and one that selects rows of its result."""
    from rarefit.preprocessing.history.aggregates import compute_aggregates

    aggregates, events = make_aggregates(), make_event_log(columns)
    return (
        lambda: compute_aggregates(aggregates, events, events, LABEL_DELAY / DAY),
        lambda features, rows: features[rows],
    )


def prepare_polars(columns, is_tuned=False):
    """Use `DataFrame.rolling`, which is faster here than `rolling_sum_by(...).over(...)`.

    `is_tuned` replaces `rank().over(...)`, which is slow for many small groups, with a sort.
    """
    import polars as pl

    log = pl.DataFrame(columns).with_row_index("row")
    seconds, count = pl.col("time"), pl.col("count")

    def compute_entity(log, entity):
        frame = log.sort(entity, maintain_order=True) if is_sorted else log.sort(entity, "time")

        def roll_window(window, delay, closed):
            period = min(window, 2 * SPAN_SECONDS)
            offset = f"-{period + delay}i"
            return frame.rolling(
                "time", period=f"{period}i", offset=offset, closed=closed, group_by=entity
            )

        features = []
        for window in WINDOWS:
            earlier = roll_window(window, 0, "left").agg(count=pl.len(), mean=pl.mean("amount"))
            matured = roll_window(window, LABEL_DELAY, "both").agg(pl.sum("label"), count=pl.len())
            rates = (matured["label"] + PRIOR_WEIGHT * PRIOR_RATE) / (
                matured["count"] + PRIOR_WEIGHT
            )
            features += [earlier["count"], frame["amount"] / earlier["mean"], rates]
        previous = pl.when(seconds.shift() < seconds).then(seconds.shift()).forward_fill()
        last_features = frame.with_columns(earlier["count"]).select(
            recency=pl.when(count > 0).then((seconds - previous) / DAY),
            familiarity=pl.col("pair_count") / count,
        )
        features += last_features.get_columns()
        named = {f"f{index}": feature for index, feature in enumerate(features)}
        return frame.select("row", **named).cast(dict.fromkeys(named, pl.Float32))

    def count_pairs():
        """Count the earlier rows with the same card and terminal, which both entities need."""
        if not is_tuned:
            return log.select((seconds.rank("min") - 1).over("card", "terminal")).to_series()
        frame = log.select("row", "time", pair=pl.col("card") * 2**32 + pl.col("terminal"))
        is_new_pair = pl.col("pair").ne_missing(pl.col("pair").shift())
        tie_start = pl.when(is_new_pair | (seconds != seconds.shift())).then(pl.row_index())
        pair_start = pl.when(is_new_pair).then(pl.row_index())
        frame = frame.sort("pair", maintain_order=True) if is_sorted else frame.sort("pair", "time")
        counts = frame.select("row", count=tie_start.forward_fill() - pair_start.forward_fill())
        return counts.sort("row")["count"]

    def compute_features():
        frame = log.with_columns(pair_count=count_pairs())
        return [compute_entity(frame, entity) for entity, _ in ENTITY_PAIRS]

    is_sorted = log["time"].is_sorted()
    return (
        compute_features,
        lambda frames, rows: np.hstack([select_rows(part.to_arrow(), rows) for part in frames]),
    )


def prepare_duckdb(columns):
    import duckdb
    import pyarrow as pa

    connection = duckdb.connect()
    connection.execute("SET enable_progress_bar = false")
    connection.from_arrow(pa.table({"row": np.arange(len(columns["time"])), **columns})).create(
        "log"
    )

    def format_frame(keys, lookback, offset):
        start = "UNBOUNDED" if lookback == math.inf else lookback
        return (
            f"OVER (PARTITION BY {keys} ORDER BY time"
            f" RANGE BETWEEN {start} PRECEDING AND {offset} PRECEDING)"
        )

    features = []
    for entity, other in ENTITY_PAIRS:
        for window in WINDOWS:
            earlier = format_frame(entity, window, 1)
            matured = format_frame(entity, window + LABEL_DELAY, LABEL_DELAY)
            features += [
                f"count(*) {earlier}",
                f"amount / avg(amount) {earlier}",
                f"(coalesce(sum(label) {matured}, 0) + {PRIOR_WEIGHT * PRIOR_RATE}::DOUBLE)"
                f" / (count(*) {matured} + {PRIOR_WEIGHT}::DOUBLE)",
            ]
        same_pair = format_frame(f"{entity}, {other}", math.inf, 1)
        features += [
            f"(time - max(time) {earlier}) / {DAY}",
            f"count(*) {same_pair} / count(*) {earlier}",
        ]
    selection = ", ".join(f"({feature})::FLOAT f{index}" for index, feature in enumerate(features))
    query = f"SELECT row, {selection} FROM log"
    return lambda: connection.sql(query).to_arrow_table(), select_rows


def select_rows(table, rows):
    """Return the features of `rows` from an Arrow table in any order. Sorting it is not timed."""
    table = table.take(np.argsort(table["row"].to_numpy())[rows]).drop_columns("row")
    return np.column_stack([column.to_numpy() for column in table.columns])


ENGINES = {
    "rarefit": prepare_rarefit,
    "polars": prepare_polars,
    "polars-tuned": partial(prepare_polars, is_tuned=True),
    "duckdb": prepare_duckdb,
}


def run_engine(name, row_count, is_shuffled):
    """Return wall seconds, CPU seconds, peak bytes, and the features of evenly spaced rows."""
    ENGINES[name](make_columns(10_000, is_shuffled))[0]()  # imports, and loads compiled code
    compute_features, select_features = ENGINES[name](make_columns(row_count, is_shuffled))
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    features = compute_features()
    wall_seconds, cpu_seconds = time.perf_counter() - wall_start, time.process_time() - cpu_start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_bytes = peak if sys.platform == "darwin" else peak * 1024
    rows = np.arange(0, row_count, max(1, row_count // CHECKED_ROWS))
    return wall_seconds, cpu_seconds, peak_bytes, select_features(features, rows)


def print_scoring_times(row_count, is_shuffled):
    """Time the latest rows against the others, as a batch and one at a time."""
    from rarefit.preprocessing.history.aggregates import compute_aggregates
    from rarefit.preprocessing.history.event_index import EventIndex

    aggregates, events = make_aggregates(), make_event_log(make_columns(row_count, is_shuffled))
    delay, query_count = LABEL_DELAY / DAY, min(10_000, row_count // 2)
    queries = events.map_arrays(lambda values: values[-query_count:])
    seconds, _ = measure_wall_time(lambda: compute_aggregates(aggregates, events, queries, delay))
    print(f"\n{query_count:,} queries in a batch: {seconds:.2f} s")
    history = events.map_arrays(lambda values: values[:-query_count])
    seconds, index = measure_wall_time(lambda: EventIndex(aggregates, history, delay), repeats=1)
    latencies = []
    for row in range(min(query_count, 1000)):
        event = queries.map_arrays(lambda values, row=row: values[row : row + 1])
        start = time.perf_counter()
        index.add_events(event)
        index.compute_aggregates(event)
        latencies.append(time.perf_counter() - start)
    print(f"Building the index: {seconds:.2f} s")
    print(f"Adding and answering one row: median {1000 * np.median(latencies):.2f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("row_count", nargs="?", type=int, default=10_000_000)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--shuffle", action="store_true", help="do not sort the rows by time")
    options = parser.parse_args()
    print_header("Engine", "Wall s", "CPU s", "Peak GB", "Wall time ratio")
    reference = None
    for name in options.engines:
        with ProcessPoolExecutor(1) as pool:
            result = pool.submit(run_engine, name, options.row_count, options.shuffle).result()
        reference = reference or result
        wall_seconds, cpu_seconds, peak_bytes, features = result
        np.testing.assert_allclose(features, reference[3], rtol=1e-5, atol=1e-9, err_msg=name)
        figures = wall_seconds, cpu_seconds, peak_bytes / 1e9, wall_seconds / reference[0]
        print_row(name, *(f"{figure:.2f}" for figure in figures))
    if "rarefit" in options.engines:
        print_scoring_times(options.row_count, options.shuffle)


if __name__ == "__main__":
    main()
