"""Currencies and units: their canonical names, and the conversion factors between them."""

import re
from fractions import Fraction

from rarefit.data.time_units import SECONDS_PER_DAY

PERCENT = "%"
DURATION = "h:mm:ss"  # the unit of durations such as 27:15:00, which are parsed into seconds
SCALED = "k"  # the unit of counts with a scale suffix, such as 45k and 1.2M

_CURRENCY_SYMBOLS = "$€£¥₹₩₽₺₪₫฿₱₦₴"
_CURRENCY_CODES = (
    "USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|NZD|CNY|RMB|HKD|SGD|KRW|SEK|NOK|DKK|PLN|CZK|HUF|RON|RUB|TRY|"
    "BRL|MXN|ARS|CLP|COP|ZAR|NGN|KES|AED|SAR|ILS|THB|IDR|MYR|PHP|VND|kr|Kr|Rs|zł|Kč|Ft"
)
CURRENCY_PATTERN = (
    rf"(?:US|CA|AU|NZ|HK|MX|NT|[ACRS])\$|[{_CURRENCY_SYMBOLS}]|(?:{_CURRENCY_CODES})\.?"
)
DECIMAL_POINT_CURRENCIES = frozenset("$£¥₹")  # currencies that imply "." as the decimal mark
_CURRENCY_ALIASES = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_CURRENCY_ALIASES |= {"Rs": "₹", "Kr": "kr", "BRL": "R$", "CAD": "C$", "CA$": "C$", "AUD": "A$"}

SCALE_SUFFIXES = {"k": 10**3, "K": 10**3, "M": 10**6, "bn": 10**9}
CURRENCY_SCALE_SUFFIXES = SCALE_SUFFIXES | {"m": 10**6, "mn": 10**6, "MM": 10**6, "B": 10**9}

# Units convert exactly within one dimension. A key lists a unit's canonical name and its aliases,
# and the value is its size. A month has no fixed number of days, so months and years are separate.
_DIMENSIONS: tuple[dict[str, int | str], ...] = (
    {"mg": "0.001", "g gram": 1, "kg kilogram": 1000, "oz": "28.349523125", "lb": "453.59237"},
    {"mm": "0.001", "cm": "0.01", "m metre meter": 1, "km": 1000, "ft feet": "0.3048"},
    {"ml": 1, "cl": 10, "l litre liter": 1000},
    {
        "ms": "0.001",
        "second s sec": 1,
        "minute min": 60,
        "hour h hr": 3600,
        "day d": SECONDS_PER_DAY,
        "week wk": 604800,
    },
    {"month mo mth": 1, "year y yr": 12},
)
_CANONICAL_NAMES = {
    alias: aliases.split()[0]
    for dimension in _DIMENSIONS
    for aliases in dimension
    for alias in aliases.split()
}
# Each canonical name's dimension index and size.
_DEFINITIONS = {
    aliases.split()[0]: (dimension_index, Fraction(size))
    for dimension_index, dimension in enumerate(_DIMENSIONS)
    for aliases, size in dimension.items()
}
_SECONDS_PER_MONTH = Fraction(1461, 48) * SECONDS_PER_DAY  # on average
# Any other letters attached to a number make it an identifier, as in 860xx or 4G.
# fmt: off
_KNOWN_UNITS = {
    *_CANONICAL_NAMES, "in", "mi", "mph", "kph", "km/h", "m/s", "sqft", "sqm", "m²", "m³", "cc",
    "x", "kb", "mb", "gb", "tb", "kw", "kwh", "hz", "khz", "mhz", "ghz", "mah", "hp", "bhp", "px",
    "pt", "bp", "ppm", "rpm", "bpm", "psi", "bar", "kcal", "mmhg", "°c", "°f", "°", PERCENT, "‰",
    "℃", "V", "W",
}
# A number followed by one of these is a date or a time, not a quantity.
_DATE_WORDS = {
    "am", "pm", "a.m", "p.m",
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
}
# fmt: on


def normalize_currency(currency: str) -> str:
    """Return the canonical name of a currency symbol or code, such as $ for USD."""
    currency = currency.rstrip(".")
    return _CURRENCY_ALIASES.get(currency, currency)


def is_currency(unit: str) -> bool:
    """Return whether `unit` is a currency, or a rate such as $/hour."""
    return bool(re.fullmatch(CURRENCY_PATTERN, unit.partition("/")[0]))


def normalize_unit(words: str, is_attached: bool) -> str | None:
    """Return the canonical name of a unit, such as month for Months, or None if it is not one.

    `is_attached` means that no space separates `words` from the number.
    """
    name = " ".join(words.rstrip(".").split())
    # Short names are case-sensitive: mW differs from MW, and g (gram) from the G in 4G.
    if len(name) > 2 or (len(name) == 2 and name.lower() in _KNOWN_UNITS) or name == "L":
        name = name.lower()
    if len(name) > 2 and name not in _KNOWN_UNITS:
        name = name.removesuffix("(s)").removesuffix("s")
    if name.lower() in _DATE_WORDS or (is_attached and name not in _KNOWN_UNITS):
        return None
    return _CANONICAL_NAMES.get(name, name)


def get_conversion_factor(unit: str, target_unit: str) -> Fraction | None:
    """Return the multiplier from `unit` to `target_unit`, or None if there is no exact one.

    A number without a unit (`unit` is "") is assumed to be in `target_unit`.
    """
    if unit in ("", target_unit):
        return Fraction(1)
    if unit not in _DEFINITIONS or target_unit not in _DEFINITIONS:
        return None
    dimension, size = _DEFINITIONS[unit]
    target_dimension, target_size = _DEFINITIONS[target_unit]
    return size / target_size if dimension == target_dimension else None


def get_approximate_factor(unit: str, target_unit: str) -> float | None:
    """Return `get_conversion_factor`, extended to months and years of average length.

    Among months and years, `m` is a month. A count with a scale suffix fits any unit.
    """
    if unit == "m" and target_unit in ("month", "year"):
        unit = "month"
    if factor := get_conversion_factor("" if unit == SCALED else unit, target_unit):
        return float(factor)
    seconds, target_seconds = _get_average_seconds(unit), _get_average_seconds(target_unit)
    return float(seconds / target_seconds) if seconds and target_seconds else None


def _get_average_seconds(unit: str) -> Fraction | None:
    if unit and (months := get_conversion_factor(unit, "month")):
        return months * _SECONDS_PER_MONTH
    return get_conversion_factor(unit, "second") if unit else None


def normalize_time_unit(word: str, follows_year: bool) -> str:
    """Return the canonical unit of a term of a duration, such as `6m` in `1y 6m`, or ""."""
    abbreviations = {"m": "month" if follows_year else "minute", "w": "week"}
    return abbreviations.get(word) or normalize_unit(word, is_attached=False) or ""
