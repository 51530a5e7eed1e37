"""Time the features of release 0.3.0 through the command line, Python and HTTP.

Usage: python benchmarks/features.py [ROWS...] [--interface NAME]...

The input is a generated log of payments, with 2,000 and with 50,000 training rows by default, and
a tenth as many later rows. Each feature is timed beside a baseline: the nearest task without it.
Run it twice after changing a kernel, as the first run compiles.
"""

import argparse
import http.client
import json
import logging
import os
import subprocess
import tempfile
import time
from contextlib import chdir, closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from processes import RAREFIT_COMMAND, measure_process
from serving_setup import start_server
from sklearn.tree import DecisionTreeClassifier
from timing import measure_wall_time, print_header, print_row

import rarefit

START_TIME, TRAINING_DAYS, PART_COUNT = pd.Timestamp("2026-01-05"), 90, 20
SPARSE_COLUMNS, SPARSE_VALUES = 2000, 10
SINGLE_ROW_CALLS, BATCH_ROWS = 100, 200
ENTITIES = "--entity card --entity terminal --label-delay 2d"
RDPVR = "rdpvr,subsets=20"  # a fast method, so that the fit does not hide a feature's cost
HISTORY, RELATED = "new.csv --history log.csv", "--related logins.csv"
# (name, name of the baseline, arguments). Later commands use the models of earlier ones.
COMMANDS = [
    ("inspect", "", "inspect log.csv"),
    ("train, undated", "", "train log.csv --time none -o undated.joblib"),
    ("train, dated", "train, undated", "train log.csv -o plain.joblib"),
    ("train --report", "train, dated", "train log.csv --report report.html -o out.joblib"),
    ("train --entity", "train, dated", f"train log.csv {ENTITIES} -o history.joblib"),
    ("rdpvr", "", f"train log.csv -m {RDPVR} -o out.joblib"),
    ("--entity auto", "rdpvr", f"train log.csv -m {RDPVR} --entity auto -o out.joblib"),
    ("--related", "rdpvr", f"train log.csv -m {RDPVR} --entity card {RELATED} -o r.joblib"),
    ("--label-delay", "rdpvr", f"train log.csv -m {RDPVR} --label-delay 2d -o out.joblib"),
    ("Unix times", "rdpvr", f"train unix.csv -m {RDPVR} --timezone Asia/Tokyo -o unix.joblib"),
    ("directory of CSV", "rdpvr", f"train parts -m {RDPVR} -o out.joblib"),
    ("partitioned Parquet", "rdpvr", f"train dataset -t fraud -m {RDPVR} -o out.joblib"),
    ("sparse ARFF", "rdpvr", f"train sparse.arff -m {RDPVR} -o out.joblib"),
    ("hybrid-svm", "rdpvr", "train log.csv -m hybrid-svm -o out.joblib"),
    ("smote", "", "resample log.csv -m smote -o out.csv"),
    ("condensed-nn", "smote", "resample log.csv -m condensed-nn -o out.csv"),
    ("compare", "", f"compare log.csv -m {RDPVR}"),
    ("compare --entity", "compare", f"compare log.csv -m {RDPVR} {ENTITIES}"),
    ("predict", "", "predict plain.joblib new.csv -o out.csv"),
    ("--history", "predict", f"predict history.joblib {HISTORY} -o out.csv"),
    ("--history --explain", "--history", f"predict history.joblib {HISTORY} --explain"),
    ("predict --related", "predict", f"predict r.joblib {HISTORY} {RELATED}"),
    ("--drift", "predict", "predict plain.joblib new.csv -o out.csv --drift drift.json"),
    ("--rejects", "predict", "predict plain.joblib new.jsonl -o out.jsonl --rejects rejects.csv"),
    ("Excel output", "predict", "predict plain.joblib new.csv -o out.xlsx"),
]  # fmt: skip


