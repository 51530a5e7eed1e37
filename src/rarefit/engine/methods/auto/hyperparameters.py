"""The tuned constants of `auto`, grouped by the member or step that they control.

Changing one changes the scores of newly trained models. Numerical guards, such as 1e-12, stay in
the code that needs them. Sizes that a stored predictor depends on, such as HIDDEN_UNITS, are
defined with that predictor.
"""

# Cross-fitting (method.py, subsample.py)
FOLD_COUNT = 6
MAX_ROUNDS = 3  # repetitions of the k-fold split under rounds=auto
ROUND_ROW_BUDGET = 4000  # another round starts while the earlier ones total at most this many rows
TEXT_ROW_COST = 3  # a row with free text counts as this many rows against that budget
MIN_ROUND_GAIN = 0.01  # relative fall in out-of-fold log loss that justifies another round
TEXT_ONLY_EFFORT = 0.15  # fraction of the forest's and MLP's budget if all features are text

# Blend weights (method.py, blending.py)
# Prior weights of boosted trees, forest, MLP and, if binary, the sparse and dense additive models.
BLEND_PRIOR_WEIGHTS = 0.25, 0.6, 0.25, 0.2, 0.1
BLEND_DATED_PRIOR_WEIGHTS = 0.6, 0.15, 0.15, 0.05, 0.05  # boosted trees hold up best on later rows
BLEND_MAX_MARGINS = 500_000  # rows x classes to which the weights are fitted
BLEND_MIN_CLASS_ROWS = 50  # lower bound on the per-class row limit that this implies
BLEND_MIN_WEIGHT = 0.02  # a member with a smaller fraction is dropped, to speed up prediction
BLEND_MIN_FOREST_WEIGHT = 0.08  # the same for the forest, which is the slowest member

# Row and feature subsampling (subsample.py)
SUBSAMPLE_MAJORITY_RATIO = 4  # rows of the largest class per row of the other classes
SUBSAMPLE_MIN_ROWS = 20_000  # neither that ratio nor SUBSAMPLE_MAX_MARGINS cuts below this
SUBSAMPLE_MAX_ROWS = 250_000
SUBSAMPLE_MAX_CELLS = 16_000_000  # rows x features
SUBSAMPLE_MAX_MARGINS = 2_000_000  # rows x classes
HARDNESS_SAMPLING_RATIO = 3  # a class this many times over its row limit is sampled by hardness
FEATURE_SELECTION_WIDTH = 200  # with more features, the pilot selects some
SELECTED_FEATURE_COUNT = 100

# Pilot: a small booster that measures row hardness and feature gain (subsample.py)
PILOT_MAX_FEATURES = 1000  # wider tables are first screened by between-class variance
PILOT_ROWS = 16_000
PILOT_TREES = 60
PILOT_FEATURES_PER_EXTRA_TREE = 10  # on wide tables
PILOT_DEPTH = 4
PILOT_LEARNING_RATE = 0.15

# Dated rows (drift.py). A half-life is a fraction of the training rows, in time order.
RECENCY_HALF_LIFE = 0.6
RECENCY_SHORT_HALF_LIFE = 0.15  # replaces it on evidence of concept drift
RECENCY_MIN_RELATIVE_GAIN = 0.04  # fall in log loss that counts as such evidence
DRIFT_MAX_TABLE_WIDTH = 200
DRIFT_VALIDATION_FRACTION = 0.2  # the latest rows, on which the pilots are compared
DRIFT_VALIDATION_CLASS_ROWS = 8000
DRIFT_VALIDATION_BLOCKS = 30
DRIFT_MIN_MINORITY_ROWS = 10  # among the validation rows, for any comparison
DRIFT_MIN_Z_SCORE = 2.5  # of the paired difference in log loss
DRIFT_SAMPLE_ROWS = 20_000  # rows in which period-specific features are detected
DRIFT_PERIOD_COUNT = 12
DRIFT_BINS = 16  # quantile bins of a numeric feature
DRIFT_MAX_PERIOD_AGREEMENT = 0.5  # above chance; more means that a value has under two periods

# Member features (features.py, target_encoding.py)
SCALER_SAMPLE_ROWS = 2000  # rows from which quartiles are estimated
SCALER_LINEAR_IQRS = 2.0  # asinh is nearly linear within this many IQRs of the median
SCALER_MIN_STD = 0.1  # floor on the standard deviation after asinh
INDICATOR_VALUE = 1.5  # gives a 50/50 indicator about the variance of a standardized feature
MAX_INDICATORS = 12  # per feature; a feature with more categories is also target-encoded
INDICATOR_MIN_ROWS = 3  # a rarer category or missing value gets no indicator
INDICATOR_SMALL_TABLE_DIVISOR = 10  # for a category, that minimum is at most rows // this + 1
TARGET_ENCODING_MAX_CLASSES = 8  # classes that get a lift column
TARGET_ENCODING_PRIOR_ROWS = 2.0  # additive smoothing
TARGET_ENCODING_FOLDS = 5
TARGET_ENCODING_PERIODS = 24  # the folds of dated rows
TARGET_ENCODING_GAP_PERIODS = 2  # excluded on each side of a row's own period
TARGET_ENCODING_PERIOD_PRIOR = 10.0  # rows of a class, which shrink a period's rate
TARGET_ENCODING_MIN_Z_SCORE = 3.5  # of its correlation with the label, for a lift to be kept
TARGET_ENCODING_LIFT_SCALE = 2  # multiplies the log lift
TARGET_ENCODING_COUNT_SCALE = 4  # divides the log count

