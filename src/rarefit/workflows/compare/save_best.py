"""--save-best: save the best model. The incumbent, which it would overwrite, must be beaten."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rarefit.engine.methods.spec import parse_method
from rarefit.models.explain.history_inputs import describe_history_inputs
from rarefit.models.model import Model
from rarefit.training.threshold_config import ThresholdConfig
from rarefit.training.trainer import train_model
from rarefit.workflows.compare.candidates import SCORES_KIND
from rarefit.workflows.compare.experiment import Comparison
from rarefit.workflows.compare.leaderboard import Leaderboard, rank_on_table
from rarefit.workflows.compare.preparation import PreparedProblem
from rarefit.workflows.compare.requirements import find_missing_option, find_violation
from rarefit.workflows.compare.results import MethodResult
from rarefit.workflows.compare.saved_model import SavedModel
from rarefit.workflows.compare.summary import format_p_value

logger = logging.getLogger(__name__)

# As a fraction of the incumbent's metric or of its distance from 1, whichever is smaller.
_MIN_RELATIVE_IMPROVEMENT = 0.01


@dataclass(frozen=True)
class SaveResult:
    path: str
    saved_method: str | None  # the method or model that was written; None if nothing was

    def to_json(self) -> dict[str, Any]:
        is_written = self.saved_method is not None
        return {"file": self.path, "written": is_written, "from": self.saved_method}


def find_incumbent(path: str | None, model_paths: Sequence[str]) -> str | None:
    """Return the first of `model_paths` if it is the same file as `path`, else None."""
    if not (path and model_paths and os.path.exists(path) and os.path.exists(model_paths[0])):
        return None
    return model_paths[0] if os.path.samefile(path, model_paths[0]) else None


def save_best_model(
    comparison: Comparison, prepared: PreparedProblem, saved_models: Sequence[SavedModel], path: str
) -> SaveResult:
    """Write the best saved model, or the best method refitted on the whole table, to `path`."""
    models = {saved_model.name: saved_model.model for saved_model in saved_models}
    incumbent = find_incumbent(path, list(models))
    eligible_results = _select_eligible_results(comparison, models, incumbent, path)
    leaderboard = rank_on_table(eligible_results, comparison.metric)
    if incumbent is not None and (reason := _find_reason_to_keep(incumbent, leaderboard)):
        logger.info("Kept %s as it is: %s.", path, reason)
        return SaveResult(path, None)
    best_method = leaderboard.best_method
    if best_method in models:
        models[best_method].save(path)
        _log_required_inputs(models[best_method], path)
        logger.info("%s %s with %s.", "Replaced" if incumbent else "Wrote", path, best_method)
    elif best_method is not None:
        config = comparison.config.build_training_config(parse_method(best_method))
        model = train_model(prepared.training_set, config).model
        model.save(path)
        _log_required_inputs(model, path)
        table_name = prepared.problem.name
        logger.info("Saved %s, trained on all of %s, to %s.", best_method, table_name, path)
    return SaveResult(path, best_method)


def _log_required_inputs(model: Model, path: str) -> None:
    for flag, description in describe_history_inputs(model.schema):
        logger.info("%s needs %s for scoring. %s", path, flag, description)


def _select_eligible_results(
    comparison: Comparison, models: Mapping[str, Model], incumbent: str | None, path: str
) -> list[MethodResult]:
    """Return the results that may be written to `path`: those that meet the requirements."""
    results = {result.method: result for result in comparison.results if result.kind != SCORES_KIND}
    if incumbent is None or results[incumbent].failure:
        return list(results.values())
    config, metadata = comparison.config, models[incumbent].metadata
    monotone = config.monotone or tuple(metadata.monotone.items())
    threshold_config = config.threshold_config
    if all(name in models for name in results):  # nothing was tuned; --cost only reported costs
        threshold_config = ThresholdConfig.from_objective(metadata.objective)
    eligible_results = []
    for name, result in results.items():
        reason = ""
        if name != incumbent and not result.failure:
            if name in models:
                reason = find_missing_option(models[name], threshold_config, monotone)
            elif monotone and not config.monotone:
                reason = "it was fitted without the --monotone constraints"
            reason = reason or find_violation(result, results[incumbent], threshold_config)
        if reason:
            logger.warning("%s cannot replace %s: %s.", name, path, reason)
        else:
            eligible_results.append(result)
    return eligible_results


def _find_reason_to_keep(incumbent: str, leaderboard: Leaderboard) -> str:
    """Return why `incumbent` is not replaced, or "" if it should be."""
    test = leaderboard.pairwise_tests.get(incumbent)
    if test is None:
        return "it is the best" if incumbent in leaderboard.ranking else "it could not be evaluated"
    improvement = f"the improvement from {test.best_method}"
    if not test.is_significant:
        return f"{improvement} is not significant ({format_p_value(test.adjusted_p_value)})"
    # For nearly identical models, a negligible difference can be statistically significant.
    mean = leaderboard.means[incumbent]
    if test.mean_difference < _MIN_RELATIVE_IMPROVEMENT * min(mean, 1 - mean):
        return f"{improvement} is only {test.mean_difference:.2g}"
    return ""
