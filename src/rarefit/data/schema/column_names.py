"""Heuristics that classify a column by its name."""

import re

WEAK_ID_SCORE, STRONG_ID_SCORE = 1, 2  # results of `score_id_name`

_WORD_PATTERN = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|\d+|#")
_STRONG_ID_WORDS = {"id", "uid", "uuid", "guid", "identifier"}
_WEAK_ID_WORDS = {"key", "no", "nr", "nbr", "num", "number", "ref", "reference", "#"}
_ID_NAME_PATTERN = re.compile(
    r"index|idx|row|rownames?|record|serial|unnamed0\d?|level0"
    r"|(user|cust|customer|client|patient|account|row|case|order|loan|emp|employee|item|product"
    r"|member|session|subject|sample|record|transaction|txn|person)id"
)

# Entities: people or things that may have several rows, and of which new ones appear at inference.
_ENTITY_PATTERN = re.compile(
    r"(acc(oun)?t|acc|animal|applicant|asset|bearing|beneficiary|bene|borrower|buyer|cardholder"
    r"|card|caller|case|child|claimant|client|company|contract|cust(omer)?|debtor|device|donor"
    r"|drive|driver|emp(loyee)?|engine|family|firm|guest|household|individual|insured|kunden?"
    r"|loan|machine|mem(ber)?|meter|participant|passenger|pat(ient)?|payer|person|player|policy"
    r"|policyholder|pump|respondent|sender|sensor|serial|session|speaker|student|subj(ect)?"
    r"|subscriber|tenant|turbine|unit|user|vehicle|vessel|visitor|worker|cliente|paciente)"
    r"(id|uid|uuid|guid|identifier|key|no|nr|nbr|num|number|nummer|ref|#|code|name|hash|token)?"
    r"|id(cliente?|customer|patient|user)|vin|imei|msisdn|mrn|ssn|iban|email|ccnum|pid|uid"
)

# fmt: off
_RECORD_WORDS = frozenset({
    "order", "invoice", "ticket", "claim", "transaction", "txn", "receipt", "booking", "payment",
    "application", "appointment", "encounter", "shipment", "tracking", "document", "phone", "part",
    "record", "row", "line", "index", "idx", "sample", "sequence", "registration", "licence",
    "license", "unnamed", "rowname", "rownames",
})
_CODE_WORDS = frozenset({
    "code", "cd", "postcode", "postal", "plz", "mcc", "sku", "sic", "naics", "fips", "type",
    "category", "branch",
})
# Things that are numbered, and that a column named only after them seldom counts or measures.
_NUMBERED_NOUNS = frozenset({
    "acquirer", "agency", "agent", "atm", "broker", "carrier", "channel", "city", "company",
    "country", "county", "dealer", "department", "depot", "dept", "district", "issuer",
    "manufacturer", "merchant", "outlet", "provider", "region", "route", "seller", "shop", "site",
    "station", "store", "supplier", "terminal", "vendor", "warehouse",
})
# Before a code word, these make the column a count or a comparison: `lines_of_code`.
_RELATION_WORDS = frozenset({
    "of", "o", "per", "in", "by", "since", "same", "lines", "count", "num", "n",
})
_MEASUREMENT_WORDS = frozenset({
    "age", "altitude", "amount", "amt", "area", "balance", "byte", "cost", "count", "day",
    "depth", "distance", "dose", "duration", "elevation", "fee", "height", "hour", "income",
    "length", "limit", "mileage", "minute", "month", "pay", "percentile", "population", "pressure",
    "price", "quantity", "qty", "rank", "ranking", "rate", "revenue", "salary", "sale", "score",
    "second", "size", "speed", "temperature", "tenure", "total", "turnover", "value", "volume",
    "wage", "week", "weight", "width", "year",
})
_TEXT_WORDS = frozenset({
    "body", "comment", "complaint", "description", "feedback", "headline", "memo", "message", "msg",
    "narrative", "note", "remark", "review", "sms", "summary", "text", "title", "tweet",
})
_DATE_WORDS = frozenset({
    "date", "datum", "day", "dob", "born", "birth", "fecha", "tag", "dt", "when",
})
# fmt: on