# Boosted trees (fold_ensemble.py, method.py)
BOOSTING_TREES_PER_STAGE = 25  # trees between evaluations of the validation loss
BOOSTING_MIN_STAGES = 4
BOOSTING_MAX_STAGES = 40
BOOSTING_MAX_CLASS_STAGES = 1200  # stages x classes, since a leaf holds a value per class
BOOSTING_LEARNING_RATE = 0.07  # multiplied by sqrt(classes - 1)
BOOSTING_BINARY_DEPTH = 5
BOOSTING_MULTICLASS_DEPTH = 6
BOOSTING_VALIDATION_DIVISOR = 4  # early stopping uses the per-class row limit // this
BOOSTING_STOP_FACTOR = 1.25  # stop after factor x best stage + BOOSTING_STOP_STAGES
BOOSTING_STOP_STAGES = 3
BOOSTING_MIN_RELATIVE_GAIN = 0.0005  # an improvement must exceed this fraction of the first loss
BOOSTING_MIN_GAIN = 0.03  # and this many nats of summed loss
BOOSTING_EXTRA_STAGES = 1  # an average of boosters overfits later than each one alone

# Feature weights for the forest and MLP: boosting gain ** exponent (fold_ensemble.py)
FEATURE_WEIGHT_WIDTHS = 20, 200  # column counts between which the exponent rises from 0 to 1
FEATURE_WEIGHT_SMOOTHING = 0.02  # fraction of the mean gain that is added to every gain

# Oblique forest (fold_ensemble.py, oblique.py)
FOREST_TREES = 30
FOREST_MAX_NODES = 22_000  # binary only, split among the rounds; keeps the model under 3 MB
FOREST_LARGE_SAMPLE_ROWS = 12_000  # from this many rows, boosted trees dominate the blend
FOREST_LARGE_SAMPLE_NODES = 14_000  # and this replaces FOREST_MAX_NODES
FOREST_ROWS_PER_LEAF_SIZE = 2500  # minimum leaf size = subset rows // this + 1
FOREST_SUBSET_FRACTION = 0.9  # of each class, per tree
FOREST_MAJORITY_RATIO = 2  # no class exceeds this multiple of the second largest in a subset
FOREST_MAX_MINORITY_ROWS = 2000  # cap on that second-largest size, before the ratio is applied
FOREST_BASE_ROW_WEIGHT = 0.05  # sampling weight = this + the row's mean out-of-bag error
FOREST_PRIOR_ERROR = 0.01  # initial sum of a row's out-of-bag errors
FOREST_PRIOR_COUNT = 0.1  # initial count of its out-of-bag predictions
FOREST_HARDNESS_TREES = 15  # only the first trees update those errors
FOREST_CANDIDATE_REPEATS = 10  # entries of an average-weight column in the candidate list
FOREST_MAX_ATTEMPT_FACTOR = 4  # multiplies a node's trial count while it has no valid split
FOREST_DIRECTION_ROWS = 48  # rows to which a split's direction is fitted
FOREST_THRESHOLD_ROWS = 192  # rows on which its threshold is chosen
FOREST_BINS = 16  # histogram bins for the threshold
FOREST_RIDGE = 0.01  # L2 penalty, relative to the mean variance of the split's columns
FOREST_MAX_SPLIT_WEIGHT = 63  # weights are rounded to integers of at most this magnitude

# MLP (fold_ensemble.py, mlp.py). A sample is one row presented once.
MLP_SAMPLES_PER_MINORITY_ROW = 24
MLP_MIN_EPOCHS = 30  # the minimum sample count is this x rows, clipped to MLP_MIN_SAMPLES_RANGE
MLP_MIN_SAMPLES_RANGE = 16_000, 48_000
MLP_MAX_SAMPLES = 480_000
MLP_FULL_BUDGET_CLASSES = 30  # with more classes a step is slow, so the sample count shrinks
MLP_DOUBLE_WIDTH_CLASSES = 8  # from this many classes, the hidden layers are twice as wide
MLP_BATCH_SIZE = 48
MLP_LEARNING_RATE = 0.02  # decays linearly to 0
MLP_ADAM_BETA1 = 0.9
MLP_ADAM_BETA2 = 0.99
MLP_ADAM_EPSILON = 1e-4
MLP_PRIOR_PRECISION = 2.0  # of the Gaussian prior on each weight; sets the weight decay
MLP_DECAY_UPDATES = 40  # times that each input's decay is reset from the norm of its weights
MLP_DECAY_NORM_OFFSET = 0.1  # added to that relative norm, which bounds the decay
MLP_DROPOUT = 0.15
MLP_CATEGORICAL_NOISE = 0.4  # standard deviation, on inputs derived from categorical features
MLP_INPUT_LIMIT = 6.0  # inputs are clipped to this magnitude
MLP_BIAS_INIT_STD = 0.5
MLP_WEIGHT_INIT_SCALE = 0.4  # after the first layer; divided by sqrt(hidden units)
MLP_MIN_OUTPUT_ERROR = 1e-3  # multiclass outputs with a smaller error skip backpropagation
MLP_RANDOM_OFFSETS = 4096  # start positions in the pregenerated dropout and noise buffers

