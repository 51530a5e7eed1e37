"""`--help`: a command's own options, then one section for each option group."""

from typing import Any

from rarefit.cli.validation import LazyValidationCommand

DEFAULT_PANEL = "Options"


class GroupedOptionsCommand(LazyValidationCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        for title, rows in group_options(self.get_params(ctx)).items():
            with formatter.section(title):
                formatter.write_dl(rows)


def group_options(parameters: list[Any]) -> dict[str, list[tuple[str, str]]]:
    """Return the (usage, help text) rows of each help section."""
    groups: dict[str, list[tuple[str, str]]] = {DEFAULT_PANEL: []}
    for parameter in parameters:
        flags = sorted((flag for flag in parameter.opts if flag.startswith("-")), key=len)
        usage = " ".join(
            filter(None, [", ".join([*flags, *parameter.secondary_opts]), parameter.metavar])
        )
        hides_default = (
            parameter.default is None
            or isinstance(parameter.default, bool)
            or not parameter.show_default
        )
        text = (
            parameter.help if hides_default else f"{parameter.help} Default: {parameter.default}."
        )
        groups.setdefault(parameter.rich_help_panel or DEFAULT_PANEL, []).append((usage, text))
    return groups
