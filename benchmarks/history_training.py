"""Time `rarefit train` on the event logs, beside aggregates in Polars plus default CatBoost.

Usage: python benchmarks/history_training.py DATA [--table NAME]...

Each is a whole process on all cores, from the training file to a saved model. The script computes
the usual hand-written aggregates, and drops the ids, which would slow CatBoost as categories.
rarefit also selects features, and validates its model. CatBoost takes minutes on the large tables.
"""

import argparse
import csv
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import print_header, print_row

HOUR, DAY = 3600, 86_400
ALL_TIME = 100 * 365 * DAY
OWN_WINDOWS = HOUR, DAY, 7 * DAY, 30 * DAY, ALL_TIME
RELATED_WINDOWS = 7 * DAY, 30 * DAY, 90 * DAY, 365 * DAY, ALL_TIME
MAX_AMOUNT_COUNT = 3
PRIOR_WEIGHT = 5


def read_frame(path, time_column, entities):
    """Read a CSV file, with its time column as `seconds`, in the order of time."""
    import polars as pl

    types = dict.fromkeys([time_column, *entities], pl.String)
    frame = pl.read_csv(path, null_values="?", schema_overrides=types, infer_schema_length=None)
    seconds = pl.col(time_column).str.to_datetime().dt.epoch("s")
    return frame.with_columns(seconds=seconds).drop(time_column).sort("seconds")


def list_numbers(frame):
    import polars.selectors as cs

    return frame.select(cs.numeric() - cs.by_name("seconds", "label", require_all=False)).columns


def add_own_aggregates(frame, entities, delay):
    import polars as pl

    amounts = sorted(list_numbers(frame), key=lambda name: not frame[name].dtype.is_float())
    amounts, prior_count = amounts[:MAX_AMOUNT_COUNT], PRIOR_WEIGHT * frame["label"].mean()
    for entity in entities:
        frame, features = frame.sort(entity, "seconds"), []
        for window in OWN_WINDOWS:
            options = {"period": f"{window}i", "group_by": entity}
            earlier = frame.rolling("seconds", closed="left", **options).agg(
                pl.col(amounts).mean(), count=pl.len()
            )
            matured = frame.rolling("seconds", offset=f"-{window + delay}i", **options).agg(
                rate=(pl.sum("label") + prior_count) / (pl.len() + PRIOR_WEIGHT)
            )
            features += [earlier["count"], matured["rate"]]
            features += [frame[name] / earlier[name] for name in amounts]
        features.append(pl.col("seconds").diff().over(entity))
        features += [
            (pl.col("seconds").rank("min") - 1).over(entity, other) / earlier["count"]
            for other in entities
            if other != entity
        ]
        frame = frame.with_columns(**{f"{entity}_{i}": item for i, item in enumerate(features)})
    return frame.sort("seconds")


def add_related_aggregates(frame, related, entity):
    import polars as pl

    numbers, age = list_numbers(related), pl.col("cutoff") - pl.col("seconds")
    features = [age.min(), *(pl.col(name).last() for name in numbers)]
    for window in RELATED_WINDOWS:
        features.append((age <= window).sum())
        features += [pl.col(name).filter(age <= window).mean() for name in numbers]
    cutoffs = frame.select(entity, cutoff="seconds")
    earlier = related.join(cutoffs, entity, maintain_order="left").filter(age > 0)
    aggregates = earlier.group_by(entity, "cutoff").agg(
        **{f"related_{index}": item for index, item in enumerate(features)}
    )
    return frame.join(
        aggregates, how="left", left_on=[entity, "seconds"], right_on=[entity, "cutoff"]
    )


def train_peer(entry, data_directory, model_path):
    import polars as pl
    from catboost import CatBoostClassifier

    entities = entry["entities"].split("|")
    frame = read_frame(get_path(data_directory, entry, "train"), entry["time"], entities)
    label = (pl.col(entry["target"]).cast(pl.String) == entry["positive"]).cast(pl.Int32)
    frame = frame.with_columns(label=label).drop(entry["target"])
    if entry["related_time"]:
        path = get_path(data_directory, entry, "related")
        related = read_frame(path, entry["related_time"], entities)
        frame = add_related_aggregates(frame, related, entities[0])
    else:
        delay = int(entry["label_delay"][:-1]) * {"h": HOUR, "d": DAY}[entry["label_delay"][-1]]
        frame = add_own_aggregates(frame, entities, delay)
    x = frame.drop("label", *entities)
    texts = x.select(pl.col(pl.String)).columns
    dates = [name for name in texts if x[name].str.contains(r"^\d{4}-\d\d-\d\d").all()]
    ids = [name for name in texts if name not in dates and x[name].n_unique() > len(x) / 2]
    x = x.drop(ids).with_columns(pl.col(dates).str.to_datetime().dt.epoch("s"))
    x = x.with_columns(pl.col(pl.String).fill_null(""))
    model = CatBoostClassifier(verbose=False, allow_writing_files=False)
    categories = x.select(pl.col(pl.String)).columns
    model.fit(x.to_pandas(), frame["label"].to_numpy(), cat_features=categories)
    model.save_model(model_path)


def get_path(data_directory, entry, part):
    return data_directory / "events" / f"{entry['name']}-{part}.csv.gz"


def build_train_command(entry, data_directory, model_path):
    command = ["-m", "rarefit", "train", get_path(data_directory, entry, "train"), "-o", model_path]
    for name in "target", "positive", "time", "label_delay", "related_time":
        command += [f"--{name.replace('_', '-')}", entry[name]] if entry[name] else []
    for entity in entry["entities"].split("|"):
        command += ["--entity", entity]
    if entry["related_time"]:
        command += ["--related", get_path(data_directory, entry, "related")]
    return command


def measure_process(arguments):
    """Return the wall seconds and the CPU seconds of a Python process."""
    wall_start, start = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    result = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, check=False
    )
    if result.returncode:
        sys.exit(result.stderr)
    end = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - wall_start, sum(end[:2]) - sum(start[:2])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--table", action="append")
    parser.add_argument("--peer-model", help="only train the peer on --table, and save it here")
    options = parser.parse_args()
    with (options.data / "events" / "suite.csv").open() as file:
        entries = [
            row for row in csv.DictReader(file) if not options.table or row["name"] in options.table
        ]
    if options.peer_model:
        train_peer(entries[0], options.data, options.peer_model)
        return
    print_header("Table", "Wall s", "Peer", "Speedup", "CPU s", "Peer", "Speedup")
    for entry in entries:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "model")
            own = measure_process(build_train_command(entry, options.data, path))
            peer_options = "--table", entry["name"], "--peer-model", path
            peer = measure_process([__file__, options.data, *peer_options])
        cells = [(f"{a:.1f}", f"{b:.1f}", f"{b / a:.1f}x") for a, b in zip(own, peer, strict=True)]
        print_row(entry["name"], *cells[0], *cells[1])


if __name__ == "__main__":
    main()
