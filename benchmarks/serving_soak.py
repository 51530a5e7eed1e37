"""Send `rarefit serve` 100,000 requests from 32 clients, and check every answer against `predict`.

Usage: python benchmarks/serving_soak.py [--requests N] [--no-history] [--cache DIRECTORY]

Of the requests, 2% are malformed and 2% are retries. Midway the model and the history are replaced.
The clients proceed in rounds whose rows have equal times. Such rows do not see each other, so the
right scores do not depend on the order of arrival. Rows carry their labels, and span several times
the longest window, so the history in memory must stop growing. The exit status is 1 if an answer is
wrong, or if memory grows over the last 35% of the requests. A much shorter run fails that check, as
its history is still filling.
"""

import argparse
import asyncio
import csv
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import psutil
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

CLIENT_COUNT, ROUND_SECONDS = 32, 6 * 3600
MALFORMED_SHARE = RETRY_SHARE = 0.02
POSITIVE_SHARE = 0.06
MEMORY_SAMPLE_COUNT = 20
STEADY_SAMPLE_COUNT = 7  # the last intervals, by which the allocators have settled after the reload
MAX_GROWTH_BYTES = 40  # per request; a row in the history takes about 100


def encode_row(row):
    return json.dumps({"dataframe_records": [row]}).encode()


def generate_rounds(round_count):
    """Return each round's (body, row) pairs, with None for a malformed one, and the valid rows."""
    rng, rounds, rows = random.Random(0), [], []
    for round_index in range(round_count):
        row_time = datetime.fromtimestamp(START_TIME + ROUND_SECONDS * round_index, UTC)
        rounds.append(requests := [])
        for client in range(CLIENT_COUNT):
            row = {
                "payment_id": f"N{round_index}-{client}",
                "time": f"{row_time:%Y-%m-%d %H:%M:%S}",
                "card": f"C{rng.randrange(CARD_COUNT):03}",
                "terminal": f"T{rng.randrange(TERMINAL_COUNT):02}",
                "amount": round(rng.lognormvariate(3.5, 1), 2),
                "fraud": "yes" if rng.random() < POSITIVE_SHARE else "no",
            }
            if (draw := rng.random()) < MALFORMED_SHARE:
                bodies = [
                    encode_row(row | {"amount": "a lot"}),
                    encode_row(row | {"time": "2026-13-45 99:00:00"}),
                    encode_row({name: cell for name, cell in row.items() if name != "amount"}),
                    json.dumps({"dataframe_records": [row, row | {"amount": "x"}]}).encode(),
                    encode_row(row)[:-9],
                    rng.randbytes(80),
                ]
                requests.append((rng.choice(bodies), None))
                continue
            if draw < MALFORMED_SHARE + RETRY_SHARE and rows:
                row = rng.choice(rows[-1000:])
            else:
                rows.append(row)
            requests.append((encode_row(row), row))
    return rounds, rows


def write_rows(path, rows, mode="w"):
    with open(path, mode, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        if mode == "w":
            writer.writeheader()
        writer.writerows(rows)


def predict_rows(model, path, options):
    command = [*RAREFIT_COMMAND, "predict", model, path, "--to", "jsonl", "-q", *options]
    lines = subprocess.check_output(command, stderr=subprocess.DEVNULL).splitlines()
    return {row["payment_id"]: row for row in map(json.loads, lines)}


async def post_body(connection, body):
    reader, writer = connection
    head = "POST /invocations HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    length = int(head.partition(b"content-length:")[2].split()[0])
    return int(head.split()[1]), json.loads(await reader.readexactly(length))


async def send_rounds(server, port, rounds, expected_versions, replace_files):
    """Return the count of each outcome, and the server's RSS in MB at regular intervals."""
    connections = [await asyncio.open_connection("127.0.0.1", port) for _ in range(CLIENT_COUNT)]
    counts, memory = Counter(), []
    for index, requests in enumerate(rounds):
        if index == len(rounds) // 2:
            replace_files()
        is_reloaded = counts["new model"] > 0
        answers = await asyncio.gather(
            *map(post_body, connections, (body for body, _ in requests), strict=True)
        )
        for (_, row), (status, answer) in zip(requests, answers, strict=True):
            if row is None or status != 200:
                counts[
                    "refused" if row is None and status == 400 else f"WRONG status {status}"
                ] += 1
                continue
            old, new = ([version[row["payment_id"]]] for version in expected_versions)
            if answer["predictions"] == old and (old == new or not is_reloaded):
                counts["old model" if old != new else "either model"] += 1
            else:
                counts["new model" if answer["predictions"] == new else "WRONG score"] += 1
        if (index + 1) % (len(rounds) // MEMORY_SAMPLE_COUNT) == 0:
            memory.append(server.memory_info().rss / 1e6)
    return counts, memory


def run_soak(cache, directory, request_count, has_history):
    name, options = ("history", HISTORY_OPTIONS) if has_history else ("cards", ())
    models = [
        train_model("cards.csv", cache / f"{name}.joblib", *options),
        train_model("cards.csv", cache / f"{name}-2.joblib", *options, "--seed", "2"),
    ]
    rounds, rows = generate_rounds(request_count // CLIENT_COUNT)
    model, history = directory / "model.joblib", directory / "history.csv"
    shutil.copyfile(models[0], model)
    shutil.copyfile(SAMPLES / "cards.csv", history)
    write_rows(directory / "log.csv", rows)
    options = ["--history", history] if has_history else []
    expected_versions = [predict_rows(path, directory / "log.csv", options) for path in models]

    def replace_files():
        """Overwrite in place. The history gains only half of the rows that have been scored."""
        shutil.copyfile(models[1], model)
        write_rows(history, rows[: len(rows) // 4], "a")

    with start_server([*RAREFIT_COMMAND, "serve", model, *options]) as (process, port):
        server, start = psutil.Process(process.pid), time.perf_counter()
        counts, memory = asyncio.run(
            send_rounds(server, port, rounds, expected_versions, replace_files)
        )
    print(f"{counts.total():,} requests in {time.perf_counter() - start:.0f} s")
    print(*(f"{outcome}: {count:,}" for outcome, count in counts.items()), sep="\n")
    print("RSS in MB:", *(f"{size:.1f}" for size in memory))
    steady_memory = memory[-STEADY_SAMPLE_COUNT - 1 :]
    steady_count = counts.total() * STEADY_SAMPLE_COUNT // MEMORY_SAMPLE_COUNT
    growth_bytes = (max(steady_memory) - steady_memory[0]) * 1e6 / steady_count
    print(
        f"Growth over the last {steady_count:,} requests: {growth_bytes:.0f} bytes a request "
        f"(limit {MAX_GROWTH_BYTES})"
    )
    is_correct = not any(outcome.startswith("WRONG") for outcome in counts)
    return is_correct and counts["new model"] > 0 and growth_bytes < MAX_GROWTH_BYTES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--no-history", action="store_true", help="serve a model without history")
    parser.add_argument("--cache", type=Path, help="a directory that keeps the trained models")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        cache = arguments.cache or Path(name)
        has_passed = run_soak(cache, Path(name), arguments.requests, not arguments.no_history)
    sys.exit(not has_passed)


if __name__ == "__main__":
    main()
