"""The tuned constants of `auto`'s distillation and quantization. See also hyperparameters.py."""

from typing import NamedTuple

# Tables that get a student under distil=auto (compression.py)
DISTILL_MIN_ROWS = 1200  # with fewer, distillation would dominate the training time
DISTILL_MIN_MINORITY_ROWS = 40  # outside the largest class of a small table
DISTILL_MAX_FEATURES = 1000
DISTILL_MAX_CLASSES = 8  # also under distil=yes
LARGE_TABLE_ROWS = 4000  # a smaller table gets a cheaper student, and no cascade
FOREST_ABLATION_TOLERANCE = 0.015, 0.005  # the forest is needed if removing it costs more

# The saved form of a two-class blend (quantization.py)
QUANTIZATION_CHECK_ROWS = 200  # of the highest margins, and as many of all margins
QUANTIZATION_MAX_ERROR = 0.25  # in the log odds of two folds; usually it is under 0.1
EXIT_FOLD_COUNTS = 2, 3, 6  # of any two folds in a round, at least one was fitted to each row
EXIT_FOLD_DEVIATION = 0.4  # of a fold's log odds from the blend's; 0.2 to 0.55 on public tables
EXIT_SIMULATED_ROWS = 1000
EXIT_MAX_TOLERANCE = 0.0012  # the allowed loss of both average precision and ROC AUC
EXIT_TOLERANCE_PER_ROW = 1e-5  # per minority row, since with few, chance adds more to that loss

# The student's training rows (transfer_set.py)
DISTILL_ROWS_PER_TREE = 400  # synthetic rows per boosted tree of the teacher
DISTILL_MAX_AUGMENTATION = 6  # synthetic rows per real row, before StudentConfig's range applies
DISTILL_MAX_CELLS = 10_000_000  # synthetic rows x columns
DISTILL_SYNTHETIC_PER_REAL_ROW = 3
DISTILL_BASE_ROW_WEIGHT = 0.15  # added to each row's sampling weight, whose mean is 1
DISTILL_RECENCY_WEIGHT = 2.0  # multiplies that weight by 1 + this x time rank ** 2
LATER_CATEGORY_FRACTION = 0.6  # of dated rows, in which categories after a cutoff are masked
LATER_CATEGORY_CUTOFF_RANGE = 0.3, 1.0  # as a fraction of the row's time rank
LATER_CATEGORY_MIN_CUTOFF = 0.15  # before this time rank, most categories are still new

# Synthetic rows (augmentation.py)
MUNGE_BLOCK_ROWS = 128  # the nearest neighbor is searched within a block of this size
MUNGE_SWAP_PROBABILITY_RANGE = 0.3, 0.6  # per cell; drawn uniformly for each row
MUNGE_MASKED_FRACTION = 0.02  # of rows, in which a random feature gets an unseen category
RARE_STATE_FRACTION = 0.12  # of training rows, in which a random feature gets an unusual value
OUTLIER_FRACTION = 0.25  # of those values, if the feature is numeric
INPUT_RANGE_MARGIN = 0.1  # fraction of a numeric feature's range, which is added on each side

# Validation (transfer_set.py, student_validation.py)
VALIDATION_ROWS = 4096  # at most, of both the real and the synthetic rows
VALIDATION_FRACTION = 0.15  # of the real rows, at most
VALIDATION_MIN_TIME_RANK = 2 / 3  # dated rows are held out from those after this rank
DISTILL_TOLERANCE = 0.004, 0.003  # the allowed loss of (average precision, ROC AUC)
TEST_SET_FRACTION = 0.5  # size of the test set that the next limit refers to, in training sets
TEST_SET_TOLERANCE = 0.005  # the allowed loss of average precision on it, with a margin for chance
CASCADE_TOLERANCE = 0.002, 0.0025  # after the student alone has exceeded DISTILL_TOLERANCE
CASCADE_MAX_MINORITY_FRACTION = 0.12  # above this, too many rows would go to the teacher
DATED_CASCADE_FRACTION = 0.08  # dated rows get a cascade of this or the positive rate, if lower
CASCADE_FRACTIONS = 0.005, 0.01, 0.02, 0.03, 0.05, 0.08, 0.12, 0.2, 0.3  # of rows, in turn

# The student (distillation.py)
STUDENT_FEATURE_SAMPLE_ROWS = 20_000  # rows to which the student's features are fitted
STUDENT_INDICATOR_MIN_FRACTION = 0.05  # of rows, for a category of a high-cardinality feature
STUDENT_WEIGHT_DECAY = 1e-5
STUDENT_LEARNING_RATE = 0.01  # of the network
STUDENT_DROPOUT = 0.01
STUDENT_HESSIAN_SMOOTHING = 0.1  # fraction of the mean Hessian that is added to each row's
STUDENT_BINNING_QUANTILE = 0.9  # rows with a higher margin count as positive when binning
STUDENT_TREES_PER_STAGE = 50  # with several outputs, MULTICLASS_TREES_PER_STAGE for each
MULTICLASS_TREES_PER_STAGE = 20
STUDENT_MIN_GAIN = 0.015  # relative fall in squared error that justifies another stage


class StudentConfig(NamedTuple):
    """The size of a student and of its transfer set."""

    synthetic_row_range: tuple[int, int]
    neighbor_fraction: float  # of synthetic rows; the others copy values from a random row
    labeling_ensembles: int  # fold ensembles that label each row
    has_second_layer: bool
    epochs: int
    min_stages: int  # of boosted trees
    target_stages: int  # boosting continues beyond this only while the student fails validation
    max_stages: int
    max_noise: tuple[float, float]  # the most regret that is ascribed to the teacher's variance
    chance_deviations: float  # standard deviations of the margin in TEST_SET_TOLERANCE


NUMERIC_STUDENT = StudentConfig(
    synthetic_row_range=(48_000, 110_000),
    neighbor_fraction=0.6,
    labeling_ensembles=2,
    has_second_layer=False,
    epochs=5,
    min_stages=3,
    target_stages=3,
    max_stages=16,
    max_noise=(0.003, 0.0015),
    chance_deviations=0,
)
# Parsing categorical features takes longer than this larger student's prediction, which leaves
# time for a cascade. Three deviations allow for later rows and for rows that are not independent.
CATEGORICAL_STUDENT = NUMERIC_STUDENT._replace(
    labeling_ensembles=6,
    has_second_layer=True,
    epochs=3,
    min_stages=6,
    target_stages=8,
    chance_deviations=3,
)
SMALL_TABLE_STUDENT = NUMERIC_STUDENT._replace(
    synthetic_row_range=(30_000, 30_000),
    has_second_layer=True,
    min_stages=4,
    target_stages=6,
    max_stages=10,
)
SMALL_CATEGORICAL_STUDENT = SMALL_TABLE_STUDENT._replace(labeling_ensembles=6)
MULTICLASS_STUDENT = NUMERIC_STUDENT._replace(
    synthetic_row_range=(60_000, 110_000),
    neighbor_fraction=0.9,
    has_second_layer=True,
    epochs=14,
    min_stages=4,
    target_stages=8,
    max_noise=(0.006, 0.0015),
)
