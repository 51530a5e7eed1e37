"""A script that fills the JIT cache with the kernels that `auto` calls last."""

import numpy as np

from rarefit.engine.learners.gradient_boosting.symmetric import SymmetricBooster
from rarefit.engine.methods.auto.additive import fit_additive_models
from rarefit.engine.methods.auto.fold_ensemble import fit_fold_ensemble
from rarefit.engine.methods.auto.mlp import fit_mlp
from rarefit.engine.predictors.blend import FoldEnsemble
from rarefit.engine.predictors.mlp import HIDDEN_UNITS
from rarefit.engine.predictors.quantized.folds import QuantizedFolds
from rarefit.engine.predictors.student import StudentPredictor, scale_student_inputs
from rarefit.preprocessing.dataset import Dataset
from rarefit.preprocessing.numeric import AsinhScaler
from rarefit.preprocessing.transformer import ColumnTransformer


def compile_kernels() -> None:
    """Apply a quantized blend, then fit and apply each other predictor, on 100 rows."""
    rng, weights, scaling = np.random.default_rng(0), np.ones(100), np.ones((2, 2))
    x, y = rng.normal(size=(100, 2)), np.arange(100) % 2
    transformer = ColumnTransformer((AsinhScaler(np.arange(2), np.arange(2), np.ones((4, 2))),), 2)
    # This kernel takes the longest to compile, and is the same whatever the members are.
    folds = QuantizedFolds([FoldEnsemble(transformer, ())], weights[:0], y[:0], weights[:0])
    folds.add_margins(x, np.zeros(100))
    mlp = fit_mlp(
        x,
        y,
        class_count=2,
        sample_weight=weights,
        seed=0,
        hidden_units=HIDDEN_UNITS,
        sample_count=100,
        input_scales=np.ones(2),
        is_categorical=np.zeros(2, np.bool_),
    )
    additive_model, _ = fit_additive_models(x, y, weights, seed=0)
    FoldEnsemble(transformer, (mlp, additive_model)).predict_margins(x)
    Dataset.from_arrays(x, y).x.encoder.transformer.transform(x)
    booster = SymmetricBooster(scale_student_inputs(x, scaling), y, rng)
    trees = booster.add_trees(2, x[:, 0].astype(np.float32), weights)
    StudentPredictor(ColumnTransformer((), 2), scaling, mlp, trees).predict_transformed_margins(x)
    task = np.arange(50), np.arange(50, 100), 0
    ensemble = fit_fold_ensemble(Dataset.from_arrays(x, y), task).build_ensemble(1)
    for rows in x, x[:1]:  # trees have other kernels for a few rows
        ensemble.predict_margins(rows)


if __name__ == "__main__":
    compile_kernels()
