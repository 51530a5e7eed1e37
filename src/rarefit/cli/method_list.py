"""`--list-methods`: every name with its options, defaults, multi-class rule and source."""

import sys
import textwrap
from collections.abc import Iterator

import typer

from rarefit.cli.execution import handle_errors
from rarefit.engine.components import Component, format_options
from rarefit.engine.methods.registry import FAMILIES, get_component

GRAMMAR = "NAME[:LEARNER][,key=value...], with samplers chained by +"


def list_methods(is_requested: bool) -> None:
    if not is_requested:
        return
    with handle_errors():
        lines = [f"A method is {GRAMMAR}: rdpvr:svm,subsets=100 or smote+enn:c45."]
        for family, names in FAMILIES.items():
            lines += ["", f"{family}:"]
            for name in names:
                lines += ["", f"  {name}"]
                for paragraph in _describe_component(get_component(name)):
                    lines += textwrap.wrap(
                        paragraph, 96, initial_indent=" " * 6, subsequent_indent=" " * 8
                    )
        sys.stdout.write("\n".join(lines) + "\n")
    raise typer.Exit


def describe_default_learner(component: Component) -> str:
    """Name the default learner, with any options that the component sets for it."""
    options = component.learner_options.get(component.learner or "", {})
    return f"{component.learner},{format_options(options)}".rstrip(",")


def _describe_component(component: Component) -> Iterator[str]:
    yield component.summary
    for option in component.options:
        setting = format_options({option.name: option.default})
        yield f"{setting}: {option.help} ({option.allowed_values})"
    learner = f"Learner: {describe_default_learner(component)}. " if component.learner else ""
    yield f"{learner}Multiclass: {component.multiclass}. Source: {component.citation}."
