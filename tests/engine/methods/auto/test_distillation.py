import pickle
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import rarefit
from rarefit.engine.methods.auto import compression
from rarefit.engine.methods.auto import student_hyperparameters as hp
from rarefit.engine.methods.auto.augmentation import insert_rare_states
from rarefit.engine.methods.auto.distillation import distill_ensemble
from rarefit.engine.methods.auto.student_validation import (
    compute_expected_metrics,
    compute_loss_deviation,
)
from rarefit.engine.methods.auto.transfer_set import draw_distillation_rows
from rarefit.engine.methods.spec import parse_method
from rarefit.engine.predictors.base import PredictorShape
from rarefit.engine.predictors.blend import BlendPredictor
from rarefit.engine.predictors.student import scale_student_inputs
from rarefit.errors import BundleError
from rarefit.preprocessing.dataset import Dataset

pytestmark = pytest.mark.slow


def make_dataset(row_count, seed):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.normal(size=(row_count, 4)), rng.integers(20, size=row_count)])
    margin = 1.5 * x[:, 0] + x[:, 1] * x[:, 2] + 2 * (x[:, 3] > 1) + (x[:, 4] % 3 == 0) - 3.5
    x[::17, 1] = np.nan
    return Dataset.from_arrays(x, rng.logistic(size=row_count) < margin, [0, 0, 0, 0, 20])


def compute_student_margins(student, raw):
    """Compute `student.predict_margins(raw)` with numpy for the trees."""
    scaled = scale_student_inputs(student.transformer.transform(raw), student.scaling_parameters)
    trees = student.trees
    leaves = np.einsum(
        "tlr,l->tr", scaled[trees.split_features] > trees.thresholds[..., None], 2 ** np.arange(6)
    )
    margins = replace(student.network, clip_limit=np.inf).predict_margins(scaled.T.copy())
    leaf_values = np.take_along_axis(trees.leaf_values, leaves, axis=1)
    return margins + leaf_values.reshape(-1, *margins.T.shape).sum(axis=0).T


def fit_with_student(dataset):
    """Fit `auto`, and return its predictor with the inputs and results of distillation."""
    calls = []

    def record_call(*arguments):
        calls.append((*arguments, *distill_ensemble(*arguments)))
        return calls[0][-2:]

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(compression, "distill_ensemble", record_call)
        predictor = parse_method("auto,rounds=1").fit(dataset, 0).predictor
    teacher, dataset, *_, student, validator = calls[0]
    return SimpleNamespace(
        teacher=teacher, dataset=dataset, student=student, validator=validator, predictor=predictor
    )


@pytest.fixture(scope="module")
def distilled():
    return fit_with_student(make_dataset(1900, 0))


def test_student_ranks_test_rows_as_well_as_teacher(distilled):
    teacher, student = distilled.teacher, distilled.student
    test = make_dataset(20_000, 1)
    student_ap, teacher_ap = (
        average_precision_score(test.y, model.predict_proba(test.x)[:, 1])
        for model in (student, teacher)
    )
    assert distilled.predictor is student
    assert student_ap > teacher_ap - 0.005


def test_student_is_unbiased_on_a_state_that_training_never_had(distilled):
    x = make_dataset(2000, 4).x
    for code in -1, np.nan:
        x = x.with_values(np.column_stack([x.raw[:, :4], np.full(len(x), code)]))
        errors = distilled.student.predict_margins(x.raw) - distilled.teacher.predict_margins(x)
        assert abs(errors.mean()) < 0.05


def test_student_does_not_extrapolate_on_outliers(distilled):
    x = make_dataset(500, 5).x
    large, huge = (x.with_values(x.raw + shift * np.eye(5)[0]) for shift in (100, 1e6))
    margins = distilled.student.predict_margins(large.raw)
    assert np.array_equal(margins, distilled.student.predict_margins(huge.raw))
    assert np.abs(margins - distilled.teacher.predict_margins(huge)).mean() < 3


def test_student_kernel_matches_numpy_for_any_batch_size(distilled):
    student, raw = distilled.student, make_dataset(300, 2).x.raw
    raw[:3] = [[1e308], [np.nan], [-1]]
    margins = student.predict_margins(raw)
    assert np.array_equal(student.predict_margins(np.tile(raw, (40, 1)))[-300:], margins)
    assert margins == pytest.approx(compute_student_margins(student, raw), rel=1e-4, abs=1e-4)
    assert np.array_equal(margins, np.vstack([student.predict_margins(row[None]) for row in raw]))


def test_numeric_fast_path_equals_imputed_path(monkeypatch):
    config = hp.NUMERIC_STUDENT._replace(synthetic_row_range=(3000, 3000), max_stages=1)
    monkeypatch.setattr(hp, "SMALL_TABLE_STUDENT", config)
    dataset = make_dataset(1200, 0)
    dataset = Dataset.from_arrays(np.nan_to_num(dataset.x.raw[:, :4]), dataset.y)
    student = fit_with_student(dataset).student
    raw = make_dataset(200, 1).x.raw[:, :4].copy()
    assert np.isnan(raw).any() and not student.network.hidden_weights.size
    assert np.array_equal(
        student.predict_margins(raw),
        student.predict_transformed_margins(student.transformer.transform(raw)),
    )


