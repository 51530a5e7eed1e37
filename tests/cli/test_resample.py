"""`rarefit resample`."""

import csv
import gzip
import io
import json
import os
import re
import subprocess
import sys
import threading
from collections import Counter

import arff
import numpy as np
import pytest
from synthetic_datasets import format_csv, make_blobs

from rarefit.engine.methods.ensemble import Ensemble
from rarefit.engine.partitioners.balanced import StratifiedPartitioner
from rarefit.training.loading import load_labeled_table
from rarefit.workflows.resample import streaming

pytestmark = pytest.mark.slow


def make_mixed_csv():
    """Return CSV bytes that a round trip through pandas would change. 6 of 30 rows are "yes"."""
    lines = ["id,account_id,age,member,price,region,note,churn"]
    for row in range(30):
        age = "NA" if row == 5 else 20 + row * 7 % 41
        note = '"late, twice"' if row % 3 else '"ok"'
        cells = f"{age},{row // 5 % 2},{row * 37 % 290 / 10:.2f},{['NA', 'None'][row % 2]},{note}"
        lines.append(f"{row + 1:03},{2**53 + 2 * row + 1},{cells},{'no' if row % 5 else 'yes'}")
    return "\r\n".join(lines).encode() + b"\r\n"


def parse_csv(text, delimiter=","):
    return list(csv.DictReader(io.StringIO(text), delimiter=delimiter))


def count_classes(text):
    return Counter(line.split(",")[-1] for line in text.splitlines()[1:])


def make_one_feature_csv(**values_by_class):
    """Return CSV bytes with one feature, from its values in each class."""
    lines = [f"{value},{label}" for label, values in values_by_class.items() for value in values]
    return "\n".join(["x,class", *lines, ""]).encode()


def test_original_rows_are_verbatim_and_synthetic_rows_match_their_format(cli):
    result = cli("resample", stdin=make_mixed_csv())
    assert result.data.startswith(make_mixed_csv()) and result.data.count(b"\r\n") == 49
    for row in parse_csv(result.out)[30:]:
        assert (row["id"], row["account_id"], row["churn"]) == ("", "", "yes")
        assert re.fullmatch(r"\d\d|NA", row["age"]) and re.fullmatch(r"\d+\.\d\d", row["price"])
        assert row["member"] in "01" and row["region"] in ("NA", "None")
        assert row["note"] in ("ok", "late, twice")
    assert re.search(r'"yes" +6 -> 24 +\(18 synthetic\)', result.err)


def test_integer_rounding_is_unbiased(cli):
    lines = [f"{row % 5 == 0:d},{row % 2},{'ab'[row < 10]}" for row in range(4000)]
    content = "\n".join(["rare,even,class", *lines]).encode()
    output_rows = parse_csv(cli("resample", "-m", "smote,k=9", stdin=content).out)[4000:]
    assert abs(np.mean([int(row["rare"]) for row in output_rows]) - 0.2) < 0.02
    assert abs(np.mean([int(row["even"]) for row in output_rows]) - 0.5) < 0.02


def test_separators_and_date_format_match_input(cli):
    lines = [
        f"{row % 3 + 1}.{row * 37:03},{row + 10};{row + 13}/01/2024;{'ok' if row % 4 else 'bad'}"
        for row in range(16)
    ]
    content = "\ufeff" + "\n".join(["Amount;Day;Class", *lines])
    result = cli("resample", stdin=content.encode())
    assert result.out.startswith(content + "\n")
    assert len(synthetic_lines := result.out.splitlines()[17:]) == 8
    assert all(re.fullmatch(r"\d\.\d{3},\d\d;\d\d/01/2024;bad", line) for line in synthetic_lines)


