"""Discrete AdaBoost (Freund and Schapire 1997), with no correction for class imbalance."""

from rarefit.engine.methods.boosting import BoostingLoop, BoostingMethod

ADABOOST = BoostingMethod(
    name="adaboost",
    summary="Fits members sequentially, each with more weight on the rows that the previous one "
    "misclassified, and takes their weighted vote.",
    use_case="As the baseline for the boosting methods that handle class imbalance.",
    citation="Freund and Schapire 1997",
    function=BoostingLoop().fit,
)