def test_cascade_uses_teacher_above_threshold(distilled):
    teacher, student = distilled.teacher, distilled.student
    x = make_dataset(500, 3).x
    is_rescored = student.predict_margins(x.raw)[:, 0] > 0
    expected = np.where(is_rescored[:, None], teacher.predict_proba(x), student.predict_proba(x))
    assert 10 < is_rescored.sum() < 100
    cascade = replace(student, teacher=teacher, teacher_threshold=0.0)
    cascade.warm_up(x.cardinalities)
    assert np.array_equal(cascade.predict_proba(x), expected)


def test_student_of_several_classes_matches_teacher(monkeypatch):
    config = hp.MULTICLASS_STUDENT._replace(synthetic_row_range=(9000, 9000), max_stages=3)
    monkeypatch.setattr(hp, "MULTICLASS_STUDENT", config)
    rng = np.random.default_rng(0)
    raw = rng.normal(size=(1500, 3))
    y = (3 * raw + rng.gumbel(size=raw.shape) + [2, 0, -1]).argmax(axis=1)
    fitted = fit_with_student(Dataset.from_arrays(raw[:1200], y[:1200]))
    x, student = Dataset.from_arrays(raw[1200:], y[1200:]).x, fitted.student
    student.validate(PredictorShape(x.cardinalities, 3, 3))
    assert np.abs(student.predict_proba(x) - fitted.teacher.predict_proba(x)).mean() < 0.015
    assert student.predict_margins(x.raw) == pytest.approx(
        compute_student_margins(student, x.raw), abs=1e-4
    )
    single_rows = [student.predict_proba(x.take([index])) for index in range(40)]
    assert np.array_equal(np.vstack(single_rows), student.predict_proba(x)[:40])


def test_validator_detects_errors_that_affect_only_real_rows(distilled):
    validator = distilled.validator
    margins = distilled.student.predict_margins(validator.raw)
    assert validator.is_accurate(margins)
    _, real_margins = validator.split_margins(margins)
    real_margins += np.random.default_rng(0).normal(size=real_margins.shape)
    assert not validator.is_accurate(margins)
    assert validator.estimate_loss(margins, cascade_threshold=-np.inf) == pytest.approx([0, 0])


def test_cascade_grows_with_the_margin_for_chance(distilled):
    margins = distilled.student.predict_margins(distilled.validator.raw)
    deviation = replace(distilled.validator, chance_scale=1.0, noise=np.ones(2))
    limit_scale = hp.TEST_SET_TOLERANCE / deviation.estimate_test_set_loss(margins)
    lenient, strict, strictest = (
        replace(deviation, chance_scale=factor * limit_scale) for factor in (0.9, 2, 1e6)
    )
    assert lenient.is_accurate(margins) and not strict.is_accurate(margins)
    threshold = strict.find_cascade_threshold(margins)
    assert strict.estimate_test_set_loss(margins, threshold) <= hp.TEST_SET_TOLERANCE
    assert threshold < lenient.find_cascade_threshold(margins)
    rescored = strictest.split_margins(margins)[1] > strictest.find_cascade_threshold(margins)
    assert rescored.mean() == pytest.approx(max(hp.CASCADE_FRACTIONS), abs=0.01)


@pytest.mark.parametrize(
    ("is_dated", "max_indicators", "has_cascade"),
    [(False, 12, False), (True, 12, True), (True, 20, False)],
)
def test_accurate_student_gets_a_cascade_only_on_dated_rows_with_many_categories(
    distilled, monkeypatch, is_dated, max_indicators, has_cascade
):
    monkeypatch.setattr(compression, "MAX_INDICATORS", max_indicators)
    dataset, validator = distilled.dataset, distilled.validator
    monkeypatch.setattr(hp, "LARGE_TABLE_ROWS", len(dataset))
    monkeypatch.setattr(compression, "distill_ensemble", lambda *_: (distilled.student, validator))
    dataset = replace(dataset, times=np.arange(len(dataset), dtype=float) if is_dated else None)
    stacked = SimpleNamespace(append_features=lambda dataset: dataset, fold_indices=None)
    oof_margins = np.zeros((len(dataset), 1))
    fit = compression.BlendFit(distilled.teacher, dataset, stacked, None, None, oof_margins, 0)
    predictor = compression.compress_blend(fit, "yes", 0)
    assert (predictor.teacher is not None) == has_cascade
    if has_cascade:
        is_rescored = predictor.predict_margins(dataset.x.raw) > predictor.teacher_threshold
        assert is_rescored.mean() == pytest.approx(hp.DATED_CASCADE_FRACTION, abs=0.04)


