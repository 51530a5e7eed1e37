"""`rarefit inspect` on a table."""

import json
import shlex


def test_json_has_documented_keys(cli, samples):
    report = json.loads(cli("inspect", samples / "payments.csv", "--json").out)
    assert (report["rows"], report["target"], report["positive"]) == (3000, "fraud", "yes")
    assert report["classes"] == {"no": 2967, "yes": 33}
    columns = {
        column["name"]: (column["kind"], column["role"], column["missing"])
        for column in report["columns"]
    }
    assert columns["payment_id"] == ("text", "id", 0)
    assert columns["date"] == ("date", "feature", 0)
    assert columns["distance_km"] == ("numeric", "feature", 118)
    assert [finding["kind"] for finding in report["findings"]] == ["time", "id", "hardness"]
    assert sorted(report["findings"][0]) == ["column", "kind", "message"]


def test_text_has_bars_ratio_and_runnable_next_command(cli, samples, tmp_path, monkeypatch):
    text = cli("inspect", samples / "credit.csv").out
    assert "imbalance ratio 2.3 to 1" in text and "█" * 30 in text
    monkeypatch.chdir(tmp_path)
    assert cli(*shlex.split(text.splitlines()[-1])[1:], "-m", "none:nb").status == 0
    assert (tmp_path / "credit.joblib").exists()


def test_markup_and_escape_codes_are_not_interpreted(cli):
    content = b"weight [kg],[/bold]\n1,\x1b[31ma\n2,b\n3,b\n"
    text = cli("inspect", "-", stdin=content).out
    assert "weight [kg]" in text and "[/bold]" in text and "\x1b" not in text


def test_empty_table_is_reported(cli):
    result = cli("inspect", "-", stdin=b"x,class\n")
    assert result.status == 0 and "0 rows" in result.out


def test_piped_output_has_no_trailing_spaces(cli, samples, tmp_path):
    input_path, model_path = samples / "credit.csv", tmp_path / "model"
    train_stderr = cli("train", input_path, "-m", "none:nb", "--estimate", "-o", model_path).err
    for text in train_stderr, cli("inspect", input_path).out, cli("inspect", model_path).out:
        assert text and " \n" not in text
