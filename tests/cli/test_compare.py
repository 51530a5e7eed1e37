"""`rarefit compare`."""

import csv
import io
import json
import sqlite3
import subprocess
import time
from contextlib import closing, suppress

import numpy as np
import pytest
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.naive_bayes import GaussianNB

from rarefit.metrics.names import METRICS
from rarefit.workflows.compare import method_selection, trials

pytestmark = pytest.mark.slow

TWO_METHODS = "-m", "nb", "-m", "rdpvr,subsets=10"


def make_arrays(row_count=200, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random(row_count) < 0.2).astype(int)
    return (rng.normal(size=(row_count, 3)) + y[:, None]).round(4), y


def write_table(path, row_count=200, seed=0, **extra_columns):
    """Write the columns a, b, c and label as CSV. `extra_columns` add to or replace them."""
    x, y = make_arrays(row_count, seed)
    columns = {"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], **extra_columns}
    columns.setdefault("label", np.array(["no", "yes"])[y])
    with open(path, "w", newline="") as stream:
        csv.writer(stream).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def parse_json_without_timings(json_text):
    report = json.loads(json_text)
    for method_result in report["results"]:
        method_result.pop("fit_seconds", None)
    return report


@pytest.fixture
def table_path(tmp_path):
    return write_table(tmp_path / "cases.csv")


@pytest.fixture
def compare(cli):
    """Run a successful `compare --json`, and return its report without timings."""

    def run_compare(*arguments, **keywords):
        result = cli("compare", *arguments, "--json", **keywords)
        assert result.status == 0, result.err
        return parse_json_without_timings(result.out)

    return run_compare


def test_metrics_equal_sklearn_cross_validate(compare, table_path):
    report = compare(table_path, "-m", "nb", "--seed", 3)
    folds = StratifiedKFold(5, shuffle=True, random_state=3)
    scoring = {"ap": "average_precision", "auc": "roc_auc", "f1": "f1", "recall": "recall"}
    sklearn_scores = cross_validate(GaussianNB(), *make_arrays(), cv=folds, scoring=scoring)
    (method_result,) = report["results"]
    assert (method_result["dataset"], method_result["method"]) == ("cases.csv", "nb")
    assert list(method_result["metrics"]) == list(METRICS)
    for name in scoring:
        fold_scores = sklearn_scores[f"test_{name}"]
        assert method_result["metrics"][name] == pytest.approx(fold_scores.mean())
        assert method_result["spread"][name] == pytest.approx(fold_scores.std(ddof=1))
    assert report["tests"] == []


def test_leaderboard_is_ranked_and_ends_with_verdict(cli, table_path):
    result = cli("compare", "-m", "cart", "-m", "nb", "--repeats", 3, stdin=table_path.read_bytes())
    lines = result.out.splitlines()
    assert [line.split()[0] for line in lines[3:6]] == ["method", "nb", "cart"]
    assert lines[-1] == "nb is best, and significantly better than cart on this data."


def test_lower_brier_score_ranks_higher(compare, table_path):
    report = compare(table_path, "-m", "cart", "-m", "nb", "--metric", "brier")
    assert report["ranking"] == ["nb", "cart"]
    assert report["tests"][0]["difference"] > 0


def test_results_do_not_depend_on_job_count(compare, table_path):
    assert compare(table_path, *TWO_METHODS, "-j", 1) == compare(table_path, *TWO_METHODS, "-j", 3)


def test_fold_and_prediction_files_match_json_and_input(compare, tmp_path):
    case_ids = [f"{row:04}" for row in range(200)]
    table_path = write_table(tmp_path / "=cases.csv", case_id=case_ids)
    folds_path, predictions_path = tmp_path / "folds.csv", tmp_path / "predictions.csv"
    output_flags = "-o", folds_path, "--predictions", predictions_path
    report = compare(table_path, *TWO_METHODS, "--repeats", 2, *output_flags)
    folds, predictions = parse_csv(folds_path.read_text()), parse_csv(predictions_path.read_text())
    assert (len(folds), len(predictions)) == (2 * 2 * 5, 2 * 2 * 200)
    assert {row["dataset"] for row in folds + predictions} == {"'=cases.csv"}
    mean_ap = np.mean([float(row["ap"]) for row in folds if row["method"] == "nb"])
    assert mean_ap == pytest.approx(report["results"][0]["metrics"]["ap"])
    input_rows = parse_csv(table_path.read_text())
    for row in predictions:
        input_row = input_rows[int(row["row"]) - 1]
        assert (row["case_id"], row["actual"]) == (input_row["case_id"], input_row["label"])
    fold_key = [folds[-1][name] for name in ("method", "repeat", "fold")]
    rows = [row for row in predictions if [row["method"], row["repeat"], row["fold"]] == fold_key]
    actual = [row["actual"] == "yes" for row in rows]
    scores = [float(row["score"]) for row in rows]
    assert average_precision_score(actual, scores) == pytest.approx(float(folds[-1]["ap"]))


def test_multiclass_predictions_have_one_score_per_class(cli, samples):
    result = cli("compare", samples / "glass.arff", "-m", "nb", "--predictions", "-")
    rows = parse_csv(result.out)
    assert len(rows) == 214
    assert sum(name.startswith("score_") for name in rows[0]) == 6


def test_group_split_prevents_entity_leakage(compare, tmp_path):
    rng = np.random.default_rng(0)
    person = np.arange(600) // 6
    person_features = rng.normal(size=(100, 3))[person] + rng.normal(0, 0.01, (600, 3))
    columns = dict(zip("abc", person_features.T, strict=True))
    table_path = write_table(
        tmp_path / "t.csv", 600, **columns, person=person, label=person % 4 // 3
    )
    auc = [
        compare(table_path, "-m", "knn", *flags)["results"][0]["metrics"]["auc"]
        for flags in (["--ignore", "person", "--group", "none"], ["--group", "person"], [])
    ]
    assert auc[0] > 0.95 and auc[1] < 0.65 and auc[2] < 0.85


def test_time_split_trains_only_on_earlier_rows(cli, tmp_path):
    day = np.random.default_rng(0).permutation(200)
    x, y = make_arrays()
    # The effect of feature a changes sign at day 100.
    a = x[:, 0] + np.where(day < 100, 9, -9) * y
    dates = np.datetime64("2024-01-01") + day
    table_path = write_table(tmp_path / "t.csv", a=a, b=x[:, 1] - y, c=x[:, 2] - y, when=dates)
    base_arguments = "compare", table_path, "-m", "lda", "--time", "when"
    (holdout_row,) = parse_csv(cli(*base_arguments, "--holdout", 0.5, "-o", "-").out)
    assert float(holdout_row["auc"]) < 0.1
    rows = parse_csv(cli(*base_arguments, "--folds", 3, "--predictions", "-").out)
    assert len(rows) == 150
    assert all(int(row["fold"]) == day[int(row["row"]) - 1] // 50 for row in rows)


def test_test_file_is_scored_by_model_fit_on_all_rows(compare, table_path, tmp_path):
    report = compare(
        table_path, "-m", "nb", "-m", "cart", "--test", write_table(tmp_path / "t.csv", 900, 1)
    )
    x, y = make_arrays(900, 1)
    expected = average_precision_score(y, GaussianNB().fit(*make_arrays()).predict_proba(x)[:, 1])
    assert report["results"][0]["metrics"]["ap"] == pytest.approx(expected)
    assert [(test["test"], test["significant"]) for test in report["tests"]] == [
        ("jackknife_t", True)
    ]


def test_test_file_excludes_training_groups(cli, tmp_path):
    train_path = write_table(tmp_path / "train.csv", person=np.arange(200) // 2)
    test_path = write_table(tmp_path / "test.csv", seed=1, person=np.arange(200) // 2 + 75)
    flags = "-m", "nb", "--test", test_path, "--group", "person"
    result = cli("compare", train_path, *flags, "--predictions", "-")
    assert [int(row["row"]) for row in parse_csv(result.out)] == list(range(51, 201))
    assert "skipped 50 rows" in result.err


@pytest.mark.parametrize("provenance_flags", [["--provenance"], []])
def test_synthetic_rows_are_excluded_from_training_and_validation(
    cli, compare, tmp_path, provenance_flags
):
    table_path = write_table(tmp_path / "t.csv", case_id=[f"c{row}" for row in range(200)])
    oversampled = cli("resample", table_path, "-m", "smote", *provenance_flags).data
    report = compare(*TWO_METHODS, "--positive", "yes", stdin=oversampled)
    assert report["results"] == compare(*TWO_METHODS, stdin=table_path.read_bytes())["results"]


def test_unmarked_duplicates_do_not_leak(cli, tmp_path):
    noise_path = write_table(tmp_path / "t.csv", 600, label=np.arange(600) % 6 // 5)
    oversampled = cli("resample", noise_path, "-m", "random-over").data
    result = cli("compare", "-m", "cart", "--json", stdin=oversampled)
    assert "oversampled" in result.err
    assert json.loads(result.out)["results"][0]["metrics"]["auc"] < 0.6


def test_few_positives_reduce_fold_count_and_one_is_rejected(cli, tmp_path):
    table_path = write_table(tmp_path / "three.csv", label=np.arange(200) < 3)
    result = cli("compare", table_path, "-m", "smote", "-o", "-")
    assert len(parse_csv(result.out)) == 3
    assert "3 folds, not 5" in result.err
    result = cli("compare", write_table(tmp_path / "one.csv", label=np.arange(200) < 1), "-m", "nb")
    assert result.status == 1 and "only one row" in result.err


def test_directory_is_compared_across_its_tables(cli, compare, tmp_path):
    for seed in range(7):
        write_table(tmp_path / f"t{seed}.csv", seed=seed)
    (tmp_path / "notes.txt").write_text("not a table")
    methods = "-m", "cart", "-m", "nb", "-m", "random-under"
    report = compare(tmp_path, *methods)
    assert len(report["results"]) == 21
    cross_dataset_tests = [test for test in report["tests"] if test["dataset"] is None]
    assert [test["test"] for test in cross_dataset_tests] == ["wilcoxon", "wilcoxon", "friedman"]
    assert cross_dataset_tests[0]["wins"] == 7
    assert cross_dataset_tests[0]["p_holm"] == pytest.approx(3 / 64)
    assert report["mean_ranks"]["nb"] == 1
    assert cli("compare", tmp_path, *methods).out.endswith(report["verdict"] + "\n")


def test_failed_method_is_reported_and_others_continue(cli, table_path, monkeypatch):
    train_model = trials.train_model

    def fail_unless_nb(training_set, config, warn):
        if config.method_spec.text != "nb":
            raise ZeroDivisionError
        return train_model(training_set, config, warn=warn)

    monkeypatch.setattr(trials, "train_model", fail_unless_nb)
    result = cli("compare", table_path, "-m", "cart", "-m", "nb")
    assert result.status == 0
    assert "cart failed: ZeroDivisionError" in result.out and "Only nb finished" in result.out
    result = cli("compare", table_path, "-m", "cart", "--json")
    assert result.status == 1
    assert json.loads(result.out)["results"][0]["status"] == "failed"


def test_method_over_time_limit_is_stopped(process, compare, table_path):
    slow_method = "rdpvr:svm,subsets=100000"
    result = process(
        "compare", table_path, "-m", "nb", "-m", slow_method, "--time-limit", 1.5, "--json", "-j", 1
    )
    finished_result, stopped_result = parse_json_without_timings(result.out)["results"]
    assert (result.status, stopped_result["status"]) == (0, "timed out")
    assert finished_result == compare(table_path, "-m", "nb")["results"][0]


def test_resume_reuses_only_unchanged_trials(cli, compare, table_path, tmp_path):
    base_arguments = "compare", table_path, "--json", "--resume", tmp_path / "run.db"
    assert "Resuming" not in cli(*base_arguments, "-m", "nb").err
    resumed = cli(*base_arguments, *TWO_METHODS)
    assert "5 of 10 fits" in resumed.err
    assert parse_json_without_timings(resumed.out) == compare(table_path, *TWO_METHODS)
    flag_changes = (
        ["--seed", 1],
        ["--folds", 4],
        ["--ignore", "a"],
        ["--positive", "no"],
        ["--calibrate"],
    )
    for changed_flags in flag_changes:
        assert "Resuming" not in cli(*base_arguments, *TWO_METHODS, *changed_flags).err
    assert "Resuming" not in cli(*base_arguments, "-m", "rdpvr,subsets=11").err
    table_path.write_text(table_path.read_text().replace("1", "2", 1))
    assert "Resuming" not in cli(*base_arguments, *TWO_METHODS).err


def test_killed_run_resumes_from_checkpoint(command, cli, compare, table_path, tmp_path):
    checkpoint_path = tmp_path / "run.db"
    arguments = [str(table_path), "-m", "rdpvr,subsets=30", "--repeats", "60"]
    with subprocess.Popen(
        [*command, "compare", *arguments, "--resume", checkpoint_path, "-q"]
    ) as child:
        while child.poll() is None:
            time.sleep(0.01)
            with suppress(sqlite3.Error), closing(sqlite3.connect(checkpoint_path)) as database:
                if database.execute("SELECT count(*) FROM outcomes").fetchone()[0]:
                    child.kill()
    assert child.returncode < 0
    result = cli("compare", *arguments, "--resume", checkpoint_path, "--json")
    assert "Resuming" in result.err
    assert parse_json_without_timings(result.out) == compare(*arguments)


def test_resume_never_modifies_unrelated_file(cli, table_path, tmp_path):
    text_path, database_path = tmp_path / "notes.txt", tmp_path / "other.db"
    text_path.write_text("x")
    with closing(sqlite3.connect(database_path)) as connection:
        connection.execute("CREATE TABLE unrelated (a)")
    for path in text_path, database_path:
        original_bytes = path.read_bytes()
        assert cli("compare", table_path, "-m", "nb", "--resume", path).status == 1
        assert path.read_bytes() == original_bytes


def test_save_best_equals_train(cli, compare, table_path, tmp_path):
    best_method = compare(table_path, *TWO_METHODS, "--save-best", tmp_path / "best")["best"]
    cli("train", table_path, "-m", best_method, "-o", tmp_path / "trained")
    saved_scores, trained_scores = (
        cli("predict", tmp_path / name, table_path).out for name in ("best", "trained")
    )
    assert saved_scores == trained_scores != ""


def test_default_methods_run_and_slow_methods_are_skipped(cli, compare, table_path, monkeypatch):
    method_results = compare(table_path, "--holdout", 0.3)["results"]
    statuses = [(entry["method"], entry["status"]) for entry in method_results]
    assert statuses == [(method, "ok") for method in method_selection.DEFAULT_METHODS]
    with_member_mean = [entry["method"] for entry in method_results if "mean_over_members" in entry]
    assert with_member_mean == ["subset-cfs"]
    monkeypatch.setattr(method_selection, "MAX_DEFAULT_FIT_SECONDS", 0)
    result = cli("compare", table_path, "--holdout", 0.3)
    assert "anneal skipped: about" in result.out and "Only auto finished" in result.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--metric", "recal"], 'Did you mean "recall"'),
        (["--folds", 3, "--holdout", 0.2], "two ways to split"),
        (["--holdout", 20], "between 0 and 1"),
        (["--time", "a", "--repeats", 2], "Omit --repeats"),
        (["--time-limit", "nan"], "above 0"),
        (["-o", "-", "--json"], "only one output"),
        (["--test", "TABLE"], "both DATA and --test"),
        (["--test", ""], "needs the name of a file"),
        (["-o", "TABLE"], "is an input"),
        (["--resume", "TABLE"], "is an input"),
        (["-", "--save-best", "model"], "is for one table"),
    ],
)
def test_usage_error_names_the_problem(cli, table_path, arguments, message):
    arguments = [table_path if argument == "TABLE" else argument for argument in arguments]
    result = cli("compare", table_path, *arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_natural_duplicates_are_not_reported_as_oversampling(cli, shared_data):
    for name in "weka/letter.arff.gz", "rdpvr/wisconsin.dat":
        result = cli("compare", shared_data / name, "-m", "nb", "--holdout", 0.1)
        assert result.status == 0 and "oversampled" not in result.err


def test_row_count_excludes_test_file(compare, table_path, tmp_path):
    report = compare(table_path, "--test", write_table(tmp_path / "t.csv", 90, 1), "-m", "nb")
    assert report["datasets"][0]["rows"] == 200


def test_test_file_identical_to_training_file_is_rejected(cli, table_path):
    result = cli("compare", table_path, "-m", "cart", "--test", "-", stdin=table_path.read_bytes())
    assert (result.status, result.out) == (1, "")
    assert "200 rows that are also training rows" in result.err and "no rows to test" in result.err


def test_test_file_excludes_training_rows(cli, table_path, tmp_path):
    unseen_content = write_table(tmp_path / "t.csv", 100, 1).read_bytes()
    test_content = unseen_content + b"".join(
        table_path.read_bytes().splitlines(keepends=True)[1:61]
    )
    result = cli(
        "compare", table_path, "-m", "cart", "--test", "-", "--predictions", "-", stdin=test_content
    )
    assert [int(row["row"]) for row in parse_csv(result.out)] == list(range(1, 101))
    assert "skipped 60 rows" in result.err


def test_duplicates_oversampled_before_manual_split_are_not_tested(cli, tmp_path):
    noise_path = write_table(tmp_path / "noise.csv", 600, label=np.arange(600) % 6 // 5)
    oversampled = cli("resample", noise_path, "-m", "random-over,ratio=0.6").data
    header, *lines = oversampled.splitlines(keepends=True)
    np.random.default_rng(0).shuffle(lines)
    train_path = tmp_path / "train.csv"
    train_path.write_bytes(b"".join([header, *lines[::3], *lines[2::3]]))
    test_content = b"".join([header, *lines[1::3]])
    result = cli("compare", train_path, "-m", "cart", "--json", "--test", "-", stdin=test_content)
    assert "that are also training rows" in result.err
    assert json.loads(result.out)["results"][0]["metrics"]["auc"] < 0.65


@pytest.mark.parametrize("provenance_flags", [["--provenance"], []])
def test_test_file_excludes_synthetic_rows(cli, tmp_path, provenance_flags):
    train_path = write_table(tmp_path / "train.csv", case_id=[f"c{row}" for row in range(200)])
    test_path = write_table(
        tmp_path / "test.csv", seed=1, case_id=[f"d{row}" for row in range(200)]
    )
    oversampled = cli("resample", test_path, "-m", "smote", *provenance_flags).data
    result = cli("compare", train_path, "-m", "nb", "--test", "-", "-o", "-", stdin=oversampled)
    assert parse_csv(result.out)[0]["test_rows"] == "200"


def test_winner_on_one_sided_metric_gets_warning(cli, table_path):
    base_arguments = "compare", table_path, "-m", "nb", "-m", "logistic,c=1e-9", "--metric"
    assert "can win on specificity alone: nb has an F1" in cli(*base_arguments, "specificity").out
    assert "can win" not in cli(*base_arguments, "f1").out
