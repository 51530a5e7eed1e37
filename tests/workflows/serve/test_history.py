"""A served history: retries, labels, coverage, eviction and reloading."""

import asyncio
import gc
import math
import weakref
from dataclasses import replace

import pandas as pd
import pytest

import rarefit
from rarefit.workflows.serve import reloading
from rarefit.workflows.serve.history import journal, store


@pytest.fixture(scope="module")
def week(read_records):
    return read_records("week-outcomes.csv")


@pytest.fixture(scope="module")
def feature_options(history_model):
    return [f"--keep={field.name}" for field in rarefit.load(history_model).schema.derived_features]


@pytest.fixture
def server(start_server, workspace):
    return start_server("model", history_paths=["log.csv"])


@pytest.fixture
def expected(predict, workspace, week):
    return predict("model", week, "--history=log.csv")


def drop_column(records, name):
    return [{key: cell for key, cell in record.items() if key != name} for record in records]


def append_rows(path, records):
    pd.DataFrame(records).to_csv(path, mode="a", header=False, index=False)


def edit_model(path, edit_field=lambda field: field, **coverage):
    """Rewrite the model with changed fields, or a changed coverage of its history."""
    model = rarefit.load(path)
    spec = model.schema.history
    own = replace(spec.own, coverage=replace(spec.own.coverage, **coverage))
    columns = tuple(map(edit_field, model.schema.columns))
    schema = replace(model.schema, columns=columns, history=replace(spec, own=own))
    replace(model, schema=schema).save(path)


def count_events(server):
    return len(server.service.scorer.store._index)


def test_features_and_reasons_equal_predict(
    start_server, predict, workspace, week, feature_options
):
    names = [option.removeprefix("--keep=") for option in feature_options]
    server = start_server("model", history_paths=["log.csv"], keep=names, explain=True)
    actual = server.score_records(week[:100]) + server.replay_rows(week[100:103])
    assert actual == predict(
        "model", week[:103], "--history=log.csv", "--explain", *feature_options
    )


def test_retried_rows_and_rows_of_history_count_once(server, expected, week, read_records):
    event_count = count_events(server)
    server.replay_rows(read_records("cards.csv")[-3:])
    assert server.replay_rows(week[:50] + week[20:60]) == expected[:50] + expected[20:60]
    assert server.score_records(week[55:65]) == expected[55:65]
    assert server.score_records(week[:200]) == expected[:200]
    lowercase_retry = week[199] | {"card": week[199]["card"].lower()}
    assert server.replay_rows([lowercase_retry, *week[200:]])[1:] == expected[200:]
    assert count_events(server) == event_count + len(week)


def test_concurrent_rows_see_each_other(server, expected, week):
    async def send_concurrently():
        requests = [[record] for record in week[:60]]  # a table request follows pending rows
        requests += [week[60:80], *([record] for record in week[50:100])]
        return await asyncio.gather(*(server.send_body({"inputs": rows}) for rows in requests))

    answers = [
        row for _, answer in server.run(send_concurrently()) for row in answer["predictions"]
    ]
    assert answers == expected[:80] + expected[50:100]


def test_rows_with_equal_time_and_keys_are_distinguished(start_server, workspace, week):
    server, row = start_server("model", history_paths=["log.csv"]), week[0]
    event_count = count_events(server)
    server.replay_rows([row, row | {"amount": "1"}, row | {"payment_id": "other"}])
    assert count_events(server) == event_count + 2
    edit_model("model", identity_columns=())
    server = start_server("model", history_paths=["log.csv"])
    (row,) = drop_column([row], "payment_id")
    server.replay_rows([row, row, row | {"amount": "1"}])
    assert count_events(server) == event_count + 2
    for _ in range(2):  # as in a file, repeats within one request count
        server.score_records([row] * 3)
        assert count_events(server) == event_count + 4


def test_refused_request_changes_nothing(server, expected, week, caplog):
    server.replay_rows(week[:10])
    event_count, row = count_events(server), week[10] | {"payment_id": "other"}
    for change, expected_status, expected_message in [
        ({"amount": "a lot"}, 400, 'column "amount"'),
        ({"card": ["C001"]}, 400, 'column "card" has a list'),
        ({"fraud": "perhaps"}, 400, 'label "perhaps" in column "fraud"'),
        ({"time": "2062-03-01 10:11:12"}, 409, "no rows for"),
    ]:
        for records in [row | change], [row, row | change]:
            status, answer = server.post_request({"dataframe_records": records})
            assert (status, expected_message in answer["message"]) == (expected_status, True)
    status, answer = server.post_request({"dataframe_records": drop_column([row], "card")})
    assert (status, '"card"' in answer["message"]) == (400, True)
    assert count_events(server) == event_count
    assert server.replay_rows(week[10:]) == expected[10:]
    assert "Refused a request" in caplog.text
    assert "2062" not in caplog.text


