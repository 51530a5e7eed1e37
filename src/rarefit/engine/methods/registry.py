"""The names that `--method` accepts. A component's module is imported on first use."""

from importlib import import_module

from rarefit.engine.components import Component
from rarefit.errors import OptionRef, UsageError, suggest_name

DEFAULT_METHOD = "auto"

# Family -> name -> module under rarefit.engine. `near-miss` is that module's constant NEAR_MISS.
FAMILIES = {
    "Default": {
        "auto": "methods.auto.method",
    },
    "The five papers": {
        "rdpvr": "methods.rdpvr",
        "anneal": "samplers.anneal",
        "subset-cfs": "methods.subset_cfs",
        "hybrid-svm": "samplers.hybrid_svm",
        "niboost": "methods.niboost",
        "max-f1": "learners.max_f1",
    },
    "Ensembles": {
        "self-paced": "methods.self_paced",
        "easy-ensemble": "methods.easy_ensemble",
        "balance-cascade": "methods.balance_cascade",
        "balanced-forest": "methods.balanced_forest",
        "rusboost": "methods.rusboost",
        "smoteboost": "methods.smoteboost",
        "rareboost": "methods.rareboost",
        "gmboost": "methods.gmboost",
        "adaboost": "methods.adaboost",
        "bagging": "methods.bagging",
    },
    "No resampling": {
        "none": "methods.single_learner",
        "weighted": "methods.single_learner",
    },
    "Oversamplers": {
        "random-over": "samplers.random",
        "smote": "samplers.smote",
        "borderline-smote": "samplers.borderline_smote",
        "svm-smote": "samplers.svm_smote",
        "adasyn": "samplers.adasyn",
        "smotefuna": "samplers.smotefuna",
        "nksmote": "samplers.nksmote",
        "rcsmote": "samplers.rcsmote",
    },
    "Undersamplers": {
        "random-under": "samplers.random",
        "tomek": "samplers.cleaners",
        "enn": "samplers.cleaners",
        "near-miss": "samplers.prototypes",
        "kmeans-under": "samplers.prototypes",
        "nb-basic": "samplers.neighborhood",
        "nb-tomek": "samplers.neighborhood",
        "nb-comm": "samplers.neighborhood",
        "nb-rec": "samplers.neighborhood",
        "obu": "samplers.obu",
        "one-sided-selection": "samplers.imblearn_adapter",
        "neighbourhood-cleaning": "samplers.imblearn_adapter",
        "condensed-nn": "samplers.condensed_nn",
        "repeated-enn": "samplers.imblearn_adapter",
        "all-knn": "samplers.imblearn_adapter",
        "instance-hardness": "samplers.imblearn_adapter",
    },
    "Learners": {
        "cart": "learners.cart.learner",
        "c45": "learners.c45",
        "id3": "learners.id3",
        "reptree": "learners.reptree",
        "nb": "learners.nb",
        "knn": "learners.knn",
        "svm": "learners.svm",
        "lda": "learners.lda",
        "logistic": "learners.logistic",
        "elm": "learners.elm",
        "forest": "learners.forest",
        "boosting": "learners.gradient_boosting.booster",
    },
}
METHOD_MODULES = {name: module for family in FAMILIES.values() for name, module in family.items()}


def get_component(name: str) -> Component:
    """Import the method, sampler or learner called `name`; raise UsageError if there is none."""
    if name not in METHOD_MODULES:
        raise UsageError(
            f'no method named "{name}".{suggest_name(name, METHOD_MODULES)}',
            t"{OptionRef('list-methods')} shows them all.",
        )
    module = import_module(f"rarefit.engine.{METHOD_MODULES[name]}")
    return getattr(module, name.upper().replace("-", "_"))
