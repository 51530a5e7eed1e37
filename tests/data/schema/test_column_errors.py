"""Every option that a column error suggests resolves it when passed verbatim."""

import json
import re
import shlex

import pytest

from rarefit.data.schema.column_errors import ColumnError, build_ignore_hint, combine_errors
from rarefit.errors import iter_options

NUMBERS = [f"{i * 37 % 101}.5" for i in range(120)]
OPTION_PATTERN = re.compile(
    r"(?:--missing (?:\"[^\"]*\"|'[^']*') ?)+"
    r"|--(?:categorical|numeric|ignore) (?:\"[^\"]*\"|'[^']*')"
    r'|--decimal "[.,]"|--date-order "\w{3}"'
)
INVALID_COLUMNS = {
    "a word": ["oops", *NUMBERS[1:]],
    "shell $yntax": ['"$x ""y"" `z`"', *NUMBERS[1:]],
    "infinities": ["inf", "-inf", "Infinity", *NUMBERS[3:]],
    "mixed marks": [*(f"{i},5" for i in range(8)), *NUMBERS[8:]],
    "currencies": [f"{'$€'[i % 4 == 0]}{number}" for i, number in enumerate(NUMBERS)],
    "thousands": [f"{i % 9 + 1}.{i + 100} kg" for i in range(120)],
    "day or month": [f"0{i % 7 + 1}/1{i % 2}/2024" for i in range(120)],
    "day or year": [f"{i % 15 + 13}-03-{i % 17 + 10}" for i in range(120)],
    "no such day": ["2023-02-30", *["2023-02-28", "2023-03-01"] * 60][:120],
}


@pytest.fixture
def write_table(tmp_path):
    def write_columns(columns, name="data.csv"):
        columns = columns | {"z": [i % 7 for i in range(120)], "class": ["a", "b", "b"] * 40}
        lines = [columns, *zip(*columns.values(), strict=True)]
        (tmp_path / name).write_text("".join(";".join(map(str, line)) + "\n" for line in lines))
        return tmp_path / name

    return write_columns


@pytest.mark.parametrize("name", INVALID_COLUMNS)
def test_each_suggested_option_resolves_the_error(cli, write_table, name):
    path = write_table({name: INVALID_COLUMNS[name]})
    train = ["train", path, "-m", "none:nb", "-o", model := path.with_suffix(".joblib")]
    failure = cli(*train)
    suggestions = OPTION_PATTERN.findall(failure.err)
    assert failure.status == 1 and suggestions, failure.err
    for suggestion in suggestions:
        assert cli(*train, *shlex.split(suggestion)).status == 0, suggestion
        assert cli("predict", model, path).out.count("\n") == 121, suggestion


def test_one_error_lists_all_columns_and_inspect_succeeds(cli, write_table, monkeypatch):
    names = ["a word", "infinities", "currencies", "day or month", "no such day"]
    path = write_table({name: INVALID_COLUMNS[name] for name in names})
    monkeypatch.chdir(path.parent)
    failure = cli("train", path, "-o", "model.joblib")
    assert failure.err.count("error:") == 1 and "5 columns" in failure.err
    assert all(f'"{name}"' in failure.err for name in names)
    profile = json.loads(cli("inspect", path, "--json").out)
    unreadable = [finding for finding in profile["findings"] if finding["kind"] == "unreadable"]
    assert [finding["column"] for finding in unreadable] == names
    assert "day or the month first" in " ".join(cli("inspect", path).out.split())
    assert profile["columns"][-2]["overall"]["max"] == 6
    assert cli(*shlex.split(profile["next"])[1:], "-m", "none:nb").status == 0


def test_predict_lists_all_columns_and_its_suggestions_work(cli, write_table, tmp_path):
    model = tmp_path / "model.joblib"
    cli("train", write_table({"p": NUMBERS, "q": NUMBERS}), "-m", "none:nb", "-o", model)
    scoring_path = write_table(
        {"p": ["none given", "lost", *NUMBERS[2:]], "q": ["$x", *NUMBERS[1:]]}, "new.csv"
    )
    failure = cli("predict", model, scoring_path)
    assert failure.status == 1 and "2 columns" in failure.err
    flags = shlex.split(" ".join(OPTION_PATTERN.findall(failure.err)))
    assert cli("predict", model, scoring_path, *flags).out.count("\n") == 121


@pytest.mark.parametrize("words", [["lost", "gone"] * 9, [f"V{i}" for i in range(18)]])
def test_suggested_option_makes_a_mixed_column_numeric(cli, write_table, words):
    path = write_table({"x": [*words, *NUMBERS[18:]]})
    findings = json.loads(cli("inspect", path, "--json").out)["findings"]
    message = next(finding["message"] for finding in findings if finding["kind"] == "mixed")
    (suggestion,) = OPTION_PATTERN.findall(message)
    column = json.loads(cli("inspect", path, "--json", *shlex.split(suggestion)).out)["columns"][0]
    assert (column["kind"], column["missing"]) == ("numeric", 18)


def test_combined_error_groups_hints_and_keeps_option_references():
    errors = [
        ColumnError("t.csv line 2: a.", "Correct it.", build_ignore_hint("a")),
        ColumnError("t.csv line 3: b.", "Declare it."),
        ColumnError("t.csv line 4: c.", "Declare it."),
    ]
    combined = combine_errors(errors, "t.csv")
    assert str(combined).splitlines() == [
        "3 columns of t.csv cannot be read:",
        "line 2: a.",
        '  Correct it. To skip the column, pass --ignore "a".',
        "line 3: b.",
        "line 4: c.",
        "  Declare it.",
    ]
    options = [option for hint in combined.hint_templates for option in iter_options(hint)]
    assert [(option.name, option.values) for option in options] == [("ignore", ("a",))]
