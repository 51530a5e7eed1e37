"""Normalization of the values of a key column, such as customer or machine IDs."""

import pyarrow.compute as pc

from rarefit.data.arrow_arrays import StringArray

_ZERO_PADDED_INTEGER = r"^0*([0-9]+?)(?:[.,]0*)?$"


def normalize_keys(keys: StringArray) -> StringArray:
    """Lowercase `keys`, and strip the zero padding of integers: 0117 and 117.0 become 117.

    Models store hashes of the result, so this function is part of the model file format.
    """
    return pc.replace_substring_regex(pc.utf8_lower(keys), _ZERO_PADDED_INTEGER, r"\1")
