"""The student that `auto` distills from its BlendPredictor: a small MLP plus symmetric trees.

All nodes on one level of a symmetric tree share a split, so finding a leaf takes DEPTH comparisons
and no branch (Prokhorenkova et al. 2018). Rows are scored in feature-major float32 blocks, so that
each SIMD instruction processes many rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.optimization import margins_to_proba
from rarefit.engine.predictors.base import Predictor, PredictorShape
from rarefit.engine.predictors.blend import BlendPredictor
from rarefit.engine.predictors.mlp import INT64_ONE, MLP, run_forward_pass
from rarefit.engine.predictors.packed.features import MAX_DESCENT_ROWS
from rarefit.engine.predictors.validation import (
    require_binary,
    require_indices,
    require_ndim,
    require_shape,
)
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.preprocessing.transformer import ColumnTransformer
from rarefit.runtime.jit import no_alloc_kernel
from rarefit.runtime.parallel import make_slices, thread_map
from rarefit.runtime.simd import LANES, allocate_aligned, gather_add, load_vector, store_vector

DEPTH = 6
_BLOCK_SIZE = 13 * LANES  # rows; an odd multiple avoids cache conflicts between features
_TRANSFORMED_CELLS = 100_000  # target size of a block of features, which should stay in cache
_CLIP_LIMIT = 1e4  # on standardized inputs; changing it changes the scores of saved models


@dataclass(frozen=True, eq=False)
class SymmetricTrees:
    """Oblivious trees. Bit i of a row's leaf index is set if its value exceeds threshold i."""

    split_features: NDArray[np.uint32]  # (trees, DEPTH)
    thresholds: NDArray[np.float32]  # (trees, DEPTH), on the scale of `scale_student_inputs`
    leaf_values: NDArray[np.float32]  # (trees, 2**DEPTH), in log odds

    def concat(self, other: Self) -> Self:
        """Return these trees followed by those of `other`."""
        return type(self)(
            np.vstack([self.split_features, other.split_features]),
            np.vstack([self.thresholds, other.thresholds]),
            np.vstack([self.leaf_values, other.leaf_values]),
        )

    @classmethod
    def interleave_outputs(cls, parts: Sequence[Self]) -> Self:
        """Return the first tree of each of `parts`, then the second of each, and so on."""
        return cls(
            np.hstack([part.split_features for part in parts]).reshape(-1, DEPTH),
            np.hstack([part.thresholds for part in parts]).reshape(-1, DEPTH),
            np.hstack([part.leaf_values for part in parts]).reshape(-1, 2**DEPTH),
        )

    def validate(self, feature_count: int) -> None:
        require_ndim("SymmetricTrees.split_features", self.split_features, 2)
        tree_count = len(self.split_features)
        require_shape("SymmetricTrees.split_features", self.split_features, (tree_count, DEPTH))
        require_indices("SymmetricTrees.split_features", self.split_features, feature_count)
        require_shape("SymmetricTrees.thresholds", self.thresholds, (tree_count, DEPTH))
        require_shape("SymmetricTrees.leaf_values", self.leaf_values, (tree_count, 2**DEPTH))


NO_TREES = SymmetricTrees(
    np.empty((0, DEPTH), np.uint32),
    np.empty((0, DEPTH), np.float32),
    np.empty((0, 2**DEPTH), np.float32),
)