def write_inputs(row_count):
    """Write the tables of COMMANDS to the working directory. Return the log and the later rows."""
    rng, total_count = np.random.default_rng(row_count), row_count + row_count // 10
    seconds = np.sort(rng.integers(TRAINING_DAYS * 86_400 * 11 // 10, size=total_count))
    cards, terminals = rng.integers([row_count // 40, row_count // 100], size=(total_count, 2)).T
    spending = rng.lognormal(0, 0.6, total_count)
    is_compromised = (terminals + 7 * (seconds // (15 * 86_400))) % 20 == 0
    is_fraud = rng.random(total_count) < 0.01 + 0.7 * is_compromised + 0.8 * (spending > 3)
    frame = pd.DataFrame(
        {
            "payment_id": [f"P{index}" for index in range(total_count)],
            "time": (START_TIME + pd.to_timedelta(seconds, "s")).astype(str),
            "card": np.char.add("C", cards.astype(str)),
            "terminal": np.char.add("T", terminals.astype(str)),
            "amount": (spending * 2.0 ** (cards % 8)).round(2),
            "channel": rng.choice(["web", "shop", "phone"], total_count),
            "fraud": np.where(is_fraud, "yes", "no"),
        }
    )
    log, new = frame[:row_count], frame[row_count:]
    log.to_csv("log.csv", index=False)
    new.to_csv("new.csv", index=False)
    records = new.astype({"amount": object}).to_dict("records")
    for record in records[50::100]:
        record["amount"] = "unknown"
    Path("new.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    log.assign(time=seconds[:row_count] + int(START_TIME.timestamp())).to_csv(
        "unix.csv", index=False
    )
    logins = frame.loc[is_fraud | (rng.random(total_count) < 0.1), ["time", "card"]]
    logins["time"] = pd.to_datetime(logins["time"]) - pd.Timedelta(minutes=1)
    logins.to_csv("logins.csv", index=False)
    log.to_parquet("dataset", partition_cols=["channel"], index=False)
    os.mkdir("parts")
    for index, rows in enumerate(np.array_split(np.arange(row_count), PART_COUNT)):
        log.iloc[rows].to_csv(f"parts/{index:02}.csv", index=False)
    write_sparse_arff(rng, is_fraud[: row_count // 10])
    return log, new


def write_sparse_arff(rng, labels):
    lines = [
        "@relation words",
        *(f"@attribute w{index} numeric" for index in range(SPARSE_COLUMNS)),
    ]
    lines += ["@attribute class {no,yes}", "@data"]
    for is_positive in labels:
        indices = np.unique(
            rng.integers(SPARSE_COLUMNS // (1 + 9 * is_positive), size=SPARSE_VALUES)
        )
        cells = [f"{index} 1" for index in indices] + [f"{SPARSE_COLUMNS} yes"] * int(is_positive)
        lines.append(f"{{{','.join(cells)}}}")
    Path("sparse.arff").write_text("\n".join(lines) + "\n")


def measure_commands(*_):
    """Yield the name, the baseline's name and the seconds of each task, as the next two do."""
    for name, baseline, arguments in COMMANDS:
        yield name, baseline, measure_process([*RAREFIT_COMMAND, *arguments.split()], ".")[0]


def measure_python(log, rows):
    x, y = log.drop(columns="fraud"), log["fraud"]
    train_missing_models()
    plain, with_history = rarefit.load("plain.joblib"), rarefit.load("history.joblib")
    if not with_history.schema.history:
        raise RuntimeError("training kept no history feature")
    score_with_history = partial(with_history.predict_proba, history=log)

    def fit_classifier(**parameters):
        return lambda: rarefit.Classifier(RDPVR, **parameters).fit(x, y)

    tasks = [
        ("fit rdpvr", "", fit_classifier()),
        ("entity=", "fit rdpvr", fit_classifier(entity=["card", "terminal"], label_delay="2d")),
        ("estimator=", "fit rdpvr", fit_classifier(estimator=DecisionTreeClassifier())),
        ("read", "", lambda: rarefit.read("log.csv")),
        ("read a directory", "read", lambda: rarefit.read("parts")),
        ("predict_proba", "", lambda: plain.predict_proba(rows)),
        ("to_sklearn", "predict_proba", lambda: plain.to_sklearn().predict_proba(rows)),
        ("history=", "predict_proba", lambda: score_with_history(rows)),
        ("history=, one row", "history=", lambda: score_with_history(rows[:1])),
        ("compute_drift", "predict_proba", lambda: plain.compute_drift(rows)),
        ("explain", "", lambda: plain.explain(rows)),
        ("compute_contributions", "explain", lambda: plain.compute_contributions(rows)),
    ]  # fmt: skip
    for name, baseline, function in tasks:
        yield name, baseline, measure_wall_time(function, repeats=3, budget_seconds=1)[0]


def measure_http(_, new):
    train_missing_models()
    records = new[:BATCH_ROWS].to_dict("records")
    unix_records = [row | {"time": int(pd.Timestamp(row["time"]).timestamp())} for row in records]
    servers = [
        ("serve", "", "plain.joblib", records),
        ("Unix times", "serve", "unix.joblib", unix_records),
        ("--explain", "serve", "plain.joblib --explain", records),
        ("--history", "serve", "history.joblib --history log.csv", records),
    ]
    for name, baseline, arguments, rows in servers:
        for task, seconds in measure_server(arguments.split(), rows).items():
            yield f"{name}: {task}", baseline and f"{baseline}: {task}", seconds


def measure_server(arguments, records):
    """Return the seconds of starting, of the median request of each kind, and of a reload."""
    start = time.perf_counter()
    with (
        start_server([*RAREFIT_COMMAND, "serve", *arguments], stderr=subprocess.PIPE) as server,
        closing(http.client.HTTPConnection("127.0.0.1", server[1])) as connection,
    ):
        results = {"start": time.perf_counter() - start}

        def post_body(content_type, body):
            connection.request("POST", "/invocations", body, {"Content-Type": content_type})
            response = connection.getresponse()
            if (answer := response.read()) and response.status != 200:
                raise RuntimeError(answer)

        def measure_requests(media_type, bodies):
            requests = (partial(post_body, media_type, body.encode()) for body in bodies)
            return np.median([measure_wall_time(request, repeats=1)[0] for request in requests])

        bodies = [json.dumps({"inputs": [row]}) for row in records[:SINGLE_ROW_CALLS]]
        results["one row"] = measure_requests("application/json", bodies)
        bodies = [json.dumps({"inputs": records[-count:]}) for count in (2, BATCH_ROWS)]
        results["two rows"] = measure_requests("application/json", bodies[:1] * 9)
        results[f"{BATCH_ROWS} rows"] = measure_requests("application/json", bodies[1:] * 5)
        text = pd.DataFrame(records).to_csv(index=False)
        results[f"{BATCH_ROWS} CSV rows"] = measure_requests("text/csv", [text] * 5)
        start = time.perf_counter()
        os.utime(arguments[0])
        if b"Reloaded" not in next(line for line in server[0].stderr if b"eload" in line):
            raise RuntimeError("the reload failed")
        return results | {"reload": time.perf_counter() - start}


def train_missing_models():
    """Train the models that Python and HTTP use, unless the command line has."""
    for _, _, arguments in COMMANDS:
        path = arguments.rpartition(" -o ")[2]
        if path in ("plain.joblib", "history.joblib", "unix.joblib") and not os.path.exists(path):
            measure_process([*RAREFIT_COMMAND, *arguments.split()], ".")


INTERFACES = {"command": measure_commands, "python": measure_python, "http": measure_http}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("row_counts", nargs="*", type=int, default=[2_000, 50_000])
    parser.add_argument("--interface", action="append", choices=INTERFACES, help="default: all")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    print_header("Rows", "Interface", "Task", "Milliseconds", "Ratio to baseline")
    for row_count in arguments.row_counts:
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            frames = write_inputs(row_count)
            for interface in arguments.interface or INTERFACES:
                durations = {}
                for name, baseline, seconds in INTERFACES[interface](*frames):
                    durations[name] = seconds
                    ratio = f"{seconds / durations[baseline]:.1f}x {baseline}" if baseline else ""
                    print_row(f"{row_count:,}", interface, name, f"{seconds * 1000:,.1f}", ratio)


if __name__ == "__main__":
    main()
