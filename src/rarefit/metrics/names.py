"""Metric names and descriptions, in a module without NumPy so that help can list them quickly."""

from rarefit.errors import UsageError, suggest_name

METRICS = {
    "ap": "average precision",
    "auc": "area under the ROC curve",
    "f1": "F1",
    "macro_f1": "macro F1",
    "gmean": "G-mean",
    "precision": "precision",
    "recall": "recall",
    "specificity": "specificity",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "mcc": "Matthews correlation",
    "brier": "Brier score",
}
LOWER_IS_BETTER = frozenset({"brier"})


def resolve_metric_name(text: str) -> str:
    """Normalize the case and hyphens of `text` to a key of METRICS, or raise UsageError."""
    name = text.strip().lower().replace("-", "_")
    if name not in METRICS:
        raise UsageError(
            f'no metric named "{text}".{suggest_name(name, METRICS)}',
            f"Choose from {', '.join(METRICS)}.",
        )
    return name
