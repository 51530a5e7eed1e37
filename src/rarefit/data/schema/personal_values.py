"""Detection of cell values that identify a person, regardless of the column name."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from rarefit.arrays import Bools
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray

# Formats that are unambiguous in a single cell, in RE2 syntax.
_IDENTIFIER_PATTERN = "|".join(
    (
        r".*[^\s@]@[^\s@]+\.\pL{2,}.*",  # an email address, alone or after a display name
        r"\+\d(?:[ ().-]{0,2}\d){9,14}",  # an international phone number
        r"(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[.-]\d{4}(?: ?x\d+)?",  # North American phone
        r"\(?0\d{1,4}\)?[ /]\d{3,4} ?\d{3,4}|0\d(?:[ .]\d\d){4}",  # a national phone number
        r"[\dX*]{3}-[\dX*]{2}-\d{4}",  # a US Social Security number
        r"\d{3}\.\d{3}\.\d{3}-\d\d",  # a Brazilian CPF
        r"[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]",  # a UK National Insurance number
        r"(?:19|20)?\d\d[01]\d[0-3]\d-\d{4}",  # a Nordic personal identity number
        r"[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){1,4}(?: ?\d{4}){2,3}(?: ?[A-Z\d]{1,3})?",  # an IBAN
        r"(?:\d{4}[ -]){2,3}\d{4}|\d{0,6}[ -]?[*xX•][*xX• -]{3,}\d{4}",  # a card, spaced or masked
        # A street address
        r"\d{1,5}[A-Za-z]? (?:\pL+ ){1,3}(?i:street|st|road|rd|avenue|ave|lane)\.?(?:,.*)?",
        r"0x[\da-fA-F]{40}|bc1[a-z\d]{25,60}",  # a cryptocurrency wallet
    )
)
# It matches a superset, and avoids the Unicode classes that take milliseconds to compile.
_CANDIDATE_PATTERN = _IDENTIFIER_PATTERN.replace(r"\pL", r"[^\x00-@]")
_IP_ADDRESS_PATTERN = r"(?:\d{1,3}\.){3}\d{1,3}|(?i:(?:[\da-f]{0,4}:){3,7}[\da-f]{1,4})"
_MIN_NAME_SHARE = 0.1  # of distinct values; the names below cover 20% to 60% of real lists
# Common given names in several languages, without those that are also words or place names.
_GIVEN_NAMES = frozenset(
    """
    aaron adam ahmed alan albert alberto alejandro alessandro alex alexander ali alice amanda amit
    amy ana andrea andreas andrew angela ann anna anne anthony antonio ashley barbara ben benjamin
    betty bob brandon brenda brian carl carlos carmen carol catherine charles chris christian
    christina christine christopher claire cynthia daniel david deborah dennis diana diane dmitri
    donald donna dorothy edward elena elizabeth emily emma eric eva fatima fernando francesca
    francesco francisco frank gabriel gary george giovanni giuseppe gregory hannah hans harry
    hassan heather helen henry hiroshi ibrahim isabel ivan jack jacob james jan jane janet jason
    javier jean jeffrey jennifer jeremy jessica joao john jonathan jorge jose joseph joshua juan
    julia julie justin karen katherine kathleen kelly kenneth kevin kimberly klaus kyle larry laura
    lauren linda lisa luca lucas lucia luis manuel marco margaret maria marie mario mark marta
    martin mary matthew megan mehmet melissa michael michel michelle miguel mohamed mohammed
    muhammad nancy natalia nathan nicholas nicolas nicole olga oliver olivia omar pablo pamela
    patricia patrick paul paula pedro peter philippe pierre priya rachel rafael rahul raj raymond
    rebecca richard robert roberto ronald ruth ryan sabine samantha samuel sandra sara sarah scott
    sean sergei sharon shirley sofia sophie stefan stephanie stephen steven susan teresa thomas
    timothy tom tyler ursula wei william wolfgang yuki
    """.split()  # noqa: SIM905
)
_PERSON_NAME = re.compile(r"[^\W\d_][^\d_@/:;]{1,60}")
_NAME_WORD = re.compile(r"[^\W\d_]+(?:['\u2019]s\b)?")  # `Tom's` names a business
_MAX_NAME_WORDS = 5
_MIN_DISTINCT_GIVEN_NAMES = 4


def match_identifiers(values: StringArray) -> Bools:
    """Return the mask of emails, phone numbers, national ids, cards, accounts and addresses."""
    values = pc.utf8_trim_whitespace(values)
    is_candidate = arrow_arrays.match_pattern(values, _CANDIDATE_PATTERN)
    return (
        arrow_arrays.match_pattern(values, _IDENTIFIER_PATTERN)
        if is_candidate.any()
        else is_candidate
    )


def are_ip_addresses(values: StringArray) -> bool:
    """Return whether most values are IP addresses. Versions such as 1.2.0.3 have small parts."""
    addresses = arrow_arrays.take_rows(
        values, arrow_arrays.match_pattern(values, _IP_ADDRESS_PATTERN)
    )
    is_version = arrow_arrays.match_pattern(addresses, r"[12]?\d\.[12]?\d\.[12]?\d\.[12]?\d")
    return bool(2 * np.count_nonzero(~is_version) > len(values))


def are_card_numbers(values: Sequence[str]) -> bool:
    """Return whether 90% of the values have 13 to 19 digits and a valid Luhn check digit."""
    return sum(map(_is_card_number, values)) >= 0.9 * len(values)


def _is_card_number(value: str) -> bool:
    if not re.fullmatch(r"[0-9]{13,19}", value):
        return False
    products = (int(digit) * (1 + index % 2) for index, digit in enumerate(reversed(value)))
    return sum(product // 10 + product % 10 for product in products) % 10 == 0


def are_person_names(values: Sequence[str]) -> bool:
    """Return whether the values have the form `Anna Berg` or `Berg, Mrs. Anna`."""
    word_lists = [
        _NAME_WORD.findall(value.lower()) for value in values if _PERSON_NAME.fullmatch(value)
    ]
    word_lists = [words for words in word_lists if len(words) <= _MAX_NAME_WORDS]
    given_names = [name for words in word_lists for name in _GIVEN_NAMES.intersection(words[:3])]
    return (
        2 * len(word_lists) > len(values)
        and len(given_names) >= _MIN_NAME_SHARE * len(values)
        and len(set(given_names)) >= _MIN_DISTINCT_GIVEN_NAMES
    )
