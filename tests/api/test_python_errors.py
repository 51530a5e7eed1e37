import inspect
import re

import numpy as np
import pandas as pd
import pytest

import rarefit
from rarefit.errors import OptionRef, UsageError
from rarefit.models.python_errors import MODEL_KEYWORDS, render_options_as_keywords

MISSING_ALTERNATIVE = "To treat a value as missing, replace it with NaN in the input."
PASS_MISSING = t"Pass {OptionRef('missing', 'inf')}."


def translate_error(error, keywords=MODEL_KEYWORDS):
    with pytest.raises(UsageError), render_options_as_keywords(keywords):
        raise error
    return error


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (t"{OptionRef('min-recall')} must be above 0", "min_recall must be above 0"),
        (t"{OptionRef('ignore', 'paid out')}", 'ignore="paid out"'),
        (t"{OptionRef('ignore', 'a"$b')}", r'ignore="a\"$b"'),
        (t"{OptionRef('id', 'ref')}", 'ids="ref"'),
        (t"{OptionRef('allow-blank', 'a', 'b. C')}", 'allow_blank=["a", "b. C"]'),
        (t"{OptionRef('ignore', 'a')} {OptionRef('feature', 'b')}", 'ignore="a", feature="b"'),
        (t"{OptionRef('time')} and {OptionRef('group')}", "time and group"),
        (t"{OptionRef('label-delay', 0)}", "label_delay=0"),
        (t"{OptionRef('header')}", "header=True"),
        (t"{OptionRef('header', False)}", "header=False"),
        (t"see {t'{OptionRef("by")}'} for {0.5:.0%}", "see by for 50%"),
        (t"no column named {'a --b'!r}", "no column named 'a --b'"),
    ],
)
def test_options_are_rendered_as_keywords(template, expected):
    error = translate_error(UsageError(template, template), MODEL_KEYWORDS | {"header"})
    assert error.args == (error.message, error.hint) == (expected, expected)


@pytest.mark.parametrize(
    ("hints", "expected"),
    [
        (["Correct it.", PASS_MISSING], f"Correct it. {MISSING_ALTERNATIVE}"),
        ([PASS_MISSING, PASS_MISSING], MISSING_ALTERNATIVE),
        ([t"Pass {OptionRef('memory', '9MB')}.", "Use fewer members."], "Use fewer members."),
        (["Check it.", t"If it is data, pass {OptionRef('header', False)}."], "Check it."),
    ],
)
def test_hint_with_unavailable_option_is_dropped_or_replaced(hints, expected):
    assert translate_error(UsageError("failed.", *hints)).hint == expected


def test_translation_is_idempotent():
    error = UsageError(t"{OptionRef('min-recall')} is invalid.", PASS_MISSING)
    expected = f"min_recall is invalid.\n{MISSING_ALTERNATIVE}"
    assert str(translate_error(translate_error(error))) == expected


def test_model_keywords_equal_classifier_parameters():
    parameters = set(inspect.signature(rarefit.Classifier).parameters)
    assert parameters - {"random_state", "n_jobs"} == MODEL_KEYWORDS - {"history", "related"}


@pytest.mark.parametrize("estimator", [rarefit.Classifier("nb"), rarefit.Resampler()])
@pytest.mark.parametrize(
    "column",
    [[np.inf, *range(59)], ["oops", *map(str, range(59))], ["01/02/2024", "03/04/2024"] * 30],
)
def test_fit_errors_name_only_existing_keywords(estimator, column):
    frame = pd.DataFrame({"a": np.arange(60) % 7, "b": column})
    with pytest.raises(rarefit.RarefitError) as caught:
        estimator.fit(frame, np.arange(60) % 5 == 0)
    assert caught.value.hint and "--" not in str(caught.value)
    assert set(re.findall(r"(\w+)=", str(caught.value))) <= set(estimator.get_params())
