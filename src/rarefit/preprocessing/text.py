"""Hashing of free text to word unigrams, word bigrams and character 3- to 5-grams.

A punctuation mark, a symbol, or a character of a script without spaces is a word by itself.
Character n-grams map every digit to 0, so that they capture a number's format. Word tokens use the
lower half of the buckets, and character n-grams the upper half.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow.compute as pc

from rarefit.arrays import Array, Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.preprocessing.hashing import MIN_HASH_BITS, FeatureHasher, TokenBags, mix_hash
from rarefit.runtime.jit import jit_subroutine, no_alloc_kernel

# Texts are truncated so that tokenizing a whole training column reads at most this many bytes.
_WORD_BUDGET_BYTES, _NGRAM_BUDGET_BYTES = 64_000_000, 12_000_000
_MIN_TEXT_BYTES, _MAX_TEXT_BYTES = 64, 1 << 17  # bounds on the truncation length
_MAX_NGRAM_TEXT_BYTES = 2048
_WORD_IDF_FACTOR = 3.0

_WHITESPACE, _WORD_CHARACTER, _STANDALONE = 0, 1, 2  # character classes
_SPACE, _DIGIT_0, _DIGIT_9, _LETTER_A, _LETTER_Z = map(ord, " 09az")


@dataclass(frozen=True, eq=False)
class TextHasher(FeatureHasher):
    max_word_bytes: int  # the length of the prefix of a text that yields word tokens
    max_ngram_bytes: int  # the length of the prefix that yields character n-grams

    @classmethod
    def from_text_sizes(cls, input_index: int, byte_lengths: Ints, max_buckets: int) -> Self:
        """Choose the bucket count and the truncation lengths for texts of these `byte_lengths`."""
        bucket_count = min(2 * int(byte_lengths.sum()), max_buckets)
        hash_bits = max(bucket_count.bit_length() - 1, MIN_HASH_BITS)
        word_bytes = _choose_truncation_length(byte_lengths, _WORD_BUDGET_BYTES)
        ngram_bytes = _choose_truncation_length(byte_lengths, _NGRAM_BUDGET_BYTES)
        return cls(
            np.array([input_index]), hash_bits, word_bytes, min(ngram_bytes, _MAX_NGRAM_TEXT_BYTES)
        )

    def hash_rows(self, x: FeatureMatrix) -> TokenBags:
        texts = arrow_arrays.combine_chunks(pc.utf8_lower(x.texts[x.raw[:, self.input_indices[0]]]))
        utf8 = np.frombuffer(arrow_arrays.get_bytes(texts), np.uint8)
        text_offsets = np.append(0, arrow_arrays.get_lengths(texts).cumsum())
        # Each byte, and an implicit trailing space, yields at most 2 word tokens and 3 n-grams.
        word_bytes = np.minimum(np.diff(text_offsets), self.max_word_bytes) + 1
        ngram_bytes = np.minimum(word_bytes, self.max_ngram_bytes + 1)
        buckets = np.empty(2 * word_bytes.sum() + 3 * ngram_bytes.sum() + 8, np.uint32)
        bucket_offsets = np.zeros(len(x) + 1, np.int64)
        _tokenize_texts(
            utf8,
            text_offsets,
            self.max_word_bytes,
            self.max_ngram_bytes,
            self.hash_bits,
            np.zeros((1 << self.hash_bits) // 8, np.uint8),
            buckets,
            bucket_offsets,
        )
        return TokenBags(buckets[: bucket_offsets[-1]], bucket_offsets)

    def compute_idf(self, bucket_row_counts: Ints, row_count: int) -> Floats:
        """Return the IDF, scaled up for word tokens, which character n-grams far outnumber."""
        idf = super().compute_idf(bucket_row_counts, row_count)
        idf[: len(idf) // 2] *= _WORD_IDF_FACTOR
        return idf

    def is_valid(self) -> bool:
        return 0 < self.max_ngram_bytes <= self.max_word_bytes < 2**31


def _choose_truncation_length(byte_lengths: Ints, budget_bytes: int) -> int:
    """Return the largest power of two at which the truncated texts fit in `budget_bytes`."""
    length = _MAX_TEXT_BYTES
    while length > _MIN_TEXT_BYTES and np.minimum(byte_lengths, length).sum() > budget_bytes:
        length //= 2
    return length


@jit_subroutine
def _classify_character(code_point: np.int64) -> int:
    if code_point < 0xC0:
        if code_point <= _SPACE or code_point == 0xA0:
            return _WHITESPACE
        is_alphanumeric = _LETTER_A <= code_point <= _LETTER_Z or _DIGIT_0 <= code_point <= _DIGIT_9
        return _WORD_CHARACTER if is_alphanumeric else _STANDALONE
    if code_point == 0x3000 or 0x2000 <= code_point <= 0x200B:
        return _WHITESPACE
    is_standalone = (
        0xE00 <= code_point < 0xF00  # Thai and Lao
        or 0x1000 <= code_point < 0x10A0  # Burmese
        or 0x1780 <= code_point < 0x1800  # Khmer
        or 0x2010 <= code_point < 0xA000  # punctuation, symbols, kana and Chinese characters
        or code_point >= 0xFE00  # emoji
    )
    return _STANDALONE if is_standalone else _WORD_CHARACTER


@no_alloc_kernel
def _tokenize_texts(
    utf8: Array,
    text_offsets: Ints,
    max_word_bytes: int,
    max_ngram_bytes: int,
    hash_bits: int,
    seen_bitmap: Array,
    buckets: Array,
    bucket_offsets: Ints,
) -> None:
    """Write the distinct buckets of each lowercase text to `buckets` and `bucket_offsets`.

    `seen_bitmap` is scratch space with one bit per bucket. It is zero on entry and on return.
    """
    empty = np.uint64(0)  # the hash of no characters
    shift, upper_half = np.uint64(65 - hash_bits), np.uint64(1 << (hash_bits - 1))
    space_hash = mix_hash(empty, np.uint64(_SPACE))
    for row in range(len(bucket_offsets) - 1):
        start = text_offsets[row]
        text = utf8[start : min(text_offsets[row + 1], start + max_word_bytes)]
        end, position = bucket_offsets[row], 0
        word, previous_word = empty, empty
        # `gramN` hashes the last N characters. `run_length` counts them from the last space.
        gram1, gram2, gram3, gram4, run_length = space_hash, empty, empty, empty, 1
        while position <= len(text):
            # Decode one code point. A space follows the last.
            code_point = np.int64(text[position] if position < len(text) else _SPACE)
            position += 1
            if code_point >= 0xC0:
                continuation_bytes = 3 if code_point >= 0xF0 else 2 if code_point >= 0xE0 else 1
                code_point &= 0x3F >> continuation_bytes
                for _ in range(min(continuation_bytes, len(text) - position)):
                    code_point = code_point << 6 | (text[position] & 0x3F)
                    position += 1
            kind = _classify_character(code_point)

            # Emit a unigram and a bigram for each word that ends here.
            if kind == _WORD_CHARACTER:
                word = mix_hash(word, np.uint64(code_point))
            else:
                symbol = mix_hash(empty, np.uint64(code_point)) if kind == _STANDALONE else empty
                for token in (word, symbol):
                    if token:
                        buckets[end] = mix_hash(token, empty) >> shift
                        buckets[end + 1] = mix_hash(previous_word + np.uint64(1), token) >> shift
                        end, previous_word = end + 2, token
                word = empty

            # Write three character n-grams, and keep those that do not span a space.
            if position <= max_ngram_bytes and (kind != _WHITESPACE or run_length > 1):
                is_digit = _DIGIT_0 <= code_point <= _DIGIT_9
                character = np.uint64(
                    _SPACE if kind == _WHITESPACE else _DIGIT_0 if is_digit else code_point
                )
                gram5 = mix_hash(gram4, character)
                gram4 = mix_hash(gram3, character)
                gram3 = mix_hash(gram2, character)
                gram2 = mix_hash(gram1, character)
                gram1 = mix_hash(empty, character)
                buckets[end] = gram3 >> shift | upper_half
                buckets[end + 1] = gram4 >> shift | upper_half
                buckets[end + 2] = gram5 >> shift | upper_half
                end += min(run_length - 1, 3)
                run_length = 1 if kind == _WHITESPACE else run_length + 1

        # Remove duplicates in place, without branching, and clear the bitmap again.
        distinct_end = bucket_offsets[row]
        for bucket in buckets[distinct_end:end]:
            buckets[distinct_end] = bucket
            distinct_end += 1 - (seen_bitmap[bucket >> 3] >> (bucket & 7) & 1)
            seen_bitmap[bucket >> 3] |= 1 << (bucket & 7)
        for bucket in buckets[bucket_offsets[row] : distinct_end]:
            seen_bitmap[bucket >> 3] = 0
        bucket_offsets[row + 1] = distinct_end