@pytest.mark.parametrize("source", ["requests", "file"])
def test_scoring_stops_until_labels_arrive(server, expected, week, source):
    unlabeled = drop_column(week, "fraud")
    for index, record in enumerate(unlabeled):  # noqa: B007
        status, answer = server.post_request({"dataframe_records": [record]})
        if status != 200:
            break
    assert (status, 'labels in "fraud" stop at' in answer["message"]) == (409, True)
    if source == "file":
        append_rows("log.csv", week[: index - 20])
    else:
        server.replay_rows(week[:100])
        server.score_records(week[100 : index - 20])
        edit_model("model")
    server.run_reload()
    assert server.replay_rows(unlabeled[index : index + 50]) == expected[index : index + 50]


def test_stale_history_is_refused_unless_allowed(server, start_server, week):
    status, answer = server.post_request({"dataframe_records": week[-1:]})
    assert (status, "the history is stale" in answer["message"]) == (409, True)
    server = start_server("model", history_paths=["log.csv"], allow_blank=["time", "fraud"])
    assert len(server.score_records(week[-1:])) == 1


def test_keys_that_history_writes_differently_are_refused(server, week):
    rows = [row | {"card": f"card-{row['card']}"} for row in week[:30]]
    status, answer = [server.post_request({"dataframe_records": [row]}) for row in rows][-1]
    assert (status, 'values of "card"' in answer["message"]) == (409, True)


def test_row_without_time_is_scored_and_logged(server, week, caplog):
    event_count = count_events(server)
    assert len(server.score_records([week[0] | {"time": None}])) == 1
    assert '1 row had no time in "time"' in caplog.text
    assert count_events(server) == event_count


def test_reload_keeps_rows_that_arrive_before_and_during_it(server, expected, week, monkeypatch):
    monkeypatch.setattr(journal, "_CHUNK_ROWS", 16)
    event_count = count_events(server)
    server.replay_rows(week[:60])
    server.post_request(pd.DataFrame(week[60:90]).to_csv(index=False).encode(), "text/csv")
    append_rows("log.csv", week[:30])
    old_store = weakref.ref(server.service.scorer.store)

    async def send_during_reload():
        reload, answers = asyncio.create_task(server.reload_files()), []
        for record in week[90:400]:
            answers += (await server.send_body({"dataframe_records": [record]}))[1]["predictions"]
        await reload
        return answers

    gc.disable()  # the server freezes its objects, so a reference cycle would leak
    try:
        assert server.run(send_during_reload()) == expected[90:400]
        assert old_store() is None
    finally:
        gc.enable()
    edit_model("model")
    server.run_reload()
    assert server.replay_rows(week[380:]) == expected[380:]
    assert count_events(server) == event_count + len(week)


def test_reload_keeps_requests_that_differ_in_time_format(server, expected, week, caplog):
    def format_time(index, text):
        seconds = int(pd.Timestamp(text).timestamp())
        return [text, seconds, seconds * 1000][index % 3]

    server.replay_rows(
        [row | {"time": format_time(i, row["time"])} for i, row in enumerate(week[:9])]
    )
    event_count = count_events(server)
    edit_model("model")
    server.run_reload()
    assert (caplog.messages[-1], count_events(server)) == ("Reloaded model.", event_count)
    assert server.replay_rows(week[:40]) == expected[:40]
    assert count_events(server) == event_count + 31


def test_row_with_later_time_does_not_block_reload(server, expected, week, caplog):
    server.replay_rows(week[:20])
    server.score_records([week[0] | {"payment_id": "other", "time": "2026-03-03 10:00:00"}])
    append_rows("log.csv", week[:40])
    server.run_reload()
    assert caplog.messages[-1] == "Reloaded log.csv."
    assert server.replay_rows(week[40:60]) == expected[40:60]


def test_history_that_keeps_growing_is_reloaded(server, week, workspace, monkeypatch, caplog):
    monkeypatch.setattr(reloading, "POLL_SECONDS", 0)
    text = pd.DataFrame(week).to_csv(header=False, index=False)
    text, line_count = text[:1000], text[:1000].count("\n")
    old_scorer, event_count = server.service.scorer, count_events(server)
    read_versions = reloading.read_file_versions

    async def wait_for_reload():
        watcher = asyncio.create_task(server.reloader.watch_files(server.service))
        async with asyncio.timeout(60):
            while not caplog.messages:
                await asyncio.sleep(0.01)
        watcher.cancel()

    with open(workspace / "log.csv", "ab", buffering=0) as file:
        file.write(text[: text.rindex("\n")].encode() + b"\nP")
        # The last line stays incomplete, and grows at every check of the file.
        monkeypatch.setattr(
            reloading, "read_file_versions", lambda paths: file.write(b"1") and read_versions(paths)
        )
        server.run(wait_for_reload())
    assert caplog.messages[0] == "Reloaded log.csv."
    assert server.service.scorer is not old_scorer
    assert count_events(server) == event_count + line_count
    monkeypatch.setattr(reloading, "read_file_versions", read_versions)
    for _ in range(2):  # the second time, the history has not grown
        edit_model("model")
        server.run_reload()
        assert caplog.messages[-1] == "Reloaded model."