# Additive models (additive.py)
# Mixture components: the prior variance of a shape function's total change, in log odds.
ADDITIVE_SPARSE_VARIANCES = 0.0006, 0.06, 0.6, 6.0  # a few strong features
ADDITIVE_DENSE_VARIANCES = (0.06,)  # many weak features
ADDITIVE_DEPTH = 4  # a shape function has 2 ** depth bins
ADDITIVE_MIN_INCREMENTS = 3  # divides the variance at least by this, to shrink binary features
# One per backfitting pass. Small first steps spread an effect over correlated features.
ADDITIVE_LEARNING_RATES = 0.3, 0.35, 0.45, 0.6, 0.8, 1.0
ADDITIVE_MAX_STEP = 1.5  # per bin and pass, in log odds
ADDITIVE_EM_ITERATIONS = 3  # updates of the mixture weights per pass
ADDITIVE_PRIOR_COUNT = 0.3  # pseudo-count of features per mixture component
ADDITIVE_MIN_EFFECT = 1e-4  # a flatter shape function is dropped

# Stored precision, in mantissa bits; trailing zeros compress well (fold_ensemble.py)
STORED_WEIGHT_BITS = 8  # leaf values and MLP weights
STORED_BIN_EDGE_BITS = 20

# Feature crosses (cross_selection.py, linear.py)
CROSS_ROW_RANGE = range(1000, 1_000_001)  # table sizes for which crosses are tried
CROSS_MAX_CLASSES = 8
CROSS_MAX_TABLE_WIDTH = 200
CROSS_SAMPLE_ROWS = 20_000  # rows from which entropy is estimated
CROSS_MAX_FEATURES_BY_ORDER = 24, 10, 7  # highest-entropy features: singly, in pairs, in triples
CROSS_MAX_CANDIDATES = 48  # features that are checked for redundancy
CROSS_MAX_COUNT_ENCODED_FEATURES = 6  # features whose pairs are count-encoded
CROSS_MIN_ROWS_PER_VALUE = 10  # for an integer feature to be treated as categorical
CROSS_CATEGORICAL_BONUS = 2.0  # nats that rank a categorical feature above an integer one
CROSS_BONUS_MIN_ENTROPY = 0.5  # nats that it needs to get that bonus
CROSS_MAX_TOKENS = 40_000_000  # rows x crosses
CROSS_MAX_HASH_BITS = 18
CROSS_PRIOR_VARIANCE = 16.0  # of the linear models' weights
CROSS_MIN_RELATIVE_GAIN = 0.008  # crosses must cut the boosted trees' log loss by this fraction
CROSS_MIN_GAIN = 6.0  # plus this many nats of summed loss

# Derived features (pair_selection.py)
PAIR_MIN_ROWS = 2000
PAIR_MAX_TABLE_WIDTH = 200
PAIR_MAX_OPERANDS = 24  # numeric features that are combined
PAIR_MIN_DISTINCT_VALUES = 20  # of an operand
PAIR_MIN_RANKED_CATEGORIES = 50  # with fewer, each has enough rows for its own encoding
PAIR_MAX_OPPOSITE_SIGN_FRACTION = 0.05  # of an operand's values
PAIR_SAMPLE_ROWS = 1000  # rows from which operands and bin edges are chosen
PAIR_BINS = 16
PAIR_MAX_FEATURES = 6
PAIR_SHORTLIST_SIZE = 60  # candidates that stay after each greedy step
PAIR_MIN_Z_SCORE = 6.0  # of the chi-square statistic; chance exceeds it a few times in 100,000
PAIR_L2_PENALTY = 2.0  # added to each bin's Hessian
GROUP_MAX_FEATURES = 12  # categorical features that may define the groups of an operand
GROUP_MIN_CATEGORIES = 4  # with fewer, trees can learn each group separately
GROUP_SAMPLE_ROWS = 8000  # rows in which the candidates are screened
GROUP_MIN_EXPLAINED_VARIANCE = 0.25  # otherwise a deviation is nearly the operand itself
GROUP_MIN_EXPLAINED_MISMATCHES = 0.5  # the same for the categories that differ from their mode
GROUP_MAX_CANDIDATES = 32  # of numbers, and as many of categories
