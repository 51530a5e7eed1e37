"""Detection of labels or categories that are likely misspellings of one another."""

import re
from collections.abc import Mapping

from rarefit.data.parsers.text import canonicalize_text

YES_NO_WORDS = dict.fromkeys(("1", "yes", "y", "true", "t"), "yes")
YES_NO_WORDS |= dict.fromkeys(("0", "no", "n", "false", "f"), "no")
_MAX_COMPARED_LABELS = 100
_MIN_FREQUENCY_RATIO = 10  # of a label to its misspelling


def find_likely_typos(counts: Mapping[str, int], allow_edits: bool = True) -> list[tuple[str, str]]:
    """Return (rare, common) pairs of labels that differ only in punctuation.

    With `allow_edits`, a much rarer label may also differ by one edit. If all labels are words
    for yes and no, synonyms such as `Y` and `yes` are a pair too.
    """
    ranked = sorted(counts, key=lambda label: -counts[label])[:_MAX_COMPARED_LABELS]
    keys = {label: _strip_punctuation(label) for label in ranked}
    if len(keys) > 2 and set(keys.values()) <= YES_NO_WORDS.keys():
        keys = {label: YES_NO_WORDS[key] for label, key in keys.items()}
    if not allow_edits and len(set(keys.values())) == len(keys):
        return []

    def is_typo(rare: str, common: str) -> bool:
        if keys[rare] == keys[common]:
            return True
        is_much_rarer = _MIN_FREQUENCY_RATIO * counts[rare] <= counts[common]
        return allow_edits and is_much_rarer and _differs_by_one_edit(keys[rare], keys[common])

    return [
        (rare, common)
        for rank, rare in enumerate(ranked)
        for common in ranked[:rank]
        if is_typo(rare, common)
    ]


def _strip_punctuation(label: str) -> str:
    """Case-fold `label`, and remove separators between letters and surrounding punctuation."""
    joined = re.sub(r"(?<=[^\W\d])[ _-](?=[^\W\d])", "", canonicalize_text(label))
    return joined.rstrip(".,;:!").strip("'\" ") or joined


def _differs_by_one_edit(typo: str, word: str) -> bool:
    """Return whether `typo` is `word` after one deletion, insertion, substitution or swap."""
    if len(word) < 3 or not (typo.isalpha() and word.isalpha()):
        return False
    letter_pairs = enumerate(zip(typo, word, strict=False))
    start = next((index for index, (left, right) in letter_pairs if left != right), None)
    if start is None:
        return abs(len(typo) - len(word)) == 1 and len(word) > 3
    typo_tail, word_tail = typo[start:], word[start:]
    is_substitution = len(word) > 3 and len(word_tail) > 1 and typo_tail[1:] == word_tail[1:]
    is_insertion_or_deletion = typo_tail[1:] == word_tail or typo_tail == word_tail[1:]
    is_swap = typo_tail == word_tail[1::-1] + word_tail[2:]
    return is_substitution or is_insertion_or_deletion or is_swap
