"""What the model report, `inspect MODEL` and `--json` say about history features."""

import json
import re


def test_model_describes_its_history_without_entity_values(cli, samples, tmp_path):
    model_path, report_path = tmp_path / "cards.joblib", tmp_path / "cards.html"
    result = cli(
        *("train", samples / "cards.csv", "--entity", "card", "--entity", "terminal"),
        *("--label-delay", "7d", "--related", samples / "terminals.csv", "-m", "logistic"),
        *("-o", model_path, "--report", report_path, "--json"),
    )
    assert result.status == 0, result.err
    document = json.loads(result.out)
    history = document["history_features"]
    assert history["entities"] == ["card", "terminal"]
    assert history["needs_history"] and history["needs_labels"]
    feature_names = {feature["name"] for feature in history["features"]}
    assert feature_names == set(document["importance"]) - {"time", "amount"}
    assert len(document["columns"]) == 6

    report, summary = report_path.read_text(), cli("inspect", model_path).out
    assert "History needed for scoring" in report and "Needs --history" in summary
    for text in report, summary:
        assert "for rows older than 7 days" in text
        assert any(name in text for name in feature_names)
    visible_text = re.sub(r"<style.*?</style>|<svg.*?</svg>", "", report, flags=re.S)
    assert not re.search(r"\b(C\d{3}|T\d{2})\b", visible_text + summary + result.out)
