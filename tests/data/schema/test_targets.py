"""Detection of the target column."""

import json

import pytest

from rarefit.data.schema.inference import infer_schema
from rarefit.errors import DataError

IMBALANCED, OTHER_IMBALANCED = (
    [int(i % 10 == 0) for i in range(60)],
    [int(i % 7 == 0) for i in range(60)],
)
BALANCED, THREE_CLASSES = ["p", "q", "p", "q", "p"] * 12, ["p", "q", "r"] * 20
AMOUNTS = [i * 37 % 101 + 0.5 for i in range(60)]


def format_csv(columns, header=True):
    columns = {"amount": AMOUNTS} | columns
    lines = [columns] * header + list(zip(*columns.values(), strict=True))
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


@pytest.mark.parametrize(
    "columns",
    [
        {"SeniorCitizen": IMBALANCED, "has_phone": OTHER_IMBALANCED, "Churn": BALANCED},
        {"heart_disease": IMBALANCED, "stroke": OTHER_IMBALANCED},
        {"foreign_worker": IMBALANCED, "risk": BALANCED},
        {"shape": BALANCED, "Type": THREE_CLASSES},
        {"sex": IMBALANCED, "income": BALANCED},
        {"previous_default": IMBALANCED, "loan_status": BALANCED},
        {"member": IMBALANCED, "is_winner": BALANCED},
        {"plan": BALANCED, "is_new": BALANCED, "storniert": IMBALANCED},
        {"Sorte": THREE_CLASSES},
        {"failed_attempts": [0, 1, 2, 5] * 15, "Sorte": THREE_CLASSES},
    ],
    ids=" ".join,
)
def test_plausible_last_column_is_the_target(read_content, columns):
    assert infer_schema(read_content(format_csv(columns))).target == list(columns)[-1]


@pytest.mark.parametrize(
    "columns",
    [
        {"is_fraud": IMBALANCED, "split": BALANCED},
        {"has_defaulted": BALANCED, "gender": IMBALANCED},
        {"Survived": BALANCED, "Embarked": THREE_CLASSES},
        {"left": IMBALANCED, "salary": THREE_CLASSES},
        {"isFraud": IMBALANCED, "isFlaggedFraud": OTHER_IMBALANCED},
        {"No-show": BALANCED, "is_member": IMBALANCED},
        {"has_claim": IMBALANCED, "is_member": BALANCED},
        {"storniert": IMBALANCED, "Tarif": BALANCED},
        {"storniert": IMBALANCED, "marital_status": OTHER_IMBALANCED},
        {"sex": IMBALANCED},
    ],
    ids=" ".join,
)
def test_ambiguous_target_error_lists_the_best_candidate_first(read_content, columns):
    with pytest.raises(DataError, match=f'--target. Likely ones: "{next(iter(columns))}"'):
        infer_schema(read_content(format_csv(columns)))


def test_two_imbalanced_columns_without_outcome_names_are_both_listed(read_content):
    with pytest.raises(DataError, match='Likely ones: "storniert", "Rabatt"'):
        infer_schema(
            read_content(format_csv({"Rabatt": IMBALANCED, "storniert": OTHER_IMBALANCED}))
        )


def test_last_column_is_the_target_in_arff_or_without_names(read_content):
    rows = format_csv({"is_fraud": IMBALANCED, "sex": BALANCED}, header=False)
    assert infer_schema(read_content(rows)).target == "column_3"
    assert infer_schema(read_content("V1,V2,V3\n" + rows)).target == "V3"
    header = (
        "@relation r\n@attribute amount real\n@attribute is_fraud {0,1}\n@attribute sex {p,q}\n"
    )
    assert infer_schema(read_content(f"{header}@data\n{rows}")).target == "sex"


def test_inspect_suggests_the_best_candidate_in_the_next_command(cli, write_file):
    path = write_file(format_csv({"is_fraud": IMBALANCED, "split": BALANCED}))
    profile = json.loads(cli("inspect", path, "--json").out)
    assert profile["target"] is None and "--target is_fraud" in profile["next"]