def test_loss_deviation_matches_sampled_labels():
    rng = np.random.default_rng(0)
    reference = rng.normal(-2.5, 1.5, 2000)
    margins = reference + rng.normal(0, 0.2, 2000)
    losses = [
        average_precision_score(y, reference) - average_precision_score(y, margins)
        for y in rng.logistic(size=(100, 2000)) < reference
    ]
    deviation = compute_loss_deviation(reference[:, None], margins[:, None])
    assert deviation == pytest.approx(np.std(losses), rel=0.25)


def test_training_rows_cover_states_that_are_rare_in_the_dataset():
    raw = np.column_stack([np.full((1000, 2), np.nan), np.arange(1000.0)])
    raw[:2, :2] = [[0, 5], [1, 5]]
    rows = raw[np.arange(9000) % 1000]
    x = Dataset.from_arrays(raw, np.arange(1000) % 2, [2, 0, 0]).x
    insert_rare_states(rows, x, np.random.default_rng(0))
    assert min((rows[:, 0] == code).sum() for code in (-1, 0, 1)) > 40
    assert (rows[:, 1] == 5).sum() > 200
    assert -100 <= rows[:, 2].min() < 0 and 999 < rows[:, 2].max() <= 1099


def test_inaccurate_student_is_rejected(distilled, monkeypatch):
    student = replace(
        distilled.student, scaling_parameters=np.zeros_like(distilled.student.scaling_parameters)
    )
    monkeypatch.setattr(compression, "distill_ensemble", lambda *_: (student, distilled.validator))
    predictor = parse_method("auto,rounds=1,distil=yes").fit(make_dataset(200, 0), 0).predictor
    assert isinstance(predictor, BlendPredictor)


def test_latest_rows_are_held_out_with_their_new_categories_unseen():
    times = np.arange(600.0)
    dataset = Dataset.from_arrays(np.column_stack([times, times // 100]), times % 2, [0, 6])
    rows = draw_distillation_rows(
        replace(dataset, times=times),
        np.zeros((600, 1)),
        synthetic_count=2000,
        neighbor_fraction=0.5,
        scale_rows=lambda raw: raw / 600,
        rng=np.random.default_rng(0),
    )
    held_out_times, held_out_codes = rows.held_out_rows.T
    assert len(held_out_times) == 90 and held_out_times.min() >= 400
    assert (held_out_codes == -1).all()
    assert not np.isin(rows.train_rows[:, 0], held_out_times).any()
    assert np.array_equal(np.unique(rows.train_rows[:, 1]), [*range(-1, 6), np.nan], equal_nan=True)


def test_teacher_is_kept_when_forest_is_needed():
    rng = np.random.default_rng(0)
    centers, cluster_indices = rng.normal(size=(900, 6)), rng.integers(900, size=7500)
    x, y = (
        centers[cluster_indices] + rng.normal(size=(7500, 6)) / 30,
        rng.random(900)[cluster_indices] < 0.15,
    )
    predictor = parse_method("auto").fit(Dataset.from_arrays(x[:4500], y[:4500]), 0).predictor
    assert isinstance(predictor, BlendPredictor) or predictor.teacher
    assert (
        average_precision_score(
            y[4500:], predictor.predict_proba(Dataset.from_arrays(x, y).x)[4500:, 1]
        )
        > 0.9
    )


def test_expected_metrics_match_sampled_labels():
    rng = np.random.default_rng(0)
    p, weights = rng.beta(0.5, 3, 50_000), rng.uniform(0.5, 2, 50_000)
    y, margins = rng.random(50_000) < p, p + rng.normal(0, 0.1, 50_000)
    expected = [
        metric(y, margins, sample_weight=weights)
        for metric in (average_precision_score, roc_auc_score)
    ]
    assert compute_expected_metrics(p, weights, margins) == pytest.approx(expected, abs=0.01)


def test_corrupt_student_fails_validation(distilled):
    teacher, dataset, student = distilled.teacher, distilled.dataset, distilled.student
    shape, trees = PredictorShape(dataset.x.cardinalities, 24, 2), student.trees
    replace(student, teacher=teacher).validate(shape)
    for changes in [
        {"trees": replace(trees, split_features=trees.split_features + student.transformer.width)},
        {"trees": replace(trees, leaf_values=trees.leaf_values[:, :32])},
        {"scaling_parameters": student.scaling_parameters[:, 1:]},
        {"teacher": BlendPredictor((), teacher.weights, teacher.bias)},
    ]:
        with pytest.raises(BundleError):
            replace(student, **changes).validate(shape)


def test_pickled_blend_is_compressed_and_lossless():
    dataset = make_dataset(2500, 0)
    classifier = rarefit.Classifier("auto,rounds=1,distil=no").fit(dataset.x.raw, dataset.y)
    pickled, scores = pickle.dumps(classifier), classifier.predict_proba(dataset.x.raw)
    assert len(pickled) < 1_200_000
    assert np.array_equal(pickle.loads(pickled).predict_proba(dataset.x.raw), scores)
