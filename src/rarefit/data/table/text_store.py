"""Storage for the free text of a numeric feature matrix.

The matrix holds a key for each text cell: a hash of its bytes. Rows with text can therefore be
split, shuffled and compared like any others, and a key has the same meaning in every file.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa

from rarefit.arrays import Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray

_KEY_BITS = 52  # so that a key is exact in float64


@dataclass(frozen=True, eq=False)
class TextStore:
    """A mapping from keys to texts."""

    keys: Floats  # sorted
    indices: Ints  # for each key, the index of its text in `cells`
    cells: StringArray

    @classmethod
    def from_cells(cls, arrays: Iterable[StringArray]) -> Self:
        chunks = [chunk for array in arrays for chunk in arrow_arrays.get_chunks(array)]
        cells = pa.chunked_array(chunks, pa.string())
        return cls(*np.unique(hash_texts(cells), return_index=True), cells)

    def __or__(self, other: Self) -> Self:
        return self.from_cells([self.cells, other.cells])

    def __getitem__(self, keys: Floats) -> StringArray:
        """Return the text of each key, or an empty string for NaN."""
        is_present = ~np.isnan(keys)
        positions = np.searchsorted(self.keys, keys[is_present])
        if (positions == len(self.keys)).any() or (self.keys[positions] != keys[is_present]).any():
            raise LookupError("a text key is not in this TextStore; the rows have another store")
        cell_indices = np.full(len(keys), len(self.cells))
        cell_indices[is_present] = self.indices[positions]
        cells_and_empty = pa.chunked_array([*self.cells.chunks, arrow_arrays.from_strings([""])])
        return arrow_arrays.take_rows(cells_and_empty, cell_indices)


def hash_texts(cells: StringArray) -> Floats:
    """Hash each text to an integer below 2**52. Stored fingerprints depend on these values."""
    digests = bytearray()
    for chunk in arrow_arrays.get_chunks(cells):
        data = memoryview(chunk.buffers()[2] or b"")
        for start, stop in pairwise(arrow_arrays.get_offsets(chunk).tolist()):
            digests += blake2b(data[start:stop], digest_size=8).digest()
    return (np.frombuffer(digests, "<u8") >> np.uint64(64 - _KEY_BITS)).astype(np.float64)


def hash_text(text: str) -> float:
    """Return what `hash_texts` does for one text."""
    digest = blake2b(text.encode(), digest_size=8).digest()
    return float(int.from_bytes(digest, "little") >> (64 - _KEY_BITS))


NO_TEXTS = TextStore.from_cells([])
