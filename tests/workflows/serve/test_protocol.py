"""Request bodies and errors, and the agreement of both scoring paths with `predict`."""

import asyncio
import csv
import io
import itertools
import json
import math

import pandas as pd
import pytest

import rarefit
from rarefit.io.options import ReadOptions
from rarefit.workflows.serve.scorer import Scorer


@pytest.fixture(scope="module")
def model(samples, tmp_path_factory):
    """A model with an id, a date, categories, an amount in dollars, and text."""
    path = tmp_path_factory.mktemp("protocol") / "model"
    frame = pd.read_csv(samples / "orders.csv", nrows=1500).drop(columns="refund")
    rarefit.Classifier("logistic").fit(frame.drop(columns="fraud"), frame["fraud"]).save(path)
    return path


@pytest.fixture(scope="module")
def records(read_records):
    return read_records("october.csv")[:6]


@pytest.fixture
def server(start_server, model):
    return start_server(model)


def format_csv(records, **options):
    stream = io.StringIO()
    csv.writer(stream, **options).writerows([records[0], *map(dict.values, records)])
    return stream.getvalue()


def test_every_body_format_gives_output_of_predict(server, predict, model, records):
    expected = predict(model, records)
    for rows in records, records[:1]:
        names, data, text = list(rows[0]), [[*row.values()] for row in rows], format_csv(rows)
        for body in [
            ({"dataframe_records": rows, "params": {}},),
            ({"dataframe_split": {"index": [0] * len(rows), "columns": names, "data": data}},),
            ({"dataframe_split": {"data": [[*row] for row in data]}},),
            ({"instances": rows},),
            ({"inputs": {name: [row[name] for row in rows] for name in names}},),
            ({"dataframe_records": [{k.upper(): v for k, v in row.items()} for row in rows]},),
            (json.dumps({"inputs": rows}).encode("utf-8-sig"), "Application/JSON; charset=UTF-8"),
            (text.encode(), "text/csv"),
            (text.replace("\r\n", "\n").rstrip().encode("utf-8-sig"), "text/csv"),
            (text.encode("utf-16"), 'text/csv; charset="utf-16"'),
            (format_csv(rows, delimiter=";").encode(), "text/csv"),
        ]:
            status, answer = server.post_request(*body)
            assert status == 200, answer
            actual = [{k.lower(): v for k, v in row.items()} for row in answer["predictions"]]
            assert actual == expected[: len(rows)], body


def test_request_without_rows_has_no_predictions(server, records):
    assert server.score_records([]) == []
    header = ",".join(records[0]).encode() + b"\n"
    assert server.post_request(header, "text/csv") == (200, {"predictions": []})


def test_options_apply_as_in_predict(start_server, predict, model, records):
    options = "--keep=amount", "--keep=region", "--threshold=0.001"
    for explain in False, True:
        server = start_server(model, keep=["amount", "region"], threshold=0.001, explain=explain)
        expected = predict(model, records, *options, *["--explain"] * explain)
        assert server.score_records(records) == expected
        assert server.replay_rows(records[:2]) == expected[:2]


def test_concurrent_rows_share_one_model_call(server, records, monkeypatch):
    expected, batch_sizes, score_rows = server.score_records(records), [], Scorer.score_rows
    monkeypatch.setattr(
        Scorer, "score_rows", lambda *args: batch_sizes.append(len(args[1])) or score_rows(*args)
    )

    async def send_concurrently():
        bodies = ({"dataframe_records": [record]} for record in records)
        return await asyncio.gather(*map(server.send_body, bodies))

    answers = server.run(send_concurrently())
    assert [answer["predictions"][0] for _, answer in answers] == expected
    assert batch_sizes == [len(records)]


