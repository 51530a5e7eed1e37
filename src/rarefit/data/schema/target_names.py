"""Scoring of column names by how likely they are to name the target."""

import re
from enum import IntEnum

from rarefit.data.schema.column_names import split_words


class TargetNameScore(IntEnum):
    """The evidence in a column name. A higher value is more likely to be the target."""

    ATTRIBUTE = -1  # `gender`, `split`
    NONE = 0
    FLAG = 1  # `is_new`, `has_claim`
    KIND = 2  # `type`, `status`
    OUTCOME = 3  # `churn`, `is_fraud`


_OUTCOME_PATTERN = re.compile(
    r"(abnormal|accept|anomal|approv|attack|attrit|bankrupt|cancel|chargeback|churn|complain"
    r"|conver[ts]|crash|default|defect|delinquen|diagnos[ie][sd]|disease|distress|dropout|fail"
    r"|fault|fraud|laps|malicious|malignan|mortalit|outcome|overdue|phish|promoted|purchased"
    r"|readmi|recommend|recur|reject|relaps|respon[ds]|subscrib(?!er)|succe[es]|surviv|suspicious"
    r"|terminated)[a-z]*"
    r"|bad|bought|bugs?|buggy|buy|cancer|clicked|dead|death|deposit|diabetes|died|dlqin|exited"
    r"|hired|labels?|late|left|noshow|returned|risk|risky|scam|sick|spam|stroke|target|urgent"
)
_KIND_SUFFIX_PATTERN = re.compile(r"(.* )?(class|classification|decision|result|verdict)")
_KIND_PATTERN = re.compile(
    r"category|grade|income|play|quality|salary|sentiment|severity|species|status|type|variety"
    r"|(application|claim|loan|order|payment) status"
)
# fmt: off
_FLAG_WORDS = frozenset({"is", "has", "was", "did", "will", "flag"})
# With one of these words, a name refers to an earlier outcome, or to a detail of the outcome.
_NON_TARGET_WORDS = frozenset({
    "previous", "prev", "prior", "past", "history", "family", "reason", "date", "predicted",
})
_ATTRIBUTE_WORDS = frozenset({
    "split", "fold", "kfold", "set", "dataset", "subset", "partition", "train", "test", "holdout",
    "batch", "source", "gender", "sex", "male", "female", "race", "ethnicity", "religion",
    "nationality", "married", "marital", "education", "occupation", "age", "country", "state",
    "region", "city", "town", "county", "zip", "postcode", "location", "branch", "store",
    "department", "channel", "device", "browser", "platform", "currency", "language", "year",
    "quarter", "month", "week", "weekday", "weekend", "day", "hour", "season", "date", "version",
})
# fmt: on


def score_target_name(name: str) -> TargetNameScore:
    words = split_words(re.sub(r"(?i)no[ _-]?show", "_noshow", name))
    phrase = " ".join(words)
    if _NON_TARGET_WORDS.isdisjoint(words) and any(map(_OUTCOME_PATTERN.fullmatch, words)):
        return TargetNameScore.OUTCOME
    if _KIND_PATTERN.fullmatch(phrase) or _KIND_SUFFIX_PATTERN.fullmatch(phrase):
        return TargetNameScore.KIND
    nouns = [word for word in words if word not in ("status", "group", "name", "code", "type")]
    if not _ATTRIBUTE_WORDS.isdisjoint(nouns[-1:]) and "next" not in words:
        return TargetNameScore.ATTRIBUTE
    is_flag = len(words) > 1 and not _FLAG_WORDS.isdisjoint((words[0], words[-1]))
    return TargetNameScore.FLAG if is_flag else TargetNameScore.NONE


def is_better_target_name(name: str, other: str) -> bool:
    """Return whether `name` scores above `other`, or is more general: `fraud` to `fraud_type`."""
    score, other_score = score_target_name(name), score_target_name(other)
    if score == other_score == TargetNameScore.OUTCOME:
        return set(split_words(name)) - _FLAG_WORDS < set(split_words(other)) - _FLAG_WORDS
    return score > max(other_score, TargetNameScore.NONE)
