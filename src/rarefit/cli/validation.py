"""A shortcut past Typer's validation, whose import of pydantic is a seventh of a short command."""

import inspect
from functools import partial
from typing import Annotated, Any, get_args, get_origin

from typer.core import TyperCommand, TyperGroup

_TEXT_TYPES = str, str | None, list[str], list[str] | None


class LazyValidationCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        assert self.callback
        declarations = inspect.signature(self.callback).parameters.values()
        text_names = {d.name for d in declarations if _is_text(d.annotation)}
        _install_shortcuts(self.get_params(ctx), text_names)
        return super().parse_args(ctx, args)


class LazyValidationGroup(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _install_shortcuts(self.get_params(ctx), set())
        return super().parse_args(ctx, args)


def _install_shortcuts(parameters: list[Any], text_names: set[str]) -> None:
    for parameter in parameters:
        is_text = parameter.name in text_names and not parameter.callback
        parameter.process_value = partial(_process_value, parameter, is_text)


def _process_value(parameter: Any, is_text: bool, context: Any, value: Any) -> Any:
    """Return a default or plain text as it is. Typer converts and validates any other value."""
    if parameter.value_is_missing(value) or value is parameter.default:
        if not parameter.required:
            return parameter.default
    elif is_text:
        return value if isinstance(value, str) else list(value)
    return type(parameter).process_value(parameter, context, value)


def _is_text(annotation: Any) -> bool:
    return get_origin(annotation) is Annotated and get_args(annotation)[0] in _TEXT_TYPES
