"""The counts, findings and suggested command of a data profile."""

import numpy as np
import pytest

from rarefit.data.schema.options import ColumnOptions
from rarefit.io.options import ReadOptions
from rarefit.workflows.inspect.profile import profile_data

RNG = np.random.default_rng(0)
IS_FRAUD = RNG.permutation(400) < 40
X, Z = RNG.normal(size=(2, 400)).round(5)
LABELS = np.where(IS_FRAUD, "fraud", "ok")


@pytest.fixture
def profile_columns(tmp_path):
    def write_and_profile(columns, memory_bytes=10**9, **column_options):
        rows = [columns, *zip(*columns.values(), strict=True)]
        path = tmp_path / "claims.csv"
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        options = ColumnOptions(**column_options)
        return profile_data(str(path), ReadOptions(), options, memory_bytes=memory_bytes)

    return write_and_profile


def list_findings(profile):
    """Return each finding's kind and column, except for hardness, which is always reported."""
    return [
        (finding.kind, finding.column) for finding in profile.findings if finding.kind != "hardness"
    ]


def test_clean_table_has_no_findings(profile_columns):
    profile = profile_columns({"x": X + IS_FRAUD, "z": Z, "class": LABELS})
    assert list_findings(profile) == []
    assert (profile.class_counts, profile.imbalance_ratio) == ({"ok": 360, "fraud": 40}, 9)
    expected_median = np.median(X[IS_FRAUD]) + 1
    assert profile.columns[0].by_class["fraud"]["median"] == pytest.approx(expected_median)
    assert profile.next_command.endswith("claims.csv -o claims.joblib")


@pytest.mark.parametrize(
    ("cells", "expected_kind"),
    [
        (X + 9 * IS_FRAUD, "leak"),
        (np.where(IS_FRAUD, "refunded", RNG.choice(["open", "paid"], 400)), "leak"),
        (np.where(IS_FRAUD, "", X.astype(str)), "leak"),
        (np.where(IS_FRAUD, 5, RNG.choice([1, 9], 400)), "leak"),
        ([7] * 400, "constant"),
        (np.where(Z > 0.5, X.astype(str), ""), "mostly_blank"),
        ([f"k{index}" for index in range(400)], "id"),
        ([f"the caller gave number {index}" for index in range(400)], "free_text"),
        (np.where(Z > 1.5, "unknown", X.round(1).astype(str)), "mixed"),
    ],
)
def test_column_problem_is_reported(profile_columns, cells, expected_kind):
    profile = profile_columns({"odd": cells, "x": X, "z": Z, "class": LABELS})
    assert list_findings(profile) == [(expected_kind, "odd")]


def test_high_cardinality_category_is_not_a_leak(profile_columns):
    shops = [f"s{index // 2}" for index in range(400)]
    assert list_findings(profile_columns({"shop": shops, "x": X, "y": LABELS})) == []


def test_next_command_has_user_options_and_suggested_flags(profile_columns):
    patient_ids = np.arange(400) // 3 * 7
    columns = {"patient id": patient_ids, "paid out": IS_FRAUD, "x": X, "z": Z, "y": LABELS}
    profile = profile_columns(columns, positive="fraud")
    assert list_findings(profile) == [
        ("leak", "paid out"),
        ("repeated_id", "patient id"),
        ("personal", "patient id"),
    ]
    assert "--positive fraud --ignore 'paid out' -o" in profile.next_command
    assert list_findings(profile_columns(columns, group="1", ignore=("2",))) == []


def test_label_problems_are_reported(profile_columns):
    labels = [*np.sort(LABELS)[:-2], "ok.", ""]
    kinds = [kind for kind, _ in list_findings(profile_columns({"x": X, "class": labels}))]
    assert kinds == ["label_typo", "small_minority", "unlabelled", "sorted"]


