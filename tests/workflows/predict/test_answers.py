"""With `--rejects` and JSON Lines output, every input line gets one answer, in order, at once."""

import json
import os
import select
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from synthetic_payments import make_payments

import rarefit
from rarefit.io import layout, line_recovery

TIMEOUT_SECONDS = 60
ROWS = make_payments(3, 1).drop(columns="fraud")
CSV_HEADER, *CSV_ROWS = ROWS.to_csv(index=False).encode().splitlines()
JSON_ROWS = ROWS.to_json(orient="records", lines=True).encode().splitlines()
INVALID_LINES = {
    b"": "empty",
    b" \t": "empty",
    b"\xff\xfe\0\0\0\0,\r,": "not UTF-8",
}
INVALID_JSON = INVALID_LINES | {
    b'[{"signal": 1}]': "object",
    b"garbage": "JSON",
    b'{"signal": ': "not a row of JSON Lines",
    b'{"signal": 1}\r{"signal": 2}': "not a row of JSON Lines",
    b'{"signal": 1, "signal": 2}': "twice",
    b'{"signal": "n/k"}': '"n/k" in column "signal" is not a number',
    b'{"signal": Infinity}': "is not a number",
    b'{"signal": {"value": 1}}': '"signal" has an object',
    b'{"region": ["east"]}': '"region" has a list',
}
INVALID_CSV = INVALID_LINES | {
    b"a,1,2,east,3,4": "6 fields",
    b"a,1": "2 fields",
    b"a,one,2,east,3": '"one" in column "signal"',
    b"Total,,,,all": '"all" in column "amount"',
    b'a,1,2,"east,3': "not closed",
    CSV_HEADER: "header",
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    rows, path = make_payments(300, 0), tmp_path_factory.mktemp("answers") / "model"
    rarefit.Classifier("logistic").fit(rows.drop(columns="fraud"), rows["fraud"]).save(path)
    return path


@pytest.fixture
def exchange_lines(cli, tmp_path, monkeypatch):
    """Run `predict` between two named pipes, and await each line's answer before the next line."""
    monkeypatch.setattr(line_recovery, "_OPEN_QUOTE_TIMEOUT_SECONDS", 0.05)
    requests, responses = tmp_path / "requests", tmp_path / "responses"
    os.mkfifo(requests)
    os.mkfifo(responses)

    def send_lines(reader, header, lines):
        answers = []
        with requests.open("wb", 0) as writer:
            writer.write(header)
            for line in lines:
                writer.write(line + b"\n")
                assert select.select([reader], [], [], TIMEOUT_SECONDS)[0], line
                answers.append(json.loads(reader.readline()))
        return answers

    def run_exchange(model, lines, *options, header=b""):
        with responses.open("r+b", 0) as reader, ThreadPoolExecutor(1) as pool:
            answers = pool.submit(send_lines, reader, header, lines)
            result = cli("predict", model, requests, "-o", responses, "--to", "jsonl", *options)
            assert result.status == 0, result.err
            return answers.result()

    return run_exchange


def interleave_lines(rows, invalid_lines):
    """Return the rows, with all of `invalid_lines` before the first and before the last."""
    return [*invalid_lines, *rows[:-1], *invalid_lines, rows[-1]]


def assert_answers(answers, lines, invalid_lines, model, first_line):
    scores = iter(rarefit.load(model).positive_score(ROWS))
    for index, (line, answer) in enumerate(zip(lines, answers, strict=True)):
        if line in invalid_lines:
            assert invalid_lines[line] in answer.pop("error"), line
            assert answer == {"row": index + 1, "line": index + first_line}
        else:
            assert answer["score"] == pytest.approx(next(scores), abs=1e-6)
            assert answer["payment_id"].encode() in line


CASES = pytest.mark.parametrize(
    ("header", "rows", "invalid_lines"),
    [(b"", JSON_ROWS, INVALID_JSON), (CSV_HEADER + b"\n", CSV_ROWS, INVALID_CSV)],
    ids=["jsonl", "csv"],
)


@CASES
def test_slow_pipe_answers_each_line_at_once(
    exchange_lines, model, tmp_path, header, rows, invalid_lines
):
    lines = interleave_lines(rows, invalid_lines)
    answers = exchange_lines(model, lines, "--rejects", tmp_path / "r.csv", header=header)
    assert_answers(answers, lines, invalid_lines, model, 1 + bool(header))
    assert len(pd.read_csv(tmp_path / "r.csv")) == 2 * len(invalid_lines)


@CASES
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_file_answers_each_line(cli, model, tmp_path, header, rows, invalid_lines, line_end):
    lines, options = interleave_lines(rows, invalid_lines), ["--rejects", tmp_path / "r.csv"]
    result = cli("predict", model, "--to", "jsonl", *options, stdin=header + line_end.join(lines))
    assert result.status == 0, result.err
    answers = list(map(json.loads, result.data.splitlines()))
    assert_answers(answers, lines, invalid_lines, model, 1 + bool(header))


def test_oversized_line_and_quoted_line_break_get_one_answer(cli, model, tmp_path, monkeypatch):
    for module in layout, line_recovery:
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", 200)
    lines = [CSV_HEADER, b"x" * 500, b'"two\nlines",1,2,east,3', b"", CSV_ROWS[0]]
    options = "--to", "jsonl", "--rejects", tmp_path / "r.csv"
    answers = cli("predict", model, *options, stdin=b"\n".join(lines)).data.splitlines()
    assert [json.loads(answer).get("line") for answer in answers] == [2, None, 5, None]


def test_input_without_a_valid_line_is_answered_and_fails(cli, model, tmp_path):
    result = cli("predict", model, "--to", "jsonl", "--rejects", tmp_path / "r", stdin=b"a\nb\n")
    assert (result.status, result.out.count('"error"')) == (1, 2)
    assert "no row of standard input can be read" in result.err


@pytest.mark.parametrize("has_rejects", [False, True])
def test_absent_key_is_missing_on_any_line(exchange_lines, model, tmp_path, has_rejects):
    sparse_line = b'{"signal": 2, "region": "west"}'
    respelled_line = JSON_ROWS[0].replace(b'"amount"', b'"Amount"')
    options = ["--rejects", tmp_path / "r.csv"] * has_rejects
    first, full, last = exchange_lines(model, [sparse_line, respelled_line, sparse_line], *options)
    rows = pd.concat([ROWS[:1], pd.DataFrame([json.loads(sparse_line)])])
    expected = rarefit.load(model).positive_score(rows)
    assert [full["score"], first["score"]] == pytest.approx(expected, abs=1e-6)
    assert (first["score"], full["payment_id"]) == (last["score"], ROWS["payment_id"][0])


def test_rejected_lines_are_not_history(exchange_lines, cli, samples, tmp_path):
    log, model = pd.read_csv(samples / "cards.csv")[-1500:], tmp_path / "model"
    classifier = rarefit.Classifier("nb", entity="card", label_delay="1d")
    classifier.fit(log.drop(columns="fraud"), log["fraud"]).save(model)
    rows = pd.read_csv(samples / "week-outcomes.csv")[:3].assign(card=log["card"].iloc[-1])
    valid_lines = rows.to_json(orient="records", lines=True).encode().splitlines()
    invalid_lines = [
        json.dumps(json.loads(valid_lines[0]) | {"payment_id": "x", name: "?!"}).encode()
        for name in ("amount", "time", "fraud")
    ]
    lines = interleave_lines(valid_lines, [b"{", *invalid_lines])
    options = "--history", samples / "cards.csv", "--rejects", tmp_path / "r.csv"
    answers = exchange_lines(model, lines, *options)
    assert ["score" in answer for answer in answers] == [line in valid_lines for line in lines]
    expected = classifier.positive_score(rows, history=samples / "cards.csv")
    scores = [answer["score"] for answer in answers if "score" in answer]
    assert scores == pytest.approx(expected, abs=1e-6)
    batch = cli("predict", model, "--to", "jsonl", *options, stdin=b"\n".join(lines))
    assert list(map(json.loads, batch.data.splitlines())) == answers

    future_line = valid_lines[1].replace(b'"2026-', b'"2062-')
    answers = exchange_lines(model, [valid_lines[0], future_line, *valid_lines[1:]], *options)
    assert "2062" in answers.pop(1)["error"]
    assert [answer["score"] for answer in answers] == scores


def test_first_line_does_not_set_the_decimal_mark(exchange_lines, model, tmp_path):
    lines = [b'{"signal": "1,5"}', JSON_ROWS[0]]
    first, second = exchange_lines(model, lines, "--rejects", tmp_path / "r.csv")
    assert '"1,5" in column "signal" is not a number' in first["error"] and "score" in second
