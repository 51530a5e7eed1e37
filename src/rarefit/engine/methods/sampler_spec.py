"""Parse a method string for resampling, where the output is rows and no model is fitted."""

from dataclasses import replace
from functools import lru_cache

from rarefit.engine.methods.spec import MethodSpec, parse_method
from rarefit.engine.samplers.base import RATIO
from rarefit.errors import OptionRef, UsageError


@lru_cache(maxsize=64)
def parse_samplers(text: str, ratio: float | None = None, *, subsets: bool = False) -> MethodSpec:
    """Parse a chain of samplers, which may end in rdpvr if `subsets` is true.

    `ratio` goes to every sampler that has that option and does not set it in `text`. With rdpvr it
    is only validated, since the caller applies it to the subsets.
    """
    spec = parse_method(text)
    is_partitioned = subsets and spec.method.name == "rdpvr"
    if not is_partitioned and (spec.method.name != "none" or not spec.samplers):
        name = text.partition(",")[0] if spec.method.name == "none" else spec.method.name
        raise UsageError(
            f"{name} is not a sampler: it outputs a model, not rows.",
            "Choose a sampler, such as smote or random-under.",
            t"{OptionRef('list-methods')} shows them all.",
        )
    # No model is fitted, so exclude it from the time estimate.
    spec = replace(spec, method=replace(spec.method, cost_model=lambda *_, **__: 0.0))
    if ratio is None:
        return spec
    validated_ratio = RATIO.parse_value(str(ratio))
    if is_partitioned:
        return spec
    ratio_samplers = [sampler for sampler in spec.samplers if RATIO in sampler.options]
    if not ratio_samplers:
        raise UsageError(
            f"{text} takes no ratio: the data determines how many rows it keeps.",
            t"Omit {OptionRef('ratio')}, or chain a sampler that takes one, as in smote+enn.",
        )
    unset_samplers = [sampler for sampler in ratio_samplers if RATIO.name not in sampler.overrides]
    if not unset_samplers:
        raise UsageError("the ratio is given twice.", t"Remove it from {OptionRef('method')}.")
    samplers = (
        sampler.with_options(ratio=validated_ratio) if sampler in unset_samplers else sampler
        for sampler in spec.samplers
    )
    return replace(spec, samplers=tuple(samplers))
