"""The user's options for reading a file."""

import codecs
from dataclasses import dataclass, replace
from typing import Self

from rarefit.errors import OptionRef, UsageError

_CHARACTER_NAMES = {
    "tab": "\t",
    "\\t": "\t",
    "comma": ",",
    "semicolon": ";",
    "bar": "|",
    "pipe": "|",
    "space": " ",
    "point": ".",
    "dot": ".",
}
_QUOTE_MODES = {"none": "none", "double": "double", '"': "double"}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. An option that is None is detected from the file."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    missing: tuple[str, ...] = ()  # additional tokens that denote a missing value
    date_order: str | None = None  # dmy, mdy or ymd
    sheet: str | None = None
    quote: str | None = None  # "none": quotes are literal characters; "double": they enclose fields
    timezone: str | None = None  # of naive timestamps: an IANA name or a UTC offset

    def __post_init__(self) -> None:
        for name in ("delimiter", "decimal"):
            value = getattr(self, name)
            object.__setattr__(self, name, value and _CHARACTER_NAMES.get(value.lower(), value))
        object.__setattr__(self, "missing", tuple(token.strip() for token in self.missing))
        if self.delimiter is not None and not _is_valid_delimiter(self.delimiter):
            raise _build_value_error("delimiter", "one character, such as ; or tab", self.delimiter)
        if self.decimal not in (None, ".", ","):
            raise _build_value_error("decimal", '"." or ","', self.decimal)
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise _build_value_error("date-order", "dmy, mdy or ymd", self.date_order)
        if self.timezone is not None:
            from rarefit.data.parsers.zones import check_timezone

            check_timezone(self.timezone)
        if self.quote is not None:
            if self.quote.lower() not in _QUOTE_MODES:
                raise _build_value_error("quote", "none or double", self.quote)
            object.__setattr__(self, "quote", _QUOTE_MODES[self.quote.lower()])
        if self.skip_rows is not None and self.skip_rows < 0:
            raise UsageError(t"{OptionRef('skip-rows')} takes 0 or more, not {self.skip_rows}.")
        if self.encoding is not None:
            _check_encoding(self.encoding)

    def drop_layout(self) -> Self:
        """Return the options for another file, to which the main file's layout does not apply."""
        return replace(self, header=None, skip_rows=None, sheet=None)


def _is_valid_delimiter(delimiter: str) -> bool:
    return len(delimiter) == 1 and delimiter.isascii() and delimiter not in '"\r\n\0'


def _build_value_error(option: str, expected: str, value: str | None) -> UsageError:
    return UsageError(t'{OptionRef(option)} takes {expected}, not "{value}".')


def _check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)  # rejects codecs that are not text encodings, such as base64
        codecs.getincrementaldecoder(encoding)
    except LookupError, ValueError:
        raise UsageError(
            f'no encoding named "{encoding}".', "Common ones are utf-8, cp1252, latin-1 and utf-16."
        ) from None