CELLS = {
    "amount": [12, 1.5, "7", "$1.234", "$1,234.50", "-$5", "NA", " 3 ", "007", None, True, -999],
    "placed": [
        *("2026-10-01T20:06:01.5", "2026-10-01 00:00", "10/02/2026 10:00", "", "2026-10-01"),
        *("2026/10/2 9:05", "02-OCT-2026 23:59:01", "Oct 2, 2026 10:00", "31 Sep 2026 10:00"),
    ],
    "region": ["SOUTH ", "moon", "NULL", "?", 3, False, math.nan, ["south"]],
    "note": ["", None, 'a "b"\n', "NULL", 5],
    "order_id": [7, 1.5, 2**70, "007", " é\\", None, True],
}


@pytest.mark.parametrize("options", [ReadOptions(), ReadOptions(missing=("-999", "moon"))])
def test_fast_path_equals_table_path(start_server, model, records, monkeypatch, options):
    server = start_server(model, read_options=options, keep=["amount"])
    rows = [records[0] | {name: cell} for name, cells in CELLS.items() for cell in cells]
    bodies = [({"dataframe_records": [row]},) for row in rows]
    if not options.missing:
        bodies += [({"inputs": [*pair]},) for pair in itertools.pairwise(rows)]
        text_rows = [row for row in rows if all(type(cell) is str for cell in row.values())]
        bodies += [(format_csv([row]).encode(), "text/csv") for row in text_rows]
    actual = [server.post_request(*body) for body in bodies]
    monkeypatch.setattr(Scorer, "prepare_rows", lambda *_: None)
    assert actual == [server.post_request(*body) for body in bodies]
    assert {status for status, _ in actual} == {200, 400}


def test_fast_path_gives_reasons_of_table_path(start_server, model, records, monkeypatch):
    server = start_server(model, explain=True)
    amounts = 1e-7, 2.5e-5, 900.0, 1e20, " 3 ", "$1,234.50", None
    rows = [*records[:4], *(records[0] | {"amount": amount} for amount in amounts)]

    async def send_concurrently():
        # The requests of one batch may order their columns differently.
        bodies = [
            {"inputs": [dict(sorted(row.items()) if index % 2 else row)]}
            for index, row in enumerate(rows)
        ]
        return await asyncio.gather(*map(server.send_body, bodies))

    with monkeypatch.context() as patch:
        patch.delattr(Scorer, "prepare_table")
        actual = [answer["predictions"][0] for _, answer in server.run(send_concurrently())]
    monkeypatch.setattr(Scorer, "prepare_rows", lambda *_: None)
    assert actual == server.replay_rows(rows)
    assert any("amount = 1e-7 (" in str(answer) for answer in actual)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"amount": "secret"}, 'request row 2: "secret" in column "amount" is not a number'),
        ({"placed": "2026-13-45 10:00"}, 'in column "placed" is not a date'),
        ({"amount": math.inf}, 'in column "amount"'),
        ({"amount": {"value": 3}}, 'row 2: column "amount" has an object'),
        ({"region": ["south"]}, 'row 2: column "region" has a list'),
    ],
)
def test_invalid_cell_is_named_but_not_logged(server, records, caplog, change, expected):
    status, answer = server.post_request({"dataframe_records": [records[0], records[1] | change]})
    assert (status, answer["error_code"]) == (400, "BAD_REQUEST")
    assert expected in answer["message"]
    assert not caplog.text


def test_key_with_a_dot_is_not_an_object(server, records):
    rows = [row | {"amount.currency": "USD"} for row in records]
    assert server.score_records(rows) == server.score_records(records)


def test_rate_far_from_capacity_is_logged(start_server, samples, tmp_path, caplog):
    frame = pd.read_csv(samples / "payments.csv", usecols=["amount", "distance_km", "fraud"])
    rows = frame.drop(columns="fraud")
    rarefit.Classifier("logistic", capacity="10%").fit(rows, frame["fraud"]).save(tmp_path / "m")
    server = start_server(tmp_path / "m")
    server.score_records(rows.to_dict("records"))
    assert "capacity" not in caplog.text
    server.score_records((rows * 5).to_dict("records"))
    assert "of the last 3,000 rows are predicted positive" in caplog.text


