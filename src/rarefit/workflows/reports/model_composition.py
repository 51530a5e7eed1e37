"""The model report's section on what the model consists of."""

from rarefit.engine.predictors.base import Predictor
from rarefit.engine.predictors.student import StudentPredictor
from rarefit.messages import format_count, quote_value
from rarefit.models.model import Model
from rarefit.training.result import TrainingResult
from rarefit.workflows.reports.document import render_properties
from rarefit.workflows.reports.markup import Html


def render_composition(result: TrainingResult) -> Html:
    """Render the steps from features to a decision, in the order in which they apply."""
    model, member_weights = result.model, result.fitted.fit_result.member_weights
    return render_properties(
        {
            "Method": model.metadata.method,
            "Options": "; ".join(model.metadata.describe_settings()),
            "Members": _describe_members(model, member_weights),
            "Student": _describe_student(model.pipeline.predictor) if member_weights else "",
            "Entity effects": _describe_entity_effects(model),
            "Calibration": _describe_calibration(model),
            "Decision": describe_decision_rule(model),
        },
        "composition",
    )


def describe_decision_rule(model: Model) -> str:
    """Return a sentence on how scores become predicted classes."""
    objective, threshold = model.metadata.objective, model.threshold_
    tuning = f", tuned for {objective}" if objective else ""
    if model.pipeline.decision.costs:
        return f"Each row has its own threshold{tuning}."
    if threshold is None:
        weighting = f", with class weights tuned for {objective}" if objective else ""
        return f"The class with the highest score is predicted{weighting}."
    return f"The threshold is {threshold}{tuning}."


def _describe_members(model: Model, member_weights: dict[str, float] | None) -> str:
    if not model.metadata.member_count:
        return ""
    members = format_count(model.metadata.member_count, "fitted model")
    if not member_weights:
        return f"{members}."
    weights = ", ".join(f"{name.lower()} {weight:.2f}" for name, weight in member_weights.items())
    return f"{members}, blended in log odds with these weights: {weights}."


def _describe_student(predictor: Predictor) -> str:
    while member := getattr(predictor, "member", None):  # unwrap the feature transformers
        predictor = member
    if not isinstance(predictor, StudentPredictor):
        return "None: the blend scores every row."
    parts = f"A neural network of {predictor.network.input_weights.shape[1]} units per layer"
    if tree_count := len(predictor.trees.leaf_values):
        parts += f" and {format_count(tree_count, 'symmetric tree')}"
    role = "The blend rescores its highest scores." if predictor.teacher else "It scores every row."
    return f"{parts}, distilled from the blend. {role} The held-out metrics are the blend's."


def _describe_entity_effects(model: Model) -> str:
    if not (effects := model.pipeline.entity_effects):
        return ""
    column = quote_value(model.schema.features[effects.key_index].name)
    return f"An offset in log odds for {format_count(len(effects.hashes), 'value')} of {column}."


def _describe_calibration(model: Model) -> str:
    if not (calibrator := model.pipeline.calibration):
        return "None."
    parameters = f"slope {calibrator.slope:.3f}"
    if len(calibrator.bias) == 2:
        parameters += f" and intercept {calibrator.bias[1] - calibrator.bias[0]:.3f}"
    return f"Platt scaling, fitted to held-out scores, with {parameters}."
