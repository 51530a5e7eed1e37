"""Compare `rarefit serve` with default CatBoost behind FastAPI, for requests of one row.

Usage: python benchmarks/serving.py [--rounds N] [--table NAME]... [--cache DIRECTORY]

It needs wrk, which sends both servers the same rows. Each server is one process on uvicorn with
httptools and uvloop, and no access log. The peer passes CatBoost a list, which is faster than a
data frame, and runs with both a `def` and an `async def` endpoint. Every request to the history
model is a new payment, one second after the last, and so is added to the history.
The servers are measured in alternating rounds of one second, and each figure is a median.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from catboost import CatBoostClassifier
from processes import RAREFIT_COMMAND
from serving_setup import (
    CARD_COUNT,
    HISTORY_OPTIONS,
    SAMPLES,
    START_TIME,
    TERMINAL_COUNT,
    start_server,
    train_model,
)
from timing import print_header, print_row

TABLE_NAMES, CONNECTION_COUNTS, ROUND_SECONDS = ("credit", "cards"), (1, 32), 1
PEER_APPLICATION = """
from datetime import datetime
from catboost import CatBoostClassifier
from fastapi import FastAPI
from pydantic import BaseModel, create_model

model, app = CatBoostClassifier().load_model("{name}.cbm"), FastAPI()
Row = create_model("Row", {fields})

class Body(BaseModel):
    dataframe_records: list[Row]

def score(body: Body):
    rows = [[{features}] for row in body.dataframe_records]
    scores = model.predict_proba(rows)[:, 1].tolist()
    return {{"predictions": [{{"prediction": int(s > 0.5), "score": s}} for s in scores]}}

app.post("/def")(score)

@app.post("/async")
async def score_async(body: Body):
    return score(body)

@app.get("/ping")
def ping():
    return ""
"""
# `make_row(count)` returns the JSON of a row. The last line of the output has the results.
WRK_SCRIPT = """
{make_row}
wrk.method, wrk.headers["Content-Type"] = "POST", "application/json"
local count = {first_count}
function request()
  count = count + 1
  return wrk.format(nil, nil, nil, '{{"dataframe_records":[' .. make_row(count) .. ']}}')
end
function done(summary, latency)
  local errors = summary.errors
  local error_count = errors.status + errors.read + errors.write + errors.connect + errors.timeout
  print(summary.requests, summary.duration, latency:percentile(99), error_count)
end
"""
PAYMENT_SCRIPT = f"""
function make_row(count)
  return string.format(
    '{{"payment_id":"N%d","time":"%s","card":"C%03d","terminal":"T%02d","amount":%.2f}}',
    count, os.date("!%Y-%m-%d %H:%M:%S", {START_TIME} + count),
    math.random(0, {CARD_COUNT - 1}), math.random(0, {TERMINAL_COUNT - 1}), math.random() * 200)
