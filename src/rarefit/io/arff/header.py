"""Parsing of the declarations in an ARFF or KEEL header."""

import re
from dataclasses import replace
from typing import NamedTuple

from rarefit.data.parsers.arff_syntax import (
    QUOTED_PATTERN,
    split_fields,
    tokenize_line,
    unquote_token,
)
from rarefit.data.parsers.java_dates import ISO_PATTERN
from rarefit.data.parsers.text import normalize_text
from rarefit.data.table.dialect import Attribute, validate_names
from rarefit.errors import DataError
from rarefit.io.arff.reader import ArffLayout
from rarefit.io.options import ReadOptions
from rarefit.io.read_request import ReadRequest
from rarefit.io.source import TextStream, decode_text
from rarefit.messages import quote_value

_FIRST_NON_COMMENT_LINE = re.compile(rb"(?:\s++|%[^\r\n]*+)*+([^\r\n]*)")
_DECLARATION = re.compile(rb"@(relation|attribute)(\s|['\"]|$)", re.IGNORECASE)
_DATA_LINE = re.compile(
    rb"(?<![^\r\n])[ \t]*@data\b[ \t,]*+(?:%[^\r\n]*|(?P<row>[^\r\n]*))(?P<end>\r\n|\n|\r|\Z)",
    re.IGNORECASE,
)
_NAME_AND_TYPE = re.compile(rf"\s*({QUOTED_PATTERN}|[^\s{{]+)\s*(.*)", re.DOTALL)
_TYPE_NAME = re.compile(r"[a-z]*", re.IGNORECASE)
_NUMERIC_TYPES = ("numeric", "real", "integer")


class _Declaration(NamedTuple):
    line_number: int
    keyword: str  # in lowercase, without the @
    body: str


def sniff_arff(data: bytes, is_final: bool, options: ReadOptions) -> bool | None:
    """Return whether the first non-comment line is a declaration, or None if it is incomplete."""
    match = _FIRST_NON_COMMENT_LINE.match(data)
    assert match is not None
    if match.end() == len(data) and not is_final:
        return None
    return bool(_DECLARATION.match(match[1]))


def detect_arff_layout(
    data: bytes, stream: TextStream, request: ReadRequest
) -> tuple[ArffLayout, int] | None:
    """Return the layout and the offset of the first row, or None if more `data` is needed."""
    source, data_line = stream.name, _DATA_LINE.search(data)
    is_incomplete = data_line is None or (data_line.end() == len(data) and not data.endswith(b"\n"))
    if is_incomplete and not stream.is_exhausted:
        return None
    if data_line is None:
        raise DataError(f"{source} has no @data line.", "It may be truncated.")
    # The first row may be on the @data line.
    rows_start = data_line.start("row") if data_line["row"] else data_line.end()
    header = decode_text(data[:rows_start], source, 1)
    names: list[str] = []
    attributes: list[Attribute] = []
    keel_lists: dict[str, tuple[str, ...]] = {}  # KEEL's @inputs and @outputs
    has_keel_syntax = False
    for line_number, keyword, body in _split_declarations(header, source):
        try:
            if keyword == "attribute":
                name, attribute, is_nonstandard = _parse_attribute(body)
                names.append(name)
                attributes.append(attribute)
                has_keel_syntax |= is_nonstandard
            elif keyword in ("input", "inputs", "output", "outputs"):
                tokens = (token for token in tokenize_line(body) if token != ",")
                keel_lists[keyword.rstrip("s")] = tuple(
                    normalize_text(unquote_token(token)) for token in tokens
                )
            elif keyword not in ("relation", "data"):
                raise ValueError(f"{quote_value('@' + keyword)} is not an ARFF declaration")
        except ValueError as error:
            message, *hints = error.args[:2]
            raise DataError(f"{source} line {line_number}: {message}.", *hints) from None
    if not names:
        raise DataError(f"{source} declares no attributes.")
    dialect = replace(
        request.dialect,
        header_text=header,
        line_end=data_line["end"].decode() or "\n",
        decimal=request.dialect.decimal or ".",
        attributes=tuple(attributes),
        inputs=keel_lists.get("input", ()),
        outputs=keel_lists.get("output", ()),
        has_keel_syntax=has_keel_syntax or bool(keel_lists),
    )
    return ArffLayout(source, validate_names(names, source), dialect), rows_start


def _split_declarations(header: str, source: str) -> list[_Declaration]:
    """Split `header` into declarations. An attribute's values may continue on further lines."""
    entries: list[tuple[int, str, list[str]]] = []
    for line_number, line in enumerate(re.split(r"\r\n|\n|\r", header), 1):
        line = line.strip()
        if match := re.match(r"@([a-z]*)", line, re.IGNORECASE):
            entries.append((line_number, match[1].lower(), [line[match.end() :]]))
        elif line and not line.startswith(("%", "#")):
            if not entries or entries[-1][1] != "attribute":
                raise DataError(
                    f"{source} line {line_number}: {quote_value(line)} is not a declaration."
                )
            entries[-1][2].append(line)
    return [_Declaration(number, keyword, "\n".join(lines)) for number, keyword, lines in entries]


def _parse_attribute(body: str) -> tuple[str, Attribute, bool]:
    """Return an attribute's name and type, and whether only KEEL and Weka accept its syntax.

    Raise ValueError with a message and, optionally, a hint.
    """
    match = _NAME_AND_TYPE.match(body)
    if match is None:
        raise ValueError("an attribute needs a name and a type")
    name, type_text = normalize_text(unquote_token(match[1])), match[2]
    if type_text.startswith("{"):
        lacks_space = match.end(1) == match.start(2)
        return name, _parse_nominal_type(name, type_text), lacks_space
    type_match = _TYPE_NAME.match(type_text)
    type_name = type_match[0].lower() if type_match else ""
    arguments = type_text[len(type_name) :].strip()
    if type_name == "relational":
        raise ValueError(
            f"{quote_value(name)} is a relational attribute, which rarefit does not read",
            "Flatten it to one row per instance, as Weka's MultiInstanceToPropositional does.",
        )
    if "\n" in arguments:
        last_line = arguments.splitlines()[-1]
        raise ValueError(f"{quote_value(last_line)}, below it, is not a declaration")
    if type_name in _NUMERIC_TYPES:
        has_range = arguments.startswith(("[", "("))
        return name, Attribute("numeric"), has_range
    if type_name == "string":
        return name, Attribute("string"), False
    if type_name == "date":
        tokens = tokenize_line(arguments)
        pattern = unquote_token(tokens[0]) if tokens and tokens[0] != "{" else ""
        return name, Attribute("date", pattern=pattern or ISO_PATTERN), False
    raise ValueError(
        f"{quote_value(name)} has the unknown type {quote_value(type_text)}",
        "The types are numeric, string, date and {a,b}. Quote a name that has spaces.",
    )


def _parse_nominal_type(name: str, type_text: str) -> Attribute:
    tokens = [token for line in type_text.split("\n") for token in tokenize_line(line)]
    if "}" not in tokens:
        raise ValueError(f"the values of {quote_value(name)} have no closing brace")
    tokens = tokens[1 : tokens.index("}")]
    fields = split_fields(tokens) if "," in tokens else []
    values = [unquote_token(token) for token in fields or tokens if token not in ("", ",")]
    categories = tuple(dict.fromkeys(filter(None, values)))
    return Attribute("nominal", categories, has_empty_default=values[:1] == [""])
