"""Parse and fit a method string: `[SAMPLER+...]NAME[:LEARNER][,key=value...]`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rarefit.engine.components import ONE_VS_REST, Component, Workload
from rarefit.engine.learners.base import Learner, fit_one_vs_rest
from rarefit.engine.methods.base import FitResult, Method
from rarefit.engine.methods.registry import METHOD_MODULES, get_component
from rarefit.engine.predictors.base import ConstantPredictor, Predictor
from rarefit.engine.samplers.base import Sampler, resample_dataset
from rarefit.errors import OptionRef, UsageError, suggest_name
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.seeds import derive_seed


@dataclass(frozen=True)
class MethodSpec:
    """A parsed method string: samplers to apply in order, then a method with its learner."""

    text: str
    samplers: tuple[Sampler, ...]
    method: Method
    learner: Learner
    estimator: Any = None  # the scikit-learn classifier that `learner` fits, if any

    def __reduce__(self) -> tuple[object, ...]:
        # Components hold lambdas, which cannot be pickled.
        return parse_method, (self.text, self.estimator)

    @property
    def components(self) -> tuple[Component, ...]:
        return (*self.samplers, self.method, *([self.learner] if self.method.learner else []))

    @property
    def settings(self) -> dict[str, str]:
        """Each component's name, mapped to all its options as `key=value,...`."""
        return {component.name: component.formatted_options for component in self.components}

    @property
    def faster_alternative(self) -> str | None:
        """The method to suggest, if a component's cost is superlinear in the row count."""
        alternatives = (component.faster_alternative for component in self.components)
        return next(filter(None, alternatives), None)

    @property
    def ratio(self) -> float:
        """The minority-to-majority ratio that the components rebalance to, or 0 if none does."""
        ratios = (
            component.settings.get("ratio", component.balances_classes)
            for component in self.components
        )
        return float(max(ratios))

    def fit(self, dataset: Dataset, seed: int) -> FitResult:
        """Resample `dataset` and fit the method, with text stacking and one-vs-rest as needed."""
        if np.count_nonzero(dataset.class_counts) == 1:
            return FitResult(ConstantPredictor(dataset.class_counts / len(dataset)))
        if dataset.text_columns and (self.samplers or not self.method.reads_text):
            from rarefit.engine.methods.stacking import fit_with_text

            return fit_with_text(self.fit, dataset, seed)
        if dataset.n_classes > 2 and self._is_binary_only:

            def fit_binary(binary_dataset: Dataset, class_seed: int) -> Predictor:
                return self.fit(binary_dataset, class_seed).predictor

            return FitResult(fit_one_vs_rest(fit_binary, dataset, seed))
        if not self.samplers:
            return self.method.fit(dataset, self.learner, seed)
        resampled = resample_dataset(self.samplers, dataset, self.learner, seed)
        result = self.method.fit(resampled, self.learner, derive_seed(seed, len(self.samplers)))
        # After resampling, held-out rows have duplicates or synthetic neighbors in the training
        # rows, so their scores would be optimistic.
        return replace(result, oof_scores=None, surrogate=None)

    def estimate_seconds(self, dataset: Dataset) -> float:
        """Estimate roughly how long `fit` takes on one core."""
        width = dataset.x.encoder.width

        def estimate_fit_seconds(row_count: int) -> float:
            minority_count = min(dataset.minority_count, row_count // 2)
            return self.learner.estimate_seconds(Workload(row_count, minority_count, width))

        workload = Workload(len(dataset), dataset.minority_count, width, estimate_fit_seconds)
        # A sampler processes every class except the largest.
        non_majority_count = len(dataset) - int(dataset.class_counts.max())
        sampler_workload = replace(workload, minority_count=non_majority_count)
        seconds = self.method.estimate_seconds(workload)
        seconds += sum(sampler.estimate_seconds(sampler_workload) for sampler in self.samplers)
        is_one_vs_rest = any(component.multiclass == ONE_VS_REST for component in self.components)
        return seconds * (dataset.n_classes if is_one_vs_rest and dataset.n_classes > 2 else 1)

    @property
    def _is_binary_only(self) -> bool:
        return any(step.multiclass == ONE_VS_REST for step in (*self.samplers, self.method))


def parse_method(text: str, estimator: Any = None) -> MethodSpec:
    """Parse a string such as "smote+bagging:knn,members=9"; raise UsageError if it is invalid.

    `estimator`, a scikit-learn classifier, replaces the default learner.
    """
    names, *assignments = text.split(",")
    chain, has_colon, learner_name = (part.strip() for part in names.lower().partition(":"))
    steps = [get_component(name.strip()) for name in chain.split("+")]
    if isinstance(steps[-1], Learner):
        learner_name = steps.pop().name
        if has_colon:
            raise UsageError(
                f"{learner_name} is a learner, so it takes no other.", f"Try none:{learner_name}."
            )
    # The primary step determines the default learner.
    primary: Component
    if steps and isinstance(steps[-1], Method):
        primary = steps[-1]
    else:
        steps.append(get_component("none"))
        primary = next((step for step in steps if step.learner != "cart"), steps[-1])
    for step in steps[:-1]:
        if not isinstance(step, Sampler):
            raise UsageError(f'only samplers can come before a "+", and {step.name} is not one.')
    if learner_name and not primary.learner:
        raise UsageError(
            f"{primary.name} chooses its own learners, so it takes no :{learner_name}."
        )
    learner = get_component(
        learner_name if learner_name or has_colon else primary.learner or "cart"
    )
    if estimator is not None:
        learner = _build_external_learner(estimator, primary, learner_name)
    if not isinstance(learner, Learner):
        raise UsageError(
            f"{learner.name} is not a learner.", t"{OptionRef('list-methods')} shows them all."
        )
    for step in steps:
        learner = learner.with_options(**step.learner_options.get(learner.name, {}))

    components = [*steps, learner]
    for assignment in assignments:
        _set_option(components, assignment, len(components) if primary.learner else len(steps))
    *leading_steps, method, learner = components
    assert isinstance(method, Method) and isinstance(learner, Learner)
    samplers = tuple(step for step in leading_steps if isinstance(step, Sampler))
    return MethodSpec(text, samplers, method, learner, estimator)


def _build_external_learner(estimator: Any, primary: Component, learner_name: str) -> Learner:
    """Return `estimator` as the learner of `primary`, unless it takes none or has one."""
    from rarefit.engine.learners.external import build_estimator_learner

    hint = 'Pass a method that takes a learner, such as "rdpvr", "smote", "bagging" or "none".'
    if not primary.learner:
        raise UsageError(
            f"{primary.name} chooses its own learners, so it takes no estimator.", hint
        )
    if learner_name:
        raise UsageError(f"the learner {learner_name} and estimator cannot both be used.", hint)
    return build_estimator_learner(estimator)


def _set_option(components: list[Component], assignment: str, configurable_count: int) -> None:
    """Apply `key=value` or `name.key=value` to the component that declares the key, in place.

    Only the first `configurable_count` components are searched.
    """
    key, has_equals, value = assignment.partition("=")
    key = key.strip().lower().replace("_", "-")
    if not has_equals:
        message = f'"{assignment}" is not of the form key=value.'
        if key in METHOD_MODULES:
            raise UsageError(
                message,
                "A learner follows a colon, as in rdpvr:svm.",
                t"To compare methods, run rarefit compare with one {OptionRef('method')} for each.",
            )
        raise UsageError(message, "Example: rdpvr,subsets=100")
    declarations = [
        (index, component, option)
        for index, component in enumerate(components[:configurable_count])
        for option in component.options
    ]
    matches = [
        (index, component, option)
        for index, component, option in declarations
        if key in (option.name, f"{component.name}.{option.name}")
    ]
    if not matches:
        option_names = list(dict.fromkeys(option.name for _, _, option in declarations))
        raise UsageError(
            f'no option named "{key}" in this method.{suggest_name(key, option_names)}',
            f"It takes: {', '.join(option_names)}." if option_names else "It takes no options.",
        )
    if len({component.name for _, component, _ in matches}) > 1:
        qualified_keys = " or ".join(f"{component.name}.{key}" for _, component, _ in matches)
        raise UsageError(
            f'"{key}" belongs to more than one component of this method.', f"Use {qualified_keys}."
        )
    for index, component, option in matches:
        components[index] = component.with_options(**{option.name: option.parse_value(value)})