@pytest.mark.parametrize(
    ("method", "content", "expected_count", "message"),
    [
        (
            "smote",
            make_one_feature_csv(a=[0.5] * 11, b=[1.5, 2.5, 4.5]),
            11,
            "k is reduced from 5 to 2",
        ),
        (
            "adasyn",
            make_one_feature_csv(a=np.arange(20) / 7, b=90 + np.arange(7) / 7),
            20,
            "plain SMOTE",
        ),
        (
            "borderline-smote",
            make_one_feature_csv(a=np.arange(20) / 7, b=90 + np.arange(7) / 7),
            20,
            "plain",
        ),
        (
            "adasyn",
            make_one_feature_csv(a=np.arange(11) / 7, b=np.arange(10) / 9),
            11,
            "1 synthetic",
        ),
        ("smote+enn", make_one_feature_csv(a=[1.5] * 9, b=[1.5] * 6), None, "would leave 0"),
        ("smote", make_one_feature_csv(**{"3": "uv", "7": "uvuvw"}), 5, "3 synthetic"),
        ("random-under", make_one_feature_csv(**{"+1": "uv", "-1": "uvuvw"}), 2, "3 removed"),
    ],
)
def test_small_and_degenerate_classes(cli, method, content, expected_count, message):
    result = cli("resample", "-m", method, stdin=content)
    counts = count_classes(result.out)
    assert counts.keys() == count_classes(content.decode()).keys() and message in result.err
    assert expected_count is None or set(counts.values()) == {expected_count}


def test_provenance_has_origin_and_source_row(cli):
    # An unlabeled row is skipped, but still counts in _source_row.
    content = make_mixed_csv().replace(b",no\r\n", b",\r\n", 1)
    input_rows = parse_csv(content.decode())
    method = "smote+random-over,smote.ratio=0.5"
    output_rows = parse_csv(cli("resample", "-m", method, "--provenance", stdin=content).out)
    origins = Counter(row["_origin"] for row in output_rows)
    assert origins["original"] == 29 and origins["copy"] and origins["synthetic"] > 6
    for row in output_rows:
        source, origin = input_rows[int(row.pop("_source_row")) - 1], row.pop("_origin")
        assert row["churn"] == source["churn"] and row["region"] == source["region"]
        assert (row == source) == (origin != "synthetic")


@pytest.mark.parametrize("flags", [[], ["--provenance"]])
def test_second_resample_preserves_provenance(cli, flags):
    first_output = cli("resample", "--ratio", 0.5, "--provenance", stdin=make_mixed_csv()).data
    second_result = cli("resample", "-m", "random-over", *flags, stdin=first_output)
    assert second_result.data.startswith(first_output)
    output_rows = parse_csv(second_result.out)[36:]
    assert {(row["_origin"], row["id"] == "") for row in output_rows} == {
        ("copy", False),
        ("synthetic", True),
    }
    assert all(int(row["_source_row"]) % 5 == 1 for row in output_rows)


@pytest.mark.parametrize("method", ["smote", "random-over"])
def test_leakage_warning_only_when_new_rows_are_indistinguishable(cli, method):
    def has_leakage_warning(content, *flags):
        return "would leak" in cli("resample", "-m", method, *flags, stdin=content).err

    without_ids = make_one_feature_csv(a=np.arange(20) / 7, b=[1.5, 2.5, 4.5])
    with_provenance = cli("resample", "--ratio", 0.5, "--provenance", stdin=without_ids).data
    assert has_leakage_warning(without_ids)
    assert not (
        has_leakage_warning(without_ids, "--provenance")
        or has_leakage_warning(with_provenance)
        or has_leakage_warning(make_mixed_csv())
    )
    assert not has_leakage_warning(without_ids, "-m", "random-under")


def test_cleaner_reads_minority_class_from_provenance(cli):
    oversampled = cli("resample", "--provenance", stdin=format_csv(make_blobs(gap=1))).data
    assert cli("resample", "-m", "enn", stdin=oversampled).err.count("removed") == 2