def test_damaged_replacement_is_logged_and_not_used(server, expected, week, workspace, caplog):
    lines = (workspace / "log.csv").read_text().splitlines(keepends=True)
    model_bytes = (workspace / "model").read_bytes()
    server.replay_rows(week[:20])
    for content, expected_message in [
        (lines[:-100], "ends earlier"),
        (lines[::2], "as many rows"),
        (lines[:1] + lines[-200:], "too short"),
        ([*lines, 'P1,2026-03-01 05:00:00,C001,T01,"se""cret",no\n'], 'column "amount"'),
        ([], "log.csv"),
    ]:
        caplog.clear()
        (workspace / "log.csv").write_text("".join(content))
        server.run_reload()
        assert "Cannot reload log.csv" in caplog.text
        assert expected_message in caplog.text
        assert "cret" not in caplog.text
    # A damaged model does not block the reload of the history.
    (workspace / "model").write_bytes(model_bytes[:-100])
    (workspace / "log.csv").write_text("".join(lines))
    server.run_reload()
    assert "Cannot reload model" in caplog.messages[-2]
    assert caplog.messages[-1] == "Reloaded log.csv."
    assert server.replay_rows(week[20:100]) == expected[20:100]


def test_memory_is_bounded_by_longest_window(start_server, predict, workspace, week, monkeypatch):
    def shorten_window(field):
        aggregate = field.aggregate and replace(field.aggregate, window=0.25)
        return replace(field, aggregate=aggregate)

    monkeypatch.setattr(store, "_MIN_EVICTION_ROWS", 20)
    monkeypatch.setattr(store, "_EVICTION_SHARE", 0)
    monkeypatch.setattr(journal, "_CHUNK_ROWS", 16)
    edit_model("model", shorten_window)
    server = start_server("model", history_paths=["log.csv"])
    expected = predict("model", week, "--history=log.csv")
    assert server.replay_rows(week) == expected
    retained_share = 2 * (2 + 0.25) / 7  # twice the label delay and the window, of one week
    assert count_events(server) < 1.2 * retained_share * len(week)
    chunk_count = len(server.service.scorer.store.journal.get_chunks())
    assert chunk_count < 1.2 * retained_share * math.ceil(len(week) / 16)
    status, answer = server.post_request({"dataframe_records": week[:1]})
    assert (status, "no longer in memory" in answer["message"]) == (409, True)
    append_rows("log.csv", week)
    server.run_reload()
    assert count_events(server) < 1.2 * retained_share * len(week)
    assert server.replay_rows(week[-20:]) == expected[-20:]
    assert count_events(server) < 1.2 * retained_share * len(week)


def test_related_tables_equal_predict(start_server, predict, samples, tmp_path, read_records):
    log, types = pd.read_csv(samples / "cards.csv"), pd.read_csv(samples / "terminals.csv")
    types["risk"] = types["terminal"].map(log["fraud"].eq("yes").groupby(log["terminal"]).mean())
    alerts = log.loc[log["fraud"] == "yes", ["time", "card", "amount"]]
    alerts["time"] = pd.to_datetime(alerts["time"]) - pd.Timedelta(minutes=1)
    paths = [str(tmp_path / name) for name in ("types.csv", "alerts.csv")]
    types.to_csv(paths[0], index=False)
    alerts.to_csv(paths[1], index=False)
    classifier = rarefit.Classifier("logistic", entity=["card", "terminal"])
    classifier.fit(log[:2000].drop(columns="fraud"), log["fraud"][:2000], related=paths)
    classifier.save(model := tmp_path / "model")
    assert len(rarefit.load(model).schema.history.related) == 2
    records, history = read_records("cards.csv")[2000:2060], str(samples / "cards.csv")
    records[5]["terminal"], records[5]["payment_id"] = "unknown", "new"
    server = start_server(model, history_paths=[history], related_paths=paths)
    options = f"--history={history}", *(f"--related={path}" for path in paths)
    actual = server.replay_rows(records[:30])
    actual += server.score_records(records[30:35]) + server.score_records(records[35:])
    assert actual == predict(model, records, *options)