def test_reload_logs_features_that_requests_now_need(start_server, samples, tmp_path, caplog):
    frame, path = pd.read_csv(samples / "payments.csv", nrows=1000), tmp_path / "model"
    rarefit.Classifier("logistic").fit(frame[["amount"]], frame["fraud"]).save(path)
    server = start_server(path)
    rarefit.Classifier("logistic").fit(frame[["amount", "hour"]], frame["fraud"]).save(path)
    server.run_reload()
    assert 'Requests now need "hour" too.' in caplog.text


def test_malformed_requests_get_client_errors(server, records):
    record = {name: cell for name, cell in records[0].items() if name != "region"}
    for body, expected_status, expected_message in [
        (({"dataframe_records": [record]},), 400, 'model needs: "region"'),
        ((format_csv([record]).encode(), "text/csv"), 400, 'model needs: "region"'),
        ((b'{"dataframe_records": [{"a": 1, "a": 2}]}',), 400, 'key "a" twice'),
        ((b'{"dataframe_records": [',), 400, "not valid JSON"),
        ((b"[" * 200_000,), 400, "not valid JSON"),
        ((b"\xff",), 400, "not valid JSON"),
        (([records[0]],), 400, "not a JSON object"),
        (({"rows": []},), 400, "exactly one of"),
        (({"dataframe_records": records[0]},), 400, "must be a list"),
        (({"dataframe_records": [{}]},), 400, "no columns"),
        (({"dataframe_records": records, "params": {"threshold": 1}},), 400, '"threshold"'),
        (({"dataframe_split": {"columns": ["a"], "data": [[1, 2]]}},), 400, "2 values; expected 1"),
        (({"dataframe_split": {"columns": ["a", "a"], "data": [[1, 2]]}},), 400, "both named"),
        (({"dataframe_split": []},), 400, '"columns" and "data"'),
        ((b"", "text/csv"), 400, "request"),
        ((b"a,b\n\xe9,1\n", "text/csv"), 400, "not UTF-8"),
        ((b"{}", "text/plain"), 415, "Content-Type"),
        ((b"{}", "text/csv; charset=base64"), 415, "no encoding"),
    ]:
        status, answer = server.post_request(*body)
        assert status == expected_status, answer
        assert expected_message in answer["message"]


def test_large_body_is_refused_before_its_end(server):
    headers = {"content-type": "text/csv"}
    status, answer = server.run(server.send_request(itertools.repeat(b"1" * 10**5), headers))
    assert (status, "1,000,000 bytes" in answer["message"]) == (413, True)
    headers["content-length"] = "1000001"
    assert server.run(server.send_request(None, headers))[0] == 413  # without reading a chunk


def test_token_protects_scoring_but_not_health_checks(start_server, model, records):
    server, body = start_server(model, token="s3cret"), {"dataframe_records": records[:1]}
    assert server.post_request(body)[0] == 401
    for authorization in "Bearer s3cre", "Basic s3cret", "Bearer sécret", "s3cret":
        assert server.post_request(body, authorization=authorization)[0] == 401
    assert server.post_request(body, authorization="bearer s3cret")[0] == 200
    for path, expected in ("/ping", 200), ("/health", 200), ("/invocations", 405), ("/", 404):
        assert server.run(server.send_request(None, {}, path, "GET"))[0] == expected


def test_unexpected_error_is_logged_without_its_message(server, records, caplog, monkeypatch):
    monkeypatch.setattr(Scorer, "score_rows", lambda *_: int(records[0]["customer"]))
    status, answer = server.post_request({"dataframe_records": records[:1]})
    assert (status, answer["error_code"]) == (500, "INTERNAL_ERROR")
    assert "unexpected ValueError in " in caplog.text
    assert records[0]["customer"] not in caplog.text + answer["message"]


def test_unseen_category_is_logged_once(server, records, caplog):
    rows = [records[0] | {"region": name} for name in ("moon", "mars", "venus")]
    server.replay_rows(rows)
    server.score_records(rows)
    assert caplog.messages == ['1 row had a category in "region" that training never saw.']