def test_output_format_precedence_is_to_extension_input(cli, tmp_path):
    path = tmp_path / "out.arff"
    cli("resample", "--provenance", "-o", path, stdin=make_mixed_csv())
    assert len(arff.loads(path.read_text())["data"]) == 48
    assert cli("resample", path, "-m", "tomek").out.startswith("@relation")
    cli("resample", path, "--to", "csv", "-o", tmp_path / "again.arff")
    assert len(parse_csv((tmp_path / "again.arff").read_text())) == 48
    cli("resample", "-o", tmp_path / "out.csv.gz", stdin=make_mixed_csv())
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).startswith(make_mixed_csv())


@pytest.mark.parametrize("flags", [["--provenance"], ["--to", "arff"]])
def test_first_column_stays_feature_when_header_is_added(cli, flags):
    lines = [f"{20 + row * 7 % 41},{row / 8},{'ab'[row % 5 == 0]}\n" for row in range(100)]
    output = cli("resample", *flags, stdin="".join(lines).encode()).data
    first_column = json.loads(cli("inspect", "--json", stdin=output).out)["columns"][0]
    assert (first_column["name"], first_column["role"]) == ("column_1", "feature")


def test_space_delimited_row_names_round_trip(cli):
    lines = [f'"{row + 1}" {row % 7 / 8} "{"ab"[row % 5 == 0]}"\n' for row in range(40)]
    output = cli("resample", stdin=('"x" "class"\n' + "".join(lines)).encode()).data
    report = json.loads(cli("inspect", "--json", stdin=output).out)
    assert [column["role"] for column in report["columns"]] == ["id", "feature", "target"]
    assert report["classes"] == {"a": 32, "b": 32}


def test_synthetic_arff_rows_inherit_source_weight(cli):
    header = "@relation r\n@attribute x real\n@attribute class {a,b}\n@data\n"
    content = header + "1.5,a\n2.5,a\n3.5,a\n7.5,b,{2}\n8.5,b,{2}\n"
    result = cli("resample", stdin=content.encode())
    assert re.fullmatch(r"[78]\.\d,b,\{2\}\n", result.out.removeprefix(content))


def test_output_depends_on_seed_and_not_on_job_count(cli):
    flag_sets = [["-j", 1], ["-j", 3], ["--seed", 1]]
    one_job, three_jobs, other_seed = (
        cli("resample", *flags, stdin=make_mixed_csv()).data for flags in flag_sets
    )
    assert one_job == three_jobs != other_seed


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-m", "bagging"], "bagging is not a sampler"),
        (["-m", "cart"], "cart is not a sampler"),
        (["--ratio", "1.5"], "ratio must be a number from"),
        (["--ratio", "nan"], "ratio must be a number from"),
        (["-m", "enn", "--ratio", "0.5"], "takes no ratio"),
        (["-m", "smote,ratio=0.3", "--ratio", "0.5"], "given twice"),
        (["-m", "rdpvr"], "Pass a directory"),
        (["-m", "rdpvr,subsets=auto", "-o", "unused"], "Pass a number"),
    ],
)
def test_usage_error_names_the_problem(cli, flags, message):
    result = cli("resample", *flags, stdin=make_mixed_csv())
    assert (result.status, result.out) == (2, "") and message in result.err


def test_input_is_never_overwritten(cli, tmp_path):
    (path := tmp_path / "subset-001.csv").write_bytes(make_mixed_csv())
    assert cli("resample", path, "-o", path).status == 2
    assert cli("resample", path, "-m", "rdpvr,subsets=2", "-o", tmp_path).status == 2
    assert path.read_bytes() == make_mixed_csv()