@dataclass(frozen=True, eq=False)
class StudentPredictor(Predictor):
    """A predictor whose margins are the sum of `network` and `trees`.

    Tree i adds to output i modulo the output count. If `teacher` is set, which needs two classes,
    it rescores the rows whose margin exceeds `teacher_threshold`.
    """

    transformer: ColumnTransformer
    # (4, features): each feature's center and multiplier, then the limits of the result. A model of
    # format 2 has no limits.
    scaling_parameters: Floats
    network: MLP  # its clip_limit is unused, because the scaled inputs are already bounded
    trees: SymmetricTrees
    teacher: BlendPredictor | None = None
    teacher_threshold: float = 0.0  # in log odds

    def predict_proba(self, x: FeatureMatrix) -> Floats:
        margins = self.predict_margins(x.raw)
        if self.teacher and len(rows := (margins[:, 0] > self.teacher_threshold).nonzero()[0]):
            teacher_x = FeatureMatrix(x.raw[rows], x.cardinalities)
            margins[rows] = self.teacher.predict_margins(teacher_x)
        return margins_to_proba(margins)

    def predict_margins(self, raw: Floats) -> Floats:
        """Return the student's margins, without the teacher, with shape (rows, outputs)."""
        if self._can_skip_transformer(raw):
            return self.predict_transformed_margins(raw)

        def predict_block(block: slice) -> Floats:
            return self.predict_transformed_margins(self.transformer.transform(raw[block]))

        multiple = _TRANSFORMED_CELLS // (self.transformer.width * _BLOCK_SIZE) + 1
        block_rows = multiple * _BLOCK_SIZE
        if len(raw) <= block_rows:
            return predict_block(slice(None))
        return np.concatenate(thread_map(predict_block, make_slices(len(raw), block_rows)))

    def _can_skip_transformer(self, raw: Floats) -> bool:
        """Return whether `transformer` only imputes, which `_scale_inputs` does in the same way."""
        imputer = self.transformer.transformers[0]
        return self.transformer.width == raw.shape[1] == len(imputer.output_indices)

    def predict_transformed_margins(self, features: Floats) -> Floats:
        """Scale the output of `transformer`, and return its margins, with shape (rows, outputs)."""
        margins = np.empty((len(features), len(self.network.bias)))
        block_size = min(_BLOCK_SIZE, (len(features) // LANES + 1) * LANES)
        # One row per feature, one for the sums over trees, and one for the leaf indices.
        buffer = allocate_aligned(self.transformer.width + 2, block_size)
        _compute_margins(
            features,
            self.scaling_parameters,
            *self.network.layers,
            self.network.allocate_workspace(),
            self.trees.split_features,
            self.trees.thresholds,
            self.trees.leaf_values,
            buffer[-1].view(np.uint32),
            buffer[:-1],
            buffer.ravel(),
            margins,
        )
        return margins + self.network.bias

    @property
    def uses_encoder(self) -> bool:
        return False

    def warm_up(self, cardinalities: Ints) -> None:
        if not self.teacher:
            return
        for row_count in 1, MAX_DESCENT_ROWS + 1:
            raw = np.full((row_count, len(cardinalities)), np.nan)
            self.teacher.predict_margins(FeatureMatrix(raw, cardinalities))

    def get_approximation(self) -> Predictor:
        return replace(self, teacher=None) if self.teacher else self

    def validate(self, shape: PredictorShape) -> None:
        width = self.transformer.width
        self.transformer.validate(shape.cardinalities)
        name = "StudentPredictor.scaling_parameters"
        require_shape(name, self.scaling_parameters, (4, width), (2, width))
        self.network.validate(replace(shape, width=width))
        self.trees.validate(width)
        if self.teacher:
            require_binary("StudentPredictor with a teacher", shape.class_count)
            self.teacher.validate(shape)


def scale_student_inputs(features: Floats, scaling_parameters: Floats) -> NDArray[np.float32]:
    """Return the input of a student's network and trees, transposed to (features, rows)."""
    scaled = np.empty(features.shape[::-1], np.float32)
    _scale_inputs(features, scaling_parameters, scaled)
    return scaled


@no_alloc_kernel
def _scale_inputs(features: Floats, scaling_parameters: Floats, out: Array) -> None:
    """Standardize each value to z, and write z / (1 + |z| / 4) ** 0.75 to `out` (features, rows).

    This is linear near 0 and a fourth root in the tails, and is faster than a logarithm. A missing
    value becomes 0.
    """
    for feature in range(features.shape[1]):
        center, multiplier = scaling_parameters[0, feature], scaling_parameters[1, feature]
        scaled, low, high = out[feature], -_CLIP_LIMIT, _CLIP_LIMIT
        if len(scaling_parameters) > 2:
            low = max(scaling_parameters[2, feature], low)
            high = min(scaling_parameters[3, feature], high)
        for row in range(len(features)):
            z = (features[row, feature] - center) * multiplier
            scaled[row] = min(max(z, low), high) if z == z else 0.0
        for row in range(len(features)):
            root = np.sqrt(np.float32(1) + abs(scaled[row]) * np.float32(0.25))
            scaled[row] /= root * np.sqrt(root)


@no_alloc_kernel
def _compute_margins(
    features: Floats,
    scaling_parameters: Floats,
    input_weights: Array,
    hidden_weights: Array,
    output_weights: Array,
    workspace: Array,
    split_features: Array,
    thresholds: Array,
    leaf_values: Array,
    leaves: Array,
    buffer: Array,
    flat_buffer: Array,
    out: Floats,
) -> None:
    """Write the network's output, without its bias, plus the trees' leaf values to `out`.

    `buffer` (features + 1, block size) holds a block's scaled inputs, then its sums over trees.
    `flat_buffer` is a 1-D view of it, and `leaves` (block size,) holds one tree's leaf indices.
    """
    tree_sums, block_size = buffer[len(buffer) - 1], len(leaves)
    for start in range(0, len(out), block_size):
        margins = out[start : start + block_size]
        _scale_inputs(features[start : start + block_size], scaling_parameters, buffer)
        strides = INT64_ONE, block_size
        run_forward_pass(
            flat_buffer, strides, input_weights, hidden_weights, output_weights, workspace, margins
        )
        for output in range(out.shape[1]):
            for row in range(block_size):
                tree_sums[row] = 0
            for tree in range(output, len(split_features), out.shape[1]):
                if len(margins) == 1:  # the same sum, without the cost of setting up vectors
                    leaf = 0
                    for level in range(DEPTH):
                        value = buffer[split_features[tree, level], 0]
                        leaf |= (value > thresholds[tree, level]) << level
                    tree_sums[0] += leaf_values[tree, leaf]
                    continue
                find_leaves(buffer, split_features[tree], thresholds[tree], leaves[: len(margins)])
                for offset in range(0, len(margins), LANES):
                    sums = load_vector(tree_sums, offset)
                    sums = gather_add(sums, leaf_values[tree], leaves, offset)
                    store_vector(tree_sums, offset, sums)
            for row in range(len(margins)):
                margins[row, output] += tree_sums[row]


@no_alloc_kernel
def find_leaves(inputs: Array, split_features: Array, thresholds: Array, out: Array) -> None:
    """Write to `out` one tree's leaf indices for the first rows of `inputs` (features, rows)."""
    # Unrolled over the six levels, so that the loop over rows is vectorized.
    x0, x1, x2 = inputs[split_features[0]], inputs[split_features[1]], inputs[split_features[2]]
    x3, x4, x5 = inputs[split_features[3]], inputs[split_features[4]], inputs[split_features[5]]
    t0, t1, t2 = thresholds[0], thresholds[1], thresholds[2]
    t3, t4, t5 = thresholds[3], thresholds[4], thresholds[5]
    for row in range(len(out)):
        low_bits = (x0[row] > t0) | (x1[row] > t1) << 1 | (x2[row] > t2) << 2
        out[row] = low_bits | (x3[row] > t3) << 3 | (x4[row] > t4) << 4 | (x5[row] > t5) << 5