def test_duplicates_and_conflicting_labels_are_counted(profile_columns):
    x, labels = [*X, X[0], X[0], X[1]], [*LABELS, LABELS[0], LABELS[0], "fraud"]
    assert LABELS[1] == "ok"
    duplicates, conflicts = profile_columns({"x": x, "class": labels}).findings[:2]
    assert duplicates.message.startswith("2 rows are duplicates") and "402" in duplicates.message
    assert conflicts.message.startswith("2 rows are identical") and "line 3" in conflicts.message


def test_hardness_matches_worked_example(profile_columns):
    minority = [0, 0.1, 0.2, 0.3, 0.4, 20.1, 20.2, 20.3, 40.1, 40.2, 60.1]
    majority = [center + offset for center in (20, 40, 60) for offset in (-3, -2, -1, 1, 2, 3)]
    profile = profile_columns({"x": minority + majority, "class": ["a"] * 11 + ["b"] * 18})
    expected = {"safe": 5 / 11, "borderline": 3 / 11, "rare": 2 / 11, "outlier": 1 / 11}
    assert profile.hardness.fractions == pytest.approx(expected)


def test_target_is_suggested_when_none_is_detected(profile_columns):
    profile = profile_columns({"sick": IS_FRAUD, "x": X})
    assert (profile.target, list_findings(profile)) == (None, [("no_target", None)])
    assert profile.next_command.endswith("--target sick")


def test_counts_are_exact_when_the_table_is_sampled(profile_columns):
    columns = {
        "x": np.tile(np.where(Z > 1, "NA", X.astype(str)), 20),
        "region": np.tile(np.where(X > 1, " ", np.where(Z > 0, "NA", "EU")), 20),
        "class": np.tile(LABELS, 20),
    }
    complete, sampled = profile_columns(columns), profile_columns(columns, memory_bytes=400_000)
    assert sampled.examined_row_count < sampled.row_count == complete.row_count == 8000
    assert sampled.class_counts == complete.class_counts
    expected = [20 * (Z > 1).sum(), 20 * (X > 1).sum(), 0]
    for profile in complete, sampled:
        assert [column.missing_count for column in profile.columns] == expected


def test_label_that_may_mean_missing_is_reported(profile_columns):
    profile = profile_columns({"x": X, "z": Z, "class": np.where(Z > 1, "NA", LABELS)})
    assert ("blank_label", "class") in list_findings(profile)


def test_every_repeating_id_is_listed_and_suggested(samples):
    profile = profile_data(str(samples / "cards.csv"), ReadOptions(), ColumnOptions())
    findings = list_findings(profile)
    assert [column for kind, column in findings if kind == "repeated_id"] == ["card", "terminal"]
    assert ("history", None) in findings
    assert "--entity card --entity terminal -o" in profile.next_command


def test_related_table_reports_matches_or_failed_join(samples, tmp_path):
    def profile_with_related(rows):
        path = tmp_path / "terminals.csv"
        path.write_text("terminal,type\n" + "".join(f"{key},{kind}\n" for key, kind in rows))
        options = ColumnOptions(entities=("terminal",), related=(str(path),))
        profile = profile_data(str(samples / "week-outcomes.csv"), ReadOptions(), options)
        assert profile.next_command.count("--entity") == 1
        return {finding.kind: finding.message for finding in profile.findings}

    messages = profile_with_related((f"T{code:02}", "ab"[code % 2]) for code in range(100))
    assert "matches 100.0% of the rows" in messages["related"]
    assert 'o "terminal" of the' in profile_with_related([("X1", "a"), ("X2", "b")])["no_history"]


def test_several_files_are_one_table(samples):
    paths = str(samples / "cards.csv"), str(samples / "week-outcomes.csv")
    profile = profile_data(paths, ReadOptions(), ColumnOptions())
    assert profile.row_count == 4952 + 616
    assert profile.next_command.startswith(f"rarefit train {' '.join(paths)} ")


def test_label_delay_advice_for_counter_has_no_unit(profile_columns):
    columns = {"step": np.arange(400) // 2, "user_id": np.arange(400) % 37, "x": X, "y": LABELS}
    profile = profile_columns(columns, time="step")
    (message,) = (finding.message for finding in profile.findings if finding.kind == "history")
    assert "--entity user_id" in message and "7d" not in message
