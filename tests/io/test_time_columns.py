import numpy as np
import pytest

from rarefit.training.loading import load_labeled_table

TIMESTAMPS = {
    "unix": lambda index: str(1_735_700_000 + index * 40_007),
    "fractional unix": lambda index: f"{1_735_700_000 + index * 40_007}.5",
    "microseconds": lambda index: f"2025-01-{1 + index % 28:02} 10:00:00.{index * 7919:06}",
    "offset": lambda index: f"2025-01-{1 + index % 28:02} {index % 24:02}:10:00+09:00",
}


@pytest.mark.parametrize("extension", ["arff", "parquet"])
@pytest.mark.parametrize("style", TIMESTAMPS)
def test_resampled_timestamps_read_back_equal(cli, write_file, tmp_path, style, extension):
    cells = [TIMESTAMPS[style](index) if index != 5 else "NA" for index in range(40)]
    lines = [f"{cell},{i * 7 % 11},{'no' if i % 4 else 'yes'}\n" for i, cell in enumerate(cells)]
    source = write_file("timestamp,x,class\n" + "".join(lines))
    output = tmp_path / f"out.{extension}"
    assert cli("resample", source, "-m", "random-over", "-o", output).status == 0
    expected, actual = load_labeled_table(source), load_labeled_table(output)
    assert actual.schema.columns[0].kind == "date"
    np.testing.assert_array_equal(actual.dataset.x.raw[:40], expected.dataset.x.raw)
