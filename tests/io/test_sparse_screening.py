"""A sparse table that exceeds the memory budget loses its rarest columns, and not its rows."""

import numpy as np

from rarefit.data.schema.options import ColumnOptions
from rarefit.io import sampling
from rarefit.training.loading import load_labeled_table


def test_frequent_significant_and_named_columns_are_kept(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(sampling, "MIN_SPARSE_COLUMNS", 10)
    rng = np.random.default_rng(0)
    is_positive = np.arange(2000) % 10 == 0
    x = rng.random((2000, 60)) < np.where(np.arange(60) < 9, 0.1, 0.02)
    x[:, 30] = np.arange(2000) % 200 == 0  # the rarest column, and only in positive rows
    lines = ["@relation r", *(f"@attribute w{index} numeric" for index in range(60))]
    lines += ["@attribute class {no,yes}", "@data"]
    for row, label in zip(x, is_positive, strict=True):
        cells = [f"{index} 1" for index in np.flatnonzero(row)] + ["60 yes"] * int(label)
        lines.append("{" + ",".join(cells) + "}")
    (path := tmp_path / "sparse.arff").write_text("\n".join(lines))

    labeled = load_labeled_table(path, columns=ColumnOptions(feature=("w50",)), memory=1_600_000)
    kept_indices = [*range(9), 30, 50]
    assert labeled.schema.feature_names == tuple(f"w{index}" for index in kept_indices)
    np.testing.assert_array_equal(labeled.dataset.x.raw, x[:, kept_indices])
    assert "ignored the 49 of 61 columns" in caplog.text
    assert len(load_labeled_table(path, memory=10**7).schema.features) == 60
