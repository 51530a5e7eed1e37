"""The exceptions that rarefit raises, and the option references in their messages."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from string.templatelib import Template, convert

type Text = str | Template


class OptionRef:
    """An option in a message, which each front end spells in its own syntax.

    `name` is the flag without its leading dashes. Several `values` repeat the option, and True or
    False sets a switch. Converted to a string, it has the command line's syntax.
    """

    def __init__(self, name: str, *values: str | float | bool) -> None:
        self.name, self.values = name, values

    def __str__(self) -> str:
        return " ".join(map(self._format_flag, self.values)) or f"--{self.name}"

    def _format_flag(self, value: str | float | bool) -> str:
        if isinstance(value, bool):
            return f"--{'' if value else 'no-'}{self.name}"
        if not isinstance(value, str):
            return f"--{self.name} {value}"
        is_shell_syntax = re.search(r'["$`\\!]', value)
        return f"--{self.name} " + (shlex.quote(value) if is_shell_syntax else f'"{value}"')


def render_text(text: Text, format_option: Callable[[OptionRef], str] = str) -> str:
    """Return `text` as a string. Templates may be nested."""
    if isinstance(text, str):
        return text
    parts = []
    for part in text:
        if isinstance(part, str):
            parts.append(part)
        elif isinstance(part.value, OptionRef):
            parts.append(format_option(part.value))
        elif isinstance(part.value, Template):
            parts.append(render_text(part.value, format_option))
        else:
            parts.append(format(convert(part.value, part.conversion), part.format_spec))
    return "".join(parts)


def iter_options(text: Text) -> Iterator[OptionRef]:
    for value in () if isinstance(text, str) else text.values:
        if isinstance(value, OptionRef):
            yield value
        elif isinstance(value, Template):
            yield from iter_options(value)


def join_hints(hints: Iterable[str]) -> str:
    """Join rendered hints with spaces. A hint that starts with a newline starts a new line."""
    return re.sub(r"\s+\n", "\n", " ".join(hints)).rstrip()


class RarefitError(ValueError):
    """An expected failure: a message, and hints on how to resolve it.

    `message` and `hint` are rendered for the command line. The Python API renders
    `message_template` and `hint_templates` again, with keywords.
    """

    status = 1

    def __init__(self, message: Text, *hints: Text) -> None:
        self.message_template, self.hint_templates = message, tuple(filter(None, hints))
        self.message = render_text(message)
        self.hint = join_hints(map(render_text, self.hint_templates))
        super().__init__(self.message, self.hint)

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}" if self.hint else self.message


class DataError(RarefitError):
    """The table cannot be read, or cannot be learned from."""


class BundleError(RarefitError):
    """The model file is corrupt, is not a rarefit model, or has a newer format."""


class UsageError(RarefitError):
    """The options are invalid, whatever the data."""

    status = 2


class GateError(RarefitError):
    """A quality or drift condition was not met."""

    status = 3


def suggest_name(name: str, known_names: Iterable[str]) -> str:
    """Return ` Did you mean "..."?` with the closest of `known_names`, or "" if none is close."""
    from difflib import get_close_matches

    spellings = {known.casefold(): known for known in known_names}
    matches = get_close_matches(name.casefold(), spellings, n=1)
    return f' Did you mean "{spellings[matches[0]]}"?' if matches else ""


def check_stored_model(condition: object, message: str) -> None:
    """Raise BundleError with `message` unless a stored model satisfies `condition`."""
    if not condition:
        raise BundleError(message)
