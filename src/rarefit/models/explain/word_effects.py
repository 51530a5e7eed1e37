"""Model-agnostic attribution of a score to the words of a text column, by occlusion."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from rarefit.arrays import Floats
from rarefit.data import arrow_arrays
from rarefit.data.schema.text_detection import UNSPACED_SCRIPT
from rarefit.data.table.text_store import TextStore, hash_texts

type TextScoreFunction = Callable[[Floats, TextStore], Floats]

# A word ends at whitespace, an unspaced script, or ASCII punctuation other than the apostrophe.
_WORD = re.compile(rf"((?:(?!{UNSPACED_SCRIPT.pattern})[^\s!-&(-/:-@\[-`{{-~])+)")
# In a script without spaces, each pair of adjacent characters counts as a word.
_CHARACTER_BIGRAM = re.compile(f"(?=({UNSPACED_SCRIPT.pattern}{{2}}))")
_MAX_WORDS, _MAX_CHARACTERS = 200, 20_000  # per text
_BLOCK_BYTES = 8 << 20


def compute_word_effects(
    predict_proba: TextScoreFunction, raw: Floats, texts: TextStore, column_index: int
) -> Iterator[tuple[list[str], Floats]]:
    """Yield each row's distinct words in `column_index`, and effects of shape (words, classes).

    A word's effect is the drop in the row's score when all its occurrences are removed.
    """
    block: list[dict[str, str]] = []
    start = block_bytes = 0
    for end, text in enumerate(texts[raw[:, column_index]].to_pylist(), 1):
        variants = _build_variants(text.lower()[:_MAX_CHARACTERS])
        block.append(variants)
        block_bytes += len(variants) * (len(text) + raw.itemsize * raw.shape[1])
        if block_bytes > _BLOCK_BYTES or end == len(raw):
            yield from _score_variants(predict_proba, raw[start:end], texts, column_index, block)
            block, start, block_bytes = [], end, 0


def _score_variants(
    predict_proba: TextScoreFunction,
    raw: Floats,
    texts: TextStore,
    column_index: int,
    variants_by_row: list[dict[str, str]],
) -> Iterator[tuple[list[str], Floats]]:
    variant_texts = arrow_arrays.from_strings(
        text for variants in variants_by_row for text in variants.values()
    )
    variant_counts = np.array([len(variants) for variants in variants_by_row])
    perturbed = raw.repeat(variant_counts, axis=0)
    perturbed[:, column_index] = hash_texts(variant_texts)
    original_texts = texts[raw[np.isin(raw, texts.keys)]]  # needed for any other text columns
    scores = predict_proba(perturbed, TextStore.from_cells([original_texts, variant_texts]))
    scores_by_row = np.split(scores, variant_counts.cumsum()[:-1])
    for variants, row_scores in zip(variants_by_row, scores_by_row, strict=True):
        yield list(variants)[1:], row_scores[0] - row_scores[1:]


def _build_variants(text: str) -> dict[str, str]:
    """Map "" to `text`, and then each word to `text` without that word.

    A removed word is replaced by spaces, because the text's length in bytes is a feature too.
    """
    parts = _WORD.split(text)  # the words are at odd indices
    indices_by_word: dict[str, list[int]] = {}
    for index in range(1, len(parts), 2):
        indices_by_word.setdefault(parts[index], []).append(index)
    variants = {"": text}
    for word in [*indices_by_word, *dict.fromkeys(_CHARACTER_BIGRAM.findall(text))][:_MAX_WORDS]:
        padding = " " * len(word.encode())
        if word in indices_by_word:
            masked_parts = parts.copy()
            for index in indices_by_word[word]:
                masked_parts[index] = padding
            variants[word] = "".join(masked_parts)
        else:
            variants[word] = text.replace(word, padding)
    return variants