def split_words(name: str) -> list[str]:
    """Split a name such as `PatientID` or `patient id` into lowercase words."""
    return [word.lower() for word in _WORD_PATTERN.findall(name)]


def score_id_name(name: str) -> int:
    """Return 2 for a name like `customer_id`, 1 for `order_no`, which may be a count; else 0."""
    words = split_words(name)
    if not words:
        return 0
    if {words[0], words[-1]} & _STRONG_ID_WORDS or _ID_NAME_PATTERN.fullmatch("".join(words)):
        return STRONG_ID_SCORE
    return WEAK_ID_SCORE if words[-1] in _WEAK_ID_WORDS else 0


def is_entity_name(name: str) -> bool:
    """Return True for `customer`, `patient_nbr` or `masked_card_id`; not for `customer_type`."""
    words = split_words(name)
    return any(_ENTITY_PATTERN.fullmatch("".join(phrase)) for phrase in (words, words[-2:]))


def is_record_name(name: str) -> bool:
    """Return True for `id`, `order_id` or `invoice number`, which identify a row's subject."""
    words = [word for word in split_words(name) if word not in _STRONG_ID_WORDS | _WEAK_ID_WORDS]
    stem = "".join(split_words(name)).removesuffix("id")
    return not words or words[-1] in _RECORD_WORDS or stem in _RECORD_WORDS or is_entity_name(name)


def is_non_id_number_name(name: str) -> bool:
    """Return True for `reynolds_number`; not for `order_number` or `ticket_no`."""
    has_number_suffix = score_id_name(name) == WEAK_ID_SCORE and split_words(name)[-1] in (
        "num",
        "number",
    )
    return has_number_suffix and not is_record_name(name)


def is_code_name(name: str) -> bool:
    """Return True for `branch_code` or `MGR_ID`; not for `lines_of_code` or `days_in_zip`."""
    words = _split_non_digit_words(name)
    if not words or _RELATION_WORDS.intersection(words[:-1]):
        return False
    has_code_suffix = words[-1] in _CODE_WORDS or words[-1].endswith(("zip", "zipcode"))
    return score_id_name(name) == STRONG_ID_SCORE or has_code_suffix


def is_numbered_thing_name(name: str) -> bool:
    """Return True for `agent`, `store_nbr`, `product_no` or `card_bin`; not for `num_store`."""
    match split_words(name):
        case [noun]:
            return noun in _NUMBERED_NOUNS or noun == "iin"
        case ["card" | "cc" | "issuer", "bin" | "iin"]:
            return True
        case [*_, noun, suffix] if suffix in _WEAK_ID_WORDS - {"num"}:
            return noun in _NUMBERED_NOUNS or noun in ("item", "product")
    return False


def has_fused_code_suffix(name: str) -> bool:
    """Return True for `BYRNO` or `prodcd`, but also for `CASINO`."""
    return bool(re.fullmatch(r"[A-Z]{2,}(?:NO|NBR|ID|CD)|[a-z]{2,}(?:no|nbr|id|cd)", name))


def is_measurement_name(name: str) -> bool:
    """Return True for `income`, `sales_rank` or `Elevation (m)`."""
    return not _MEASUREMENT_WORDS.isdisjoint(word.removesuffix("s") for word in split_words(name))


def is_text_name(name: str) -> bool:
    """Return True for `comments` or `review_text`."""
    return not _TEXT_WORDS.isdisjoint(word.removesuffix("s") for word in split_words(name))


def is_date_name(name: str) -> bool:
    """Return True for `dob`, `start_day` or `orderdate`."""
    return not _DATE_WORDS.isdisjoint(split_words(name)) or name.lower().endswith(("date", "datum"))


def is_version_name(name: str) -> bool:
    """Return True for `app_version` or `firmware`."""
    return _split_non_digit_words(name)[-1:] in (["version"], ["ver"], ["build"], ["firmware"])


def is_generic_name(name: str) -> bool:
    """Return True for `n`, `V1` or `column_3`."""
    word = "".join(_split_non_digit_words(name))
    return name.isascii() and (len(word) <= 2 or word in ("col", "column", "var", "field"))


def _split_non_digit_words(name: str) -> list[str]:
    return [word for word in split_words(name) if not word.isdigit()]
