"""Terminal output of `rarefit inspect DATA`."""

from rich.console import Console
from rich.table import Table

from rarefit.cli.terminal import (
    escape_control_characters,
    make_console,
    make_plain_text,
    make_table,
)
from rarefit.io.formats import FORMATS
from rarefit.messages import format_count, format_list
from rarefit.workflows.inspect.findings import Finding
from rarefit.workflows.inspect.profile import DataProfile
from rarefit.workflows.inspect.summaries import Statistics

# Widths are in characters.
_BAR_WIDTH = 30
_WIDE_TERMINAL_WIDTH = 100  # from this width, category counts are shown too
_CLASS_COLUMN_WIDTH, _MIN_CELL_WIDTH, _COLUMN_GAP = 16, 10, 2
_MIN_CLASS_COLUMNS, _MAX_CLASS_COLUMNS = 2, 6

_MAX_FINDINGS_PER_KIND = 3  # with more, only the first is shown in full
_MAX_LISTED_COLUMNS = 30
_UNGROUPED_KINDS = ("label_typo", "unreadable", "related")  # each finding has different advice
_INFORMATIONAL_KINDS = ("id", "time", "hardness", "free_text", "unlabelled", "related")  # no color
_KIND_LABELS = {"mostly_blank": "mostly missing", "blank_label": "missing label"}
_DELIMITER_NAMES = {" ": "spaces", ";": "semicolons", "\t": "tabs", "|": "bars"}


def show_profile(profile: DataProfile) -> None:
    console = make_console()
    title = make_plain_text(profile.source, "bold")
    console.print(title.append(f": {_describe_table(profile)}", "not bold"))
    if profile.class_counts:
        _print_heading(console, "Classes", _describe_target(profile))
        console.print(_build_class_table(profile))
    note = "means and most frequent values"
    if not any(column.missing_count for column in profile.columns):
        note = f"no missing values; {note}"
    _print_heading(console, "Columns", note if profile.row_count else "")
    console.print(_build_column_table(profile, console.width))
    if profile.findings:
        _print_heading(console, "Findings")
        console.print(_build_findings_table(profile.findings))
    if profile.next_command:
        _print_heading(console, "Next")
        console.print(make_plain_text(profile.next_command, "cyan"), soft_wrap=True)


def _print_heading(console: Console, title: str, note: str = "") -> None:
    heading = make_plain_text(title, "bold")
    if note:
        heading.append(escape_control_characters(f"  {note}"), "not bold")
    console.print()
    console.print(heading)


def _describe_table(profile: DataProfile) -> str:
    dialect = profile.dialect
    rows = format_count(profile.row_count, "row")
    columns = format_count(len(profile.columns), "column")
    text = f"{rows}, {columns}, {FORMATS[dialect.format].display_name}"
    if delimiter_name := _DELIMITER_NAMES.get(dialect.delimiter):
        text += f" with {delimiter_name}"
    if not dialect.header:
        text += ", no header"
    if profile.examined_row_count < profile.row_count:
        text += f". Summaries and findings are from a sample of {profile.examined_row_count:,} rows"
    return text


def _describe_target(profile: DataProfile) -> str:
    parts = [f'target "{profile.target}"']
    if profile.positive is not None:
        parts.append(f'positive class "{profile.positive}"')
    if profile.imbalance_ratio is not None:
        parts.append(f"imbalance ratio {profile.imbalance_ratio:,.1f} to 1")
    return ", ".join(parts)


def _build_class_table(profile: DataProfile) -> Table:
    """Build a bar chart of the class sizes, largest first."""
    table = make_table("", "", "", "")
    table.columns[3].justify = "left"
    total_count, max_count = sum(profile.class_counts.values()), max(profile.class_counts.values())
    for label, count in sorted(profile.class_counts.items(), key=lambda item: -item[1]):
        full_blocks, eighths = divmod(max(1, round(8 * _BAR_WIDTH * count / max_count)), 8)
        bar = "█" * full_blocks + " ▏▎▍▌▋▊▉"[eighths].strip()
        decimal_places = 1 if 1000 * count >= total_count else 3
        percentage = f"{count / total_count:.{decimal_places}%}"
        color = "magenta" if label == profile.positive else "blue"
        table.add_row(make_plain_text(label), f"{count:,}", percentage, make_plain_text(bar, color))
    return table


def _build_column_table(profile: DataProfile, width: int) -> Table:
    """Build a row per column, with statistics for as many classes as fit, the rarest first."""
    columns = profile.columns
    cells_by_title = {
        "column": [escape_control_characters(column.name) for column in columns],
        "kind": [column.kind for column in columns],
        "role": [column.role for column in columns],
    }
    if any(column.missing_count for column in columns):
        cells_by_title["missing"] = [f"{column.missing_count:,}" for column in columns]
    category_counts = [column.category_count for column in columns]
    if width >= _WIDE_TERMINAL_WIDTH and any(category_counts):
        cells_by_title["values"] = [f"{count:,}" if count else "" for count in category_counts]
    remaining_width = width - sum(
        max(map(len, [title, *cells])) + _COLUMN_GAP for title, cells in cells_by_title.items()
    )
    class_limit = max(_MIN_CLASS_COLUMNS, remaining_width // _CLASS_COLUMN_WIDTH)
    labels = sorted(profile.class_counts, key=profile.class_counts.__getitem__)
    labels = labels[: min(class_limit, _MAX_CLASS_COLUMNS)]
    cell_width = max(_MIN_CELL_WIDTH, remaining_width // max(len(labels), 1) - _COLUMN_GAP)
    table = make_table(*cells_by_title, *(labels or ["all rows"]), left=3)
    for column, *cells in zip(columns, *cells_by_title.values(), strict=True):
        class_statistics = [column.by_class.get(label, {}) for label in labels] or [column.overall]
        cells += [_format_mean_or_mode(statistics, cell_width) for statistics in class_statistics]
        style = {"feature": "", "target": "bold"}.get(column.role, "dim")
        table.add_row(*map(make_plain_text, cells), style=style)
    return table


def _format_mean_or_mode(statistics: Statistics, width: int) -> str:
    if "commonest" in statistics:
        mode, frequency = str(statistics["commonest"]), f" {statistics['share']:4.0%}"
        max_length = width - len(frequency)
        return (mode if len(mode) <= max_length else f"{mode[: max_length - 1]}…") + frequency
    mean = statistics.get("mean", "")
    if isinstance(mean, str):  # a date, or no statistics
        return mean
    return f"{mean:,.0f}" if 1000 <= abs(mean) < 1e15 else f"{mean:.4g}"


def _build_findings_table(findings: list[Finding]) -> Table:
    table = make_table("", "", left=2)
    table.columns[0].no_wrap = True
    findings_by_kind: dict[str, list[Finding]] = {}
    for finding in findings:
        findings_by_kind.setdefault(finding.kind, []).append(finding)
    for kind, group in findings_by_kind.items():
        style = "" if kind in _INFORMATIONAL_KINDS else "yellow"
        label = make_plain_text(_KIND_LABELS.get(kind, kind.replace("_", " ")), style)
        is_collapsed = len(group) > _MAX_FINDINGS_PER_KIND and kind not in _UNGROUPED_KINDS
        for finding in group[:1] if is_collapsed else group:
            text = make_plain_text(finding.observation).append("\n")
            table.add_row(label, text.append(make_plain_text(finding.advice, "dim")))
        if is_collapsed:
            names = format_list(
                [finding.column or "" for finding in group[1:]], _MAX_LISTED_COLUMNS
            )
            table.add_row("", make_plain_text(f"Likewise {names}."))
    return table