end
"""


def write_peer(name, directory):
    """Train CatBoost on a sample table without its id, and write its FastAPI application."""
    frame = pd.read_csv(SAMPLES / f"{name}.csv")
    x, y = frame.iloc[:, 1:-1], frame.iloc[:, -1]
    types = {column: "float" if x[column].dtype.kind in "if" else "str" for column in x}
    if "time" in x:
        x, types["time"] = x.assign(time=pd.to_datetime(x["time"]).dt.hour), "datetime"
    if not (path := directory / f"{name}.cbm").exists():
        categorical = [column for column, kind in types.items() if kind == "str"]
        model = CatBoostClassifier(verbose=False, allow_writing_files=False)
        model.fit(x, y, cat_features=categorical).save_model(path)
    source = PEER_APPLICATION.format(
        name=name,
        fields=", ".join(f"{column}={kind}" for column, kind in types.items()),
        features=", ".join(f"row.{column}" + ".hour" * (column == "time") for column in types),
    )
    (directory / f"{name}_peer.py").write_text(source)
    uvicorn_options = "--no-access-log", "--log-level", "warning"
    return [sys.executable, "-m", "uvicorn", f"{name}_peer:app", *uvicorn_options]


def build_row_script(name):
    if name == "cards":
        return PAYMENT_SCRIPT
    rows = pd.read_csv(SAMPLES / f"{name}.csv").iloc[:, :-1].to_dict("records")
    literals = ",".join(f"[[{json.dumps(row)}]]" for row in rows)
    return (
        f"local rows = {{{literals}}}\nfunction make_row(count) return rows[count % #rows + 1] end"
    )


class LoadTarget:
    """One endpoint of a running server, and its measurements by the number of connections."""

    def __init__(self, process, url, row_script):
        self._process, self._url, self._row_script = psutil.Process(process.pid), url, row_script
        self._sent_count, self._samples = 0, defaultdict(list)

    def run_load(self, connection_count, seconds, directory):
        script = WRK_SCRIPT.format(make_row=self._row_script, first_count=self._sent_count)
        (directory / "load.lua").write_text(script)
        options = f"-t1 -c{connection_count} -d{seconds}s --timeout 60s -s load.lua".split()
        start_cpu = sum(self._process.cpu_times()[:2])
        output = subprocess.check_output(["wrk", *options, self._url], cwd=directory, text=True)
        cpu_seconds = sum(self._process.cpu_times()[:2]) - start_cpu
        count, duration, p99, error_count = map(float, output.splitlines()[-1].split())
        if error_count:
            raise RuntimeError(f"{error_count:.0f} requests to {self._url} failed")
        self._sent_count += int(count) + 2 * connection_count
        figures = count / duration * 1e6, p99 / 1000, cpu_seconds / count * 1e6
        self._samples[connection_count].append(figures)

    def compute_medians(self, connection_count):
        """Return the requests a second, the p99 in ms and the CPU microseconds a request."""
        return np.median(self._samples[connection_count], axis=0)


def start_targets(name, directory, stack):
    """Start the peer and rarefit on the table `name`, to run until `stack` is closed."""
    model = train_model(f"{name}.csv", directory / f"{name}.joblib")
    serve_command = [*RAREFIT_COMMAND, "serve", "-q"]
    servers = [
        (write_peer(name, directory), {"CatBoost, def": "def", "CatBoost, async": "async"}),
        ([*serve_command, model], {"rarefit": "invocations"}),
    ]
    if name == "cards":
        model = train_model("cards.csv", directory / "history.joblib", *HISTORY_OPTIONS)
        command = [*serve_command, model, "--history", SAMPLES / "cards.csv"]
        servers.append((command, {"rarefit with history": "invocations"}))
    targets, row_script = {}, build_row_script(name)
    for command, paths in servers:
        process, port = stack.enter_context(start_server(command, cwd=directory))
        for label, path in paths.items():
            targets[label] = LoadTarget(process, f"http://127.0.0.1:{port}/{path}", row_script)
    return targets


def run_benchmark(directory, table_names, round_count):
    print_header("Table", "Connections", "Server", "Requests/s", "p99 ms", "CPU µs", "Ratio")
    for name in table_names:
        with ExitStack() as stack:
            targets = start_targets(name, directory, stack)
            for _, count, target in product(
                range(round_count), CONNECTION_COUNTS, targets.values()
            ):
                target.run_load(count, ROUND_SECONDS, directory)
        for count in CONNECTION_COUNTS:
            rows = {label: target.compute_medians(count) for label, target in targets.items()}
            peer_rate = max(rows["CatBoost, def"][0], rows["CatBoost, async"][0])
            baselines = {
                "rarefit": ("the faster peer", peer_rate),
                "rarefit with history": ("rarefit", rows["rarefit"][0]),
            }
            for label, (rate, p99, cpu) in rows.items():
                baseline, baseline_rate = baselines.get(label, ("", 0))
                ratio = f"{rate / baseline_rate:.2f}x {baseline}" if baseline else ""
                print_row(name, count, label, f"{rate:,.0f}", f"{p99:.2f}", f"{cpu:.0f}", ratio)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="of each measurement")
    parser.add_argument("--table", action="append", choices=TABLE_NAMES)
    parser.add_argument("--cache", type=Path, help="a directory that keeps the trained models")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = (arguments.cache or Path(temporary_directory)).resolve()
        run_benchmark(directory, arguments.table or TABLE_NAMES, arguments.rounds)


if __name__ == "__main__":
    main()