def test_rdpvr_writes_training_subsets_of_its_members(cli, tmp_path):
    (path := tmp_path / "in.csv").write_bytes(make_mixed_csv())
    output_directory = tmp_path / "new" / "subsets"
    lines = make_mixed_csv().splitlines()
    dataset = load_labeled_table(path).dataset
    result = cli("resample", path, "-m", "rdpvr,subsets=3", "--seed", 5, "-o", output_directory)
    assert result.status == 0
    ensemble = Ensemble(dataset, None, StratifiedPartitioner.from_minority_size(dataset), 5)
    expected = np.sort(ensemble.draw_subsets(range(3)))
    assert [file.read_bytes().splitlines() for file in sorted(output_directory.iterdir())] == [
        [lines[0], *(lines[row + 1] for row in subset)] for subset in expected
    ]
    stale_result = cli("resample", path, "-m", "rdpvr,subsets=2", "-o", output_directory)
    assert stale_result.status == 1 and "subset-003.csv is from another run" in stale_result.err
    method = "smote+rdpvr,subsets=3,ratio=0.4"
    cli("resample", path, "-m", method, "--ratio", 0.5, "-o", output_directory)
    assert count_classes((output_directory / "subset-003.csv").read_text()) == {"no": 20, "yes": 10}


def make_long_csv():
    """Return 20,000 rows as CSV bytes. One has no label, and the last has a new category."""
    lines = [
        f"{row % 97 / 4},c{row % 5},{'abbbbbbccccccccccccc'[row % 20]}" for row in range(20_000)
    ]
    lines[700], lines[19_999] = "1.5,c1,", "1.5,late,c"
    return "\n".join(["x,kind,class", *lines]).encode()


@pytest.mark.parametrize("input_kind", ["file", "pipe", "named pipe"])
@pytest.mark.parametrize("method", ["random-over", "random-under"])
def test_streaming_output_equals_in_memory_output(cli, tmp_path, monkeypatch, method, input_kind):
    content, path = make_long_csv(), tmp_path / "in.csv"
    flags = ["-m", method, "--ratio", 0.8, "--provenance"]
    expected = cli("resample", *flags, stdin=content)
    monkeypatch.setattr(streaming, "SAMPLE_MEMORY_BYTES", 1000)
    monkeypatch.setattr("rarefit.workflows.resample.job.ResampleJob.run_in_memory", None)
    monkeypatch.setattr("rarefit.io.reader._FIRST_READ_BYTES", 30_000)
    monkeypatch.setattr("rarefit.io.layout.compute_block_size", lambda *_: 30_000)
    if input_kind == "named pipe":
        os.mkfifo(path)
        threading.Thread(target=path.write_bytes, args=[content], daemon=True).start()
    else:
        path.write_bytes(content)
    result = cli("resample", "-" if input_kind == "pipe" else path, *flags, stdin=content)
    assert result.data == expected.data and result.status == 0
    assert result.err.splitlines()[-3:] == expected.err.splitlines()[-3:]
    assert "Skipped 1 row with no label" in result.err


def test_streamed_arff_declares_category_absent_from_sample(cli, monkeypatch):
    monkeypatch.setattr(streaming, "SAMPLE_MEMORY_BYTES", 1000)
    result = cli(
        "resample", "-m", "random-over", "--ratio", 0.01, "--to", "arff", stdin=make_long_csv()
    )
    assert arff.loads(result.out)["data"][-1] == [1.5, "late", "c"]


def test_streamed_arff_rejects_non_number_absent_from_sample(cli, monkeypatch):
    monkeypatch.setattr(streaming, "SAMPLE_MEMORY_BYTES", 1000)
    content = make_long_csv().replace(b"1.5,late,c", b"oops,c1,c")
    result = cli("resample", "-m", "random-over", "--ratio", 0.01, "--to", "arff", stdin=content)
    assert result.status == 1 and 'line 20001: "oops" in column "x" is not a number' in result.err
    assert result.out.startswith("@relation")


def test_smote_imports_no_heavy_library(samples):
    argv = [sys.executable, "-X", "importtime", "-m", "rarefit", "resample", samples / "credit.csv"]
    for _ in range(2):  # the first run may compile, for which numba imports scipy
        result = subprocess.run(argv, capture_output=True, text=True, check=True)
    assert not re.search(
        r"\| +(sklearn|pandas|imblearn|scipy\.(linalg|spatial))$", result.stderr, re.M
    )
