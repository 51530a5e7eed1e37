import pickle

import pytest

from rarefit.engine.methods.spec import parse_method
from rarefit.errors import UsageError


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("rdpvr", ["rdpvr", "cart"]),
        (" RDPVR : svm , subsets = 100", ["rdpvr", "svm"]),
        ("smote", ["smote", "none", "cart"]),
        ("smote+enn:c45", ["smote", "enn", "none", "c45"]),
        ("smote+bagging:nb", ["smote", "bagging", "nb"]),
        ("hybrid-svm", ["hybrid-svm", "none", "svm"]),
        ("c45", ["none", "c45"]),
        ("auto", ["auto"]),
    ],
)
def test_parses_component_names(text, names):
    assert [component.name for component in parse_method(text).components] == names


def test_option_goes_to_declaring_component():
    spec = parse_method("rdpvr:svm,subsets=100,c=2.5,svm.kernel=linear")
    assert spec.method.settings["subsets"] == 100
    assert spec.learner.settings == {"kernel": "linear", "c": 2.5, "gamma": "auto", "centers": 1000}


def test_user_option_overrides_method_default_for_learner():
    assert parse_method("balanced-forest").learner.settings["columns"] == "sqrt"
    assert parse_method("balanced-forest,columns=0.5").learner.settings["columns"] == 0.5


def test_spec_survives_pickling():
    assert (
        pickle.loads(pickle.dumps(parse_method("rdpvr,subsets=7"))).method.settings["subsets"] == 7
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rdpvt", 'Did you mean "rdpvr"'),
        ("", 'no method named ""'),
        ("rdpvr:", 'no method named ""'),
        ("rdpvr,subset=3", 'Did you mean "subsets"'),
        ("rdpvr,subsets=0", 'subsets must be an integer from 1 to 100000 or auto, not "0"'),
        ("rdpvr,subsets=2.5", "subsets must be an integer"),
        ("svm,c=nan", "c must be a number"),
        ("rdpvr,vote=loud", "vote must be majority or mean"),
        ("rdpvr,400", "not of the form key=value"),
        ("rdpvr,smote", "run rarefit compare with one --method for each"),
        ("rdpvr:smote", "smote is not a learner"),
        ("rdpvr+smote", "rdpvr is not one"),
        ("cart:svm", "cart is a learner"),
        ("auto:svm", "auto chooses its own learners"),
        ("smote+adasyn,k=3", "Use smote.k or adasyn.k"),
    ],
)
def test_invalid_method_string_raises_usage_error(text, message):
    with pytest.raises(UsageError, match=message):
        parse_method(text)
