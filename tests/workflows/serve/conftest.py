"""Models, and a server that is called in this process through ASGI."""

import asyncio
import csv
import json
import logging
import shutil

import pandas as pd
import pytest

import rarefit
from rarefit.io.options import ReadOptions
from rarefit.workflows.serve.app import ScoringApplication
from rarefit.workflows.serve.config import ScoringConfig, ServerConfig
from rarefit.workflows.serve.logs import LogFilter
from rarefit.workflows.serve.protocol import BodyParser
from rarefit.workflows.serve.reloading import Reloader
from rarefit.workflows.serve.service import ScoringService


class LocalServer:
    def __init__(self, runner, log_filter, model_path, token="", **options):
        options.setdefault("read_options", ReadOptions())
        config = ScoringConfig(model_path=str(model_path), **options)
        self.run, self.reloader = runner.run, Reloader(config, log_filter)
        self.service = ScoringService(self.reloader.load_scorer(), BodyParser(config.read_options))
        server_config = ServerConfig(host="", port=0, max_body_bytes=10**6, token=token)
        self._application = ScoringApplication(self.service, server_config)

    async def send_request(self, chunks, headers, path="/invocations", method="POST"):
        """Return the status and the JSON of the response. `chunks` is an iterator of bytes."""
        headers = [(name.encode(), value.encode()) for name, value in headers.items()]
        messages = []

        async def receive():
            chunk = next(chunks, b"")
            return {"type": "http.request", "body": chunk, "more_body": bool(chunk)}

        async def send(message):
            messages.append(message)

        await self._application({"path": path, "method": method, "headers": headers}, receive, send)
        return messages[0]["status"], json.loads(messages[1]["body"].strip() or "null")

    async def send_body(self, body, content_type="application/json", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        return await self.send_request(iter([body]), {"content-type": content_type, **headers})

    def post_request(self, *arguments, **headers):
        return self.run(self.send_body(*arguments, **headers))

    def score_records(self, records):
        """Return the predictions for `records`, which are sent in one request."""
        status, answer = self.post_request({"dataframe_records": records})
        assert status == 200, answer
        return answer["predictions"]

    def replay_rows(self, records):
        """Return the predictions for `records`, which are sent one by one."""
        return [self.score_records([record])[0] for record in records]

    async def reload_files(self):
        await self.reloader.reload_files(self.service)

    def run_reload(self):
        self.run(self.reload_files())


@pytest.fixture
def start_server(caplog):
    """Build a `LocalServer`, whose log is in `caplog`."""
    log_filter = LogFilter()
    caplog.handler.addFilter(log_filter)
    caplog.set_level(logging.INFO, "rarefit")
    with asyncio.Runner() as runner:
        yield lambda *arguments, **options: LocalServer(runner, log_filter, *arguments, **options)
    caplog.handler.removeFilter(log_filter)


@pytest.fixture
def predict(cli):
    """Return what `rarefit predict` writes as JSON Lines for `records`."""

    def run_predict(model_path, records, *options):
        lines = "".join(json.dumps(record) + "\n" for record in records).encode()
        result = cli("predict", model_path, "-", "--to", "jsonl", *options, stdin=lines)
        assert result.status == 0, result.err
        return list(map(json.loads, result.out.splitlines()))

    return run_predict


@pytest.fixture(scope="package")
def read_records(samples):
    """Return the rows of a sample table, with text cells."""

    def read_sample(name):
        with open(samples / name, newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    return read_sample


@pytest.fixture(scope="package")
def history_model(samples, tmp_path_factory):
    path, log = tmp_path_factory.mktemp("serve") / "model", pd.read_csv(samples / "cards.csv")
    classifier = rarefit.Classifier("logistic", entity=["card", "terminal"], label_delay="2d")
    classifier.fit(log.drop(columns="fraud"), log["fraud"]).save(path)
    return path


@pytest.fixture
def workspace(history_model, samples, tmp_path, monkeypatch):
    """Change to a directory with copies of the history model and its log."""
    shutil.copyfile(history_model, tmp_path / "model")
    shutil.copyfile(samples / "cards.csv", tmp_path / "log.csv")
    monkeypatch.chdir(tmp_path)
    return tmp_path
