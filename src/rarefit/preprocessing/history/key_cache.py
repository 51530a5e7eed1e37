"""A cache of text keys, which take far longer to hash than to look up."""

from threading import Lock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefit.arrays import Floats
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.schema.column_mapping import encode_entity_keys
from rarefit.data.schema.schema import Field
from rarefit.data.table.column import Column

# Each lookup indexes the whole cache, so it is skipped if that is over this many times larger.
_MAX_SIZE_RATIO = 20


class KeyCache:
    """Encodes the distinct texts of each block of one column. Threads may share it."""

    def __init__(self, field: Field) -> None:
        self._field, self._lock = field, Lock()
        self._texts, self._keys = arrow_arrays.from_strings([]), np.empty(0)
        self._latest = self._texts, self._keys  # the blocks of a row group share a dictionary

    def encode_texts(self, texts: StringArray) -> Floats:
        """Return what `encode_entity_keys` does for a column of `texts`."""
        texts = arrow_arrays.combine_chunks(texts)
        with self._lock:
            if not self._latest[0].equals(texts):
                self._latest = texts, self._compute_keys(texts)
            return self._latest[1]

    def _compute_keys(self, texts: StringArray) -> Floats:
        if len(self._texts) > _MAX_SIZE_RATIO * len(texts):
            return encode_entity_keys(Column(texts), self._field)
        indices = pc.index_in(texts, self._texts)
        is_new, keys = arrow_arrays.to_mask(indices.is_null()), np.empty(len(texts))
        keys[~is_new] = self._keys[arrow_arrays.to_numpy(indices, np.int32)[~is_new]]
        if is_new.any():
            new_texts = arrow_arrays.take_rows(texts, is_new)
            keys[is_new] = encode_entity_keys(Column(new_texts), self._field)
            self._texts = pa.concat_arrays([self._texts, new_texts])
            self._keys = np.append(self._keys, keys[is_new])
        return keys
