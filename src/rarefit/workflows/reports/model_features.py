"""The model report's section on feature importance and partial dependence."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rarefit.arrays import Floats
from rarefit.data.parsers.dates import format_date
from rarefit.data.schema.schema import ENTITY_KEY, Field, HistorySpec
from rarefit.messages import format_count
from rarefit.models.explain.history_reasons import format_history_value
from rarefit.models.explain.partial_dependence import build_grid, compute_partial_dependence
from rarefit.models.explain.word_effects import compute_word_effects
from rarefit.models.score_reference import select_positive_score
from rarefit.training.result import TrainingResult
from rarefit.workflows.reports.document import render_panel
from rarefit.workflows.reports.markup import Html, join_html, render_tag

_MAX_RANKED_FEATURES = 12
_MAX_PLOTTED_FEATURES = 6
_PARTIAL_DEPENDENCE_ROWS = 200
_MAX_SAMPLED_TEXTS = 100
_MAX_PLOTTED_WORDS = 7
_MIN_TEXTS_PER_WORD = 3  # so that the report quotes no single row
_PREFIX_UNITS = "$", "£", "€", "¥"
_MONOTONE_NOTES = {"up": "; never decreases", "down": "; never increases", None: ""}


@dataclass(frozen=True)
class EffectPlot:
    """A bar chart of a feature's effect on the score, with one bar per label."""

    title: str
    subtitle: str
    labels: list[str]
    scores: list[float]


def render_feature_importance(result: TrainingResult) -> Html:
    """Render permutation importances, and effect plots of the most important features."""
    importances, fields = result.model.metadata.feature_importances, result.schema.features
    ranking = [index for index in np.argsort(-importances, kind="stable") if importances[index] > 0]
    if not ranking:
        return render_tag("p.note", "No column affects the score.")
    top_indices = ranking[:_MAX_RANKED_FEATURES]
    names = [fields[index].name for index in top_indices]
    importance_chart = _render_bar_chart(names, importances[top_indices].tolist(), ".1%")
    importance_note = (
        "Permutation importance: each column's share of the change in scores when its values are"
        " shuffled between rows."
    )
    if (other_count := len(fields) - len(names)) > 1:
        importance_note += f" The other {format_count(other_count, 'column')} are less important."

    plots = [
        plot
        for index in ranking[:_MAX_PLOTTED_FEATURES]
        if (plot := _build_effect_plot(result, index))
    ]
    max_score = max((score for plot in plots for score in plot.scores), default=0)
    format_spec = ".3f" if max_score >= 0.02 else ".2g"
    panels = [
        render_panel(
            plot.title,
            plot.subtitle,
            _render_bar_chart(plot.labels, plot.scores, format_spec, max_score),
        )
        for plot in plots
    ]
    dependence_note = (
        "The mean score of a sample of rows when one column is set to each value and the others"
        " are unchanged. This describes the model, not causal effects."
    )
    return join_html(
        [
            render_tag("p.note", importance_note),
            render_tag("div.importance", importance_chart),
            render_tag("h3", "Partial dependence"),
            render_tag("p.note", dependence_note),
            render_tag("div.effects", panels),
        ]
    )


def _render_bar_chart(
    labels: list[str], values: list[float], format_spec: str, full_scale: float = 0
) -> Html:
    """Render horizontal bars. `full_scale` is the value of a full bar; 0 means `max(values)`."""
    full_scale = full_scale or max(values) or 1
    rows = [
        render_tag(
            "tr",
            render_tag("th.text", label, title=label),
            render_tag("td.bar", render_tag("i", style=f"width:{value / full_scale:.1%}")),
            render_tag("td", format(value, format_spec)),
        )
        for label, value in zip(labels, values, strict=True)
    ]
    return render_tag("table.bars", render_tag("tbody", rows))


