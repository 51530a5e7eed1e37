"""The exceptions, and the option references in their messages."""

import ast
import pickle
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import rarefit
from rarefit.errors import (
    BundleError,
    DataError,
    GateError,
    OptionRef,
    RarefitError,
    UsageError,
    check_stored_model,
    iter_options,
    join_hints,
    render_text,
    suggest_name,
)

PACKAGE_DIRECTORY = Path(rarefit.__file__).parent
# The Python API does not reach these packages, so their errors may spell flags.
COMMAND_LINE_PACKAGES = {"cli", "workflows"}
FLAG_PATTERN = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
SHELL_COMMAND_PATTERN = re.compile(r"\b(predict|rarefit \w+)( --[a-z][a-z-]*)+")


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        (OptionRef("ignore"), "--ignore"),
        (OptionRef("ignore", "paid out"), '--ignore "paid out"'),
        (OptionRef("ignore", "a", "b"), '--ignore "a" --ignore "b"'),
        (OptionRef("missing", ""), '--missing ""'),
        (OptionRef("skip-rows", 0), "--skip-rows 0"),
        (OptionRef("ratio", 0.5), "--ratio 0.5"),
        (OptionRef("header", True), "--header"),
        (OptionRef("header", False), "--no-header"),
    ],
)
def test_option_is_formatted_as_flag(option, expected):
    assert str(option) == expected


@pytest.mark.parametrize("value", ['say "hi"', "$HOME", "`id`", "a\\b", "yes!"])
def test_value_with_shell_syntax_is_single_quoted(value):
    assert str(OptionRef("id", value)) == f"--id '{value}'"


@pytest.mark.parametrize("value", ["owner's", "owner's $5", "a; b", "*"])
def test_formatted_option_round_trips_through_shlex(value):
    assert shlex.split(str(OptionRef("id", value))) == ["--id", value]


def test_render_text_applies_conversions_and_format_specs():
    assert render_text(t"{1234:,} rows, {0.25:.0%} of {'a'!r:>4}") == "1,234 rows, 25% of  'a'"


def test_render_text_formats_only_option_references_at_any_depth():
    inner = t"pass {OptionRef('ignore', 'a')}"
    template = t"{'--id'} or {OptionRef('group')}: {inner}"
    assert render_text(template) == '--id or --group: pass --ignore "a"'
    assert render_text(template, lambda option: option.name) == "--id or group: pass ignore"
    assert render_text("--id {x}", lambda option: option.name) == "--id {x}"
    assert [option.name for option in iter_options(template)] == ["group", "ignore"]
    assert list(iter_options("--id")) == []


@pytest.mark.parametrize(
    ("hints", "expected"),
    [
        ([], ""),
        (["One.", "Two."], "One. Two."),
        (["One.", "\n  Two.", "Three."], "One.\n  Two. Three."),
        (["One.", ""], "One."),
    ],
)
def test_join_hints(hints, expected):
    assert join_hints(hints) == expected


def test_error_is_message_then_nonempty_hints():
    error = DataError(t"bad {OptionRef('id')}.", "", "Correct it.", t"Pass {OptionRef('time')}.")
    assert (error.message, error.hint) == ("bad --id.", "Correct it. Pass --time.")
    assert str(error) == "bad --id.\nCorrect it. Pass --time."
    assert str(DataError("bad.")) == "bad."


@pytest.mark.parametrize(
    ("error_type", "status"),
    [(RarefitError, 1), (DataError, 1), (BundleError, 1), (UsageError, 2), (GateError, 3)],
)
def test_pickling_preserves_status_text_and_options(error_type, status):
    error = error_type(t"bad {OptionRef('id')}.", t"Pass {OptionRef('ignore', 'a')}.", "Retry.")
    restored = pickle.loads(pickle.dumps(error))
    assert (type(restored), restored.status, str(restored)) == (error_type, status, str(error))
    assert render_text(restored.message_template, lambda option: option.name) == "bad id."
    (option,) = iter_options(restored.hint_templates[0])
    assert (option.name, option.values) == ("ignore", ("a",))


def test_suggest_name_ignores_case_and_distant_names():
    assert suggest_name("AMOUT", ["Amount", "region"]) == ' Did you mean "Amount"?'
    assert suggest_name("xyz", ["Amount", "region"]) == ""


def test_require_raises_bundle_error():
    check_stored_model(True, "unused")
    with pytest.raises(BundleError, match=r"^invalid shape$"):
        check_stored_model(False, "invalid shape")


def test_python_api_errors_name_keywords(write_file):
    with pytest.raises(UsageError, match=r"^min_recall must be above 0"):
        rarefit.Classifier(min_recall=3).fit(np.eye(4), [0, 1, 0, 1])
    with pytest.raises(rarefit.RarefitError, match=r"^date_order"):
        rarefit.read(write_file("a,b\n1,2\n"), date_order="x")


def find_literal_flags(source):
    """Return (line number, flag) for each flag in the string literals of an error in `source`.

    An error is a `raise` statement or a call of a class whose name ends in "Error". Flags in a
    shell command are allowed, and so is the keyword `flags`, which is an argv.
    """
    matches = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Raise):
            argv_nodes = {
                descendant
                for keyword in ast.walk(node)
                if isinstance(keyword, ast.keyword) and keyword.arg == "flags"
                for descendant in ast.walk(keyword)
            }
            descendants = set(ast.walk(node)) - argv_nodes
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("Error"):
            descendants = {child for argument in node.args for child in ast.walk(argument)}
        else:
            continue
        for literal in descendants:
            if isinstance(literal, ast.Constant) and isinstance(literal.value, str):
                text = SHELL_COMMAND_PATTERN.sub("", literal.value)
                matches.update((literal.lineno, flag) for flag in FLAG_PATTERN.findall(text))
    return sorted(matches)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('raise DataError("bad.", "Pass --ignore.")', [(1, "--ignore")]),
        ('raise make_error(f"pass --skip-rows {count}")', [(1, "--skip-rows")]),
        ('error = UsageError(t"--id needs {name}")', [(1, "--id")]),
        ("raise DataError(t\"Pass {OptionRef('ignore')}.\")", []),
        ('raise UsageError("Run predict --top.")', []),
        ('raise ColumnError("bad.", flags=("--ignore", name))', []),
        ('logger.warning("Pass --ignore.")', []),
    ],
)
def test_find_literal_flags(source, expected):
    assert find_literal_flags(source) == expected


def test_library_errors_spell_no_flag_as_literal_text():
    violations = [
        f"{path.relative_to(PACKAGE_DIRECTORY)}:{line_number}: use OptionRef for {flag}"
        for path in sorted(PACKAGE_DIRECTORY.rglob("*.py"))
        if path.relative_to(PACKAGE_DIRECTORY).parts[0] not in COMMAND_LINE_PACKAGES
        for line_number, flag in find_literal_flags(path.read_text("utf-8"))
    ]
    assert not violations, "\n".join(violations)
