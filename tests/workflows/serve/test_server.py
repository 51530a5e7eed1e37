"""The real server, on loopback."""

import http.client
import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

import rarefit

TIMEOUT_SECONDS = 200
PAGE = Path(__file__).parents[3] / "docs" / "serving.md"


@contextmanager
def run_server(argv, **keywords):
    """Yield the process and its port once it listens."""
    environment = os.environ | {"RAREFIT_TOKEN": ""}
    options = {"stderr": subprocess.PIPE, "text": True, "env": environment}
    with subprocess.Popen(argv, **options | keywords) as process:
        try:
            line = wait_for_log(process, "Listening on http://127.0.0.1:")
            yield process, int(line.rpartition(":")[2])
        finally:
            process.kill()


def wait_for_log(process, text):
    lines = []
    for line in process.stderr:
        if text in line:
            return line
        lines.append(line)
    raise AssertionError("".join(lines))


def post_record(connection, record, **headers):
    body = json.dumps({"dataframe_records": [record]}).encode()
    connection.request(
        "POST", "/invocations", body, {"Content-Type": "application/json", **headers}
    )
    return json.load(connection.getresponse())["predictions"][0]


def test_replay_equals_predict_across_reload_and_sigterm(command, predict, workspace, read_records):
    week, model = read_records("week-outcomes.csv"), rarefit.load("model")
    decision = replace(model.pipeline.decision, threshold=0.0)
    replace(model, pipeline=replace(model.pipeline, decision=decision)).save("next")
    expected, next_expected = (
        predict(name, week, "--history=log.csv") for name in ("model", "next")
    )
    assert expected[300:] != next_expected[300:]
    with (
        run_server([*command, "serve", "model", "--history=log.csv", "--port=0"]) as (server, port),
        closing(http.client.HTTPConnection("127.0.0.1", port, TIMEOUT_SECONDS)) as connection,
    ):
        assert [post_record(connection, record) for record in week[:300]] == expected[:300]
        # Java's HttpClient sends these headers by default.
        upgrade_headers = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c"}
        assert post_record(connection, week[0], **upgrade_headers) == expected[0]
        os.replace("next", "model")
        wait_for_log(server, "Reloaded model.")
        assert [post_record(connection, row) for row in week[300:-1]] == next_expected[300:-1]

        # "100 Continue" shows that the request is open before the signal is sent.
        body = json.dumps({"dataframe_records": week[-1:]}).encode()
        connection.putrequest("POST", "/invocations")
        connection.putheader("Content-Type", "application/json")
        connection.putheader("Content-Length", len(body))
        connection.putheader("Expect", "100-continue")
        connection.endheaders()
        assert b" 100 " in connection.sock.recv(1000)
        server.terminate()
        time.sleep(1.5)  # past the second in which new requests are still accepted
        connection.send(body)
        assert json.load(connection.getresponse())["predictions"] == next_expected[-1:]
        assert (server.wait(TIMEOUT_SECONDS), server.stderr.read()) == (0, "")


def test_invalid_setup_is_reported(cli, workspace, monkeypatch):
    monkeypatch.delenv("RAREFIT_TOKEN", raising=False)
    (workspace / "bad.csv").write_text("time,card,terminal,amount\n2026-01-01 10:00,C,T,secret\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for arguments, status, expected in [
            (["--host=0.0.0.0"], 2, "RAREFIT_TOKEN"),
            ([f"--port={listener.getsockname()[1]}"], 1, "address already in use"),
            ([], 3, "the model needs a history"),
            (["--history=-"], 2, "cannot read the pipe"),
            (["--history=bad.csv"], 1, 'line 2: [redacted] in column "amount"'),
            (["--threshold=2"], 2, "from 0 to 1"),
        ]:
            result = cli("serve", "model", "--port=0", *arguments)
            assert (result.status, expected in result.err) == (status, True), result.err
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "pip install '.[serve]'" in cli("serve", "model").err


@pytest.mark.manual
def test_manual_example_gives_its_output(samples, tmp_path):
    """Run the page's commands, on a free port instead of the default one."""
    text = PAGE.read_text("utf-8")
    start, *requests = re.findall(r"^```sh\n(rarefit train.*?|curl.*?)^```", text, re.M | re.S)
    expected = json.loads(re.search(r"^```json\n(.*?)^```", text, re.M | re.S)[1])
    (tmp_path / "sample_data").symlink_to(samples)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = start.replace("rarefit serve", "exec rarefit serve --port 0")
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path, "no_proxy": "*"}}
    with run_server(["bash", "-ec", script], **options) as (_, port):
        (answer,), batch = (
            json.loads(
                subprocess.check_output(request.replace(":8000", f":{port}"), shell=True, **options)
            )["predictions"]
            for request in requests
        )
    assert answer == pytest.approx(expected["predictions"][0], abs=0.05)
    assert batch[0] == answer
    assert len(batch) == len((samples / "week.csv").read_text().splitlines()) - 1