def _build_effect_plot(result: TrainingResult, feature_index: int) -> EffectPlot | None:
    """Return a feature's partial dependence or word effects; None for keys and personal data.

    A date is expanded into several model inputs, such as its weekday and its differences from
    other dates. The input with the widest range of mean scores is plotted.
    """
    field, history = result.schema.features[feature_index], result.schema.history
    is_key = field.kind == ENTITY_KEY or (history and field.name in history.entities)
    if is_key or field.is_personal:
        return None
    if field.kind == "text":
        return _build_word_plot(result, feature_index)
    sample, input_indices = result.reference_sample, [feature_index]
    if feature_transformer := result.pipeline.feature_transformer:
        sample = feature_transformer.transform(sample)
        input_indices = list(feature_transformer.get_output_indices(feature_index))
    pipeline = replace(result.pipeline, feature_transformer=None, entity_effects=None)
    input_fields = result.pipeline.get_input_fields(result.schema.features)

    def predict_scores(rows: Floats) -> Floats:
        scores = pipeline.predict_proba(rows, result.texts)
        return select_positive_score(scores, result.metadata.class_counts)

    subtitle = "Mean score" + _MONOTONE_NOTES[result.metadata.monotone.get(field.name)]
    plots = []
    for input_index in input_indices:
        input_field = input_fields[input_index]
        grid = build_grid(sample[:, input_index], bool(input_field.categories))
        format_value = partial(
            _format_grid_value, field=input_field, source_field=field, history=history
        )
        if not input_field.categories:  # close numbers may have the same label
            grid = np.array(list({format_value(value): value for value in grid}.values()))
        mean_scores = compute_partial_dependence(
            predict_scores, sample[:_PARTIAL_DEPENDENCE_ROWS], input_index, grid
        )
        labels = list(map(format_value, grid))
        plots.append(EffectPlot(input_field.name, subtitle, labels, mean_scores.tolist()))
    return max(plots, key=lambda plot: np.ptp(plot.scores), default=None)


def _format_grid_value(
    value: float, field: Field, source_field: Field, history: HistorySpec | None
) -> str:
    """Format a `value` of the model input `field`, which is derived from `source_field`."""
    if np.isnan(value):
        return "(missing)"
    if source_field.aggregate and history:
        return format_history_value(source_field.aggregate, history, value)
    if field.categories:
        return field.display_categories[int(value)]
    if field.kind == "date":
        return format_date(value, field.parse_format, with_time=False)
    if source_field.kind == "date":  # an hour, a month or a number of days
        return f"{np.floor(value):,.0f}"
    number = f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.4g}"
    if field.unit in _PREFIX_UNITS:
        return f"{field.unit}{number}"
    return f"{number} {field.unit}".strip()


def _build_word_plot(result: TrainingResult, feature_index: int) -> EffectPlot | None:
    """Return the words of a text feature that raise the score most, or None if none does."""
    sample, class_counts = result.importance_sample, result.metadata.class_counts
    _, distinct_rows = np.unique(np.nan_to_num(sample[:, feature_index]), return_index=True)
    rows = sample[distinct_rows[:_MAX_SAMPLED_TEXTS]]
    effects_by_word: dict[str, list[float]] = defaultdict(list)
    predict_proba, texts = result.pipeline.predict_proba, result.texts
    for words, class_effects in compute_word_effects(predict_proba, rows, texts, feature_index):
        if len(class_counts) == 2:
            positive_effects = class_effects[:, 1]
        else:
            positive_effects = -class_effects[:, np.argmax(class_counts)]
        for word, effect in zip(words, positive_effects, strict=True):
            if not any(map(str.isdigit, word)):  # digits could be part of a phone number or an id
                effects_by_word[word].append(effect)
    mean_effects = {
        word: float(np.mean(effects))
        for word, effects in effects_by_word.items()
        if len(effects) >= _MIN_TEXTS_PER_WORD
    }
    ranking = sorted(mean_effects, key=lambda word: -mean_effects[word])
    top_words = [word for word in ranking[:_MAX_PLOTTED_WORDS] if mean_effects[word] > 0]
    if not top_words:
        return None
    name = result.schema.features[feature_index].name
    scores = [mean_effects[word] for word in top_words]
    return EffectPlot(name, "Mean score increase per word", top_words, scores)
