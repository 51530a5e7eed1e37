"""ARFF tokens: quoting, escapes and comments, as Weka reads and writes them."""

import re

import pyarrow.compute as pc

from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray

ARFF_MISSING_TOKENS = ("?", "<null>")
QUOTED_PATTERN = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# A quoted string, a delimiter, a comment, an unquoted word, or an unclosed quote.
_TOKEN = re.compile(
    rf"""{QUOTED_PATTERN}|[{{}},]|%.*|[^\x00-\x20,{{}}%'"][^\x00-\x20,{{}}%]*|['"]"""
)
_ESCAPE_SEQUENCE = re.compile(r"\\([0-3][0-7]{2}|[0-7]{1,2}|.)")
_CONTROL_CHARACTERS = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_ESCAPES = {"\\": "\\\\", "'": "\\'", '"': '\\"', "%": "\\%", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_NEEDS_QUOTES = r"""(?s).*[\x00-\x20\x7f,'"%{}\\\pZ\x{85}].*|\?|<null>|@.*"""


def tokenize_line(line: str) -> list[str]:
    """Split `line` into words, quoted strings, braces and commas, without any trailing comment.

    Raise ValueError if a quote is not closed.
    """
    tokens = _TOKEN.findall(line)
    if tokens and tokens[-1].startswith("%"):
        tokens.pop()
    if "'" in tokens or '"' in tokens:
        raise ValueError("a quote opens here and is not closed")
    return tokens


def unquote_token(token: str) -> str:
    """Remove the quotes of a quoted token, and decode its escape sequences."""
    if not token.startswith(("'", '"')):
        return token
    return _ESCAPE_SEQUENCE.sub(_decode_escape, token[1:-1]) if "\\" in token else token[1:-1]


def split_fields(tokens: list[str]) -> list[str]:
    """Split `tokens` at commas, and join the unquoted words of each field with spaces.

    Return [] if a quoted string shares its field with another token.
    """
    fields: list[list[str]] = [[]]
    for token in tokens:
        if token == ",":
            fields.append([])
        else:
            fields[-1].append(token)
    if any(len(field) > 1 and any(token[0] in "'\"" for token in field) for field in fields):
        return []
    return [" ".join(field) for field in fields]


def quote_cells(cells: StringArray) -> StringArray:
    """Convert `cells` to ARFF tokens, quoted where necessary. An empty cell becomes `?`."""
    is_numeric = not arrow_arrays.get_bytes(cells).translate(None, b"0123456789.-")
    if not is_numeric and (needs_quotes := arrow_arrays.match_pattern(cells, _NEEDS_QUOTES)).any():
        escaped = cells
        for character, escape in _ESCAPES.items():
            if arrow_arrays.contains_any(cells, character):
                escaped = pc.replace_substring(escaped, character, escape)
        quoted = arrow_arrays.join_elementwise(["'", escaped, "'"])
        cells = arrow_arrays.select_where(needs_quotes, quoted, cells)
    return arrow_arrays.select_where(arrow_arrays.get_lengths(cells) == 0, "?", cells)


def quote_texts(texts: list[str]) -> list[str]:
    """Apply `quote_cells` to a list of strings."""
    return quote_cells(arrow_arrays.from_strings(texts)).to_pylist()


def _decode_escape(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code, 8)) if code[0] in "01234567" else _CONTROL_CHARACTERS.get(code, code)
