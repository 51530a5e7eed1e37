"""Options that several commands share, declared once as groups.

A command takes a group by annotating one parameter with it, as in `read_options: ReadingOptions`.
The argument is then a `ReadOptions`, built from the values of the group's flags.
"""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Annotated, Any, get_args, get_type_hints

import typer

from rarefit.cli.execution import RunConfig, enter_run
from rarefit.cli.method_list import list_methods
from rarefit.data.schema.options import ColumnOptions
from rarefit.errors import UsageError
from rarefit.io.formats import Format
from rarefit.io.options import ReadOptions
from rarefit.training.threshold_config import OBJECTIVES, ThresholdConfig


@dataclass(frozen=True)
class OptionSpec:
    """One command-line option, and the dataclass field that receives its value."""

    field: str
    value_type: Any
    flags: str  # separated by spaces
    metavar: str | None
    help: str
    default: Any = None
    minimum: int | None = None


@dataclass(frozen=True)
class OptionGroup:
    """A help section whose options are the fields of `config_class`."""

    title: str
    config_class: Callable[..., Any]
    specs: tuple[OptionSpec, ...]

    def add_options(self, *specs: OptionSpec) -> OptionGroup:
        return replace(self, specs=(*self.specs, *specs))

    def build_parameters(self) -> list[inspect.Parameter]:
        """Return the function parameters from which Typer builds these options."""
        parameters = []
        for spec in self.specs:
            option = typer.Option(
                *spec.flags.split(),
                help=spec.help,
                metavar=spec.metavar,
                min=spec.minimum,
                show_default=False,
                rich_help_panel=self.title,
            )
            annotation = Annotated[spec.value_type, option]  # type: ignore[name-defined]
            parameters.append(
                inspect.Parameter(
                    spec.field, _KEYWORD_ONLY, default=spec.default, annotation=annotation
                )
            )
        return parameters

    def pop_config(self, arguments: dict[str, Any]) -> Any:
        """Remove this group's values from `arguments`, and return them as a `config_class`."""
        values = {spec.field: arguments.pop(spec.field) for spec in self.specs}
        return self.config_class(
            **{
                field: tuple(value) if isinstance(value, list) else value
                for field, value in values.items()
                if value is not None
            }
        )


_KEYWORD_ONLY = inspect.Parameter.KEYWORD_ONLY
_STRING, _STRINGS = str | None, list[str] | None

# fmt: off
_COLUMNS = OptionGroup("Columns, by name or by position from 1", ColumnOptions, (
    OptionSpec("target", _STRING, "--target -t", "COL", "The column of class labels."),
    OptionSpec("positive", _STRING, "--positive", "LABEL",
               "The positive class; by default the rarer one."),
    OptionSpec("ids", _STRINGS, "--id", "COL", "An id column, which is not learned from."),
    OptionSpec("ignore", _STRINGS, "--ignore", "COL", "A column to exclude."),
    OptionSpec("group", _STRING, "--group", "COL",
               "Keep rows that share a value in the same fold; none turns grouping off."),
    OptionSpec("categorical", _STRINGS, "--categorical", "COL", "Read a column as categories."),
    OptionSpec("numeric", _STRINGS, "--numeric", "COL", "Read a column as numbers."),
    OptionSpec("text", _STRINGS, "--text", "COL", "Read a column as free text."),
    OptionSpec("feature", _STRINGS, "--feature", "COL",
               "Learn from a column detected as an id, a personal identifier or a leak."),
))
_READING = OptionGroup("Input", ReadOptions, (
    OptionSpec("delimiter", _STRING, "--delimiter", "CHAR",
               "The field delimiter; by default detected."),
    OptionSpec("decimal", _STRING, "--decimal", "CHAR", "The decimal mark, . or ,"),
    OptionSpec("date_order", _STRING, "--date-order", "ORDER",
               "Whether 01/02/24 is dmy, mdy or ymd."),
    OptionSpec("timezone", _STRING, "--timezone", "ZONE",
               "The time zone of local times: Asia/Tokyo, +09:00."),
    OptionSpec("encoding", _STRING, "--encoding", "NAME", "The text encoding, if it is not UTF-8."),
    OptionSpec("header", bool | None, "--header/--no-header", None,
               "Whether the first row names the columns."),
    OptionSpec("skip_rows", int | None, "--skip-rows", "N", "Lines to skip at the top.", minimum=0),
    OptionSpec("quote", _STRING, "--quote", "HOW",
               "none if quotes are ordinary characters, or double."),
    OptionSpec("sheet", _STRING, "--sheet", "NAME", "The worksheet of an Excel file."),
    OptionSpec("missing", _STRINGS, "--missing", "TEXT", "Another spelling of a missing value."),
))
_THRESHOLD = OptionGroup("Threshold and scores", ThresholdConfig, (
    OptionSpec("optimize", _STRING, "--optimize", "METRIC",
               f"Tune the threshold for one of {', '.join(OBJECTIVES)}."),
    OptionSpec("min_recall", float | None, "--min-recall", "R",
               "Choose a threshold with at least this recall."),
    OptionSpec("min_precision", float | None, "--min-precision", "P",
               "Choose a threshold with at least this precision."),
    OptionSpec("capacity", _STRING, "--capacity", "SHARE",
               "Predict this share of rows as positive, such as 2%."),
    OptionSpec("cost", _STRING, "--cost", "FN:FP",
               "The costs of a false negative and a false positive: numbers or columns."),
    OptionSpec("calibrate", bool, "--calibrate", None,
               "Calibrate scores into probabilities.", default=False),
))
_EXECUTION = OptionGroup("Execution", RunConfig, (
    OptionSpec("seed", int, "--seed", "N", "The random seed; 0 by default.", default=0, minimum=0),
    OptionSpec("jobs", int | None, "--jobs -j", "N",
               "Threads; by default one for each core.", minimum=1),
    OptionSpec("quiet", bool, "--quiet -q", None, "Print only warnings and errors.", default=False),
    OptionSpec("debug", bool, "--debug", None, "Show the traceback of an error.", default=False),
))
_TIME = OptionSpec("time", _STRING, "--time", "COL",
                   "The time column for walk-forward validation; none splits at random.")
_LABEL_DELAY = OptionSpec("label_delay", _STRING, "--label-delay", "DURATION",
                          "How long after a row's time its label is known: 0, 30m, 1h, 7d.")
_HISTORY = (
    OptionSpec("entities", _STRINGS, "--entity", "COL",
               "Compute features from this key's earlier rows; auto detects the keys."),
    OptionSpec("related", _STRINGS, "--related", "PATH",
               "A second table, joined on the --entity columns that it has too."),
    OptionSpec("related_time", _STRING, "--related-time", "COL",
               "The time column of the related table; by default detected."),
)
_WEIGHT = OptionSpec("weight", _STRING, "--weight", "COL", "The column of row weights.")
_CLUSTER = OptionSpec("cluster", _STRING, "--cluster", "ADDRESS", "A Dask scheduler to run on.")
# fmt: on

ColumnRoles = Annotated[ColumnOptions, _COLUMNS]
_TIMED_COLUMNS = _COLUMNS.add_options(_TIME, _LABEL_DELAY, *_HISTORY)
TimedColumnRoles = Annotated[ColumnOptions, _TIMED_COLUMNS]
WeightedColumnRoles = Annotated[ColumnOptions, _TIMED_COLUMNS.add_options(_WEIGHT)]
ReadingOptions = Annotated[ReadOptions, _READING]
ThresholdOptions = Annotated[ThresholdConfig, _THRESHOLD]
RunOptions = Annotated[RunConfig, _EXECUTION]
ClusterRunOptions = Annotated[RunConfig, _EXECUTION.add_options(_CLUSTER)]

Data = Annotated[
    str | None,
    typer.Argument(
        metavar="DATA",
        help="A CSV, ARFF, Parquet, Excel or JSON Lines file, or - for standard input.",
        show_default=False,
    ),
]
DataPaths = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="DATA...",
        help="CSV, ARFF, Parquet, Excel or JSON Lines files or a directory, read as one table; "
        "or - for standard input.",
        show_default=False,
    ),
]
To = Annotated[
    Format | None,
    typer.Option(
        case_sensitive=False,
        metavar="FORMAT",
        help="csv, arff, parquet, xlsx or jsonl; by default the output's extension, else csv.",
    ),
]
Monotone = Annotated[
    list[str] | None,
    typer.Option(
        "--monotone",
        metavar="COL=up|down",
        help="Constrain the score to rise, or to fall, with this column.",
        rich_help_panel=_THRESHOLD.title,
    ),
]
By = Annotated[
    list[str] | None,
    typer.Option("--by", metavar="COL", help="Also report metrics for each value of this column."),
]
Related = Annotated[
    list[str] | None,
    typer.Option(metavar="PATH", help="The current rows of a table that training joined."),
]
Keep = Annotated[
    list[str] | None,
    typer.Option("--keep", "--id", metavar="COL", help="Copy this column to the output too."),
]
Threshold = Annotated[
    float | None, typer.Option(metavar="T", help="Predict the positive class from this score.")
]
Explain = Annotated[bool, typer.Option("--explain", help="Add each row's three strongest reasons.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
ListMethods = Annotated[
    bool,
    typer.Option(
        "--list-methods", is_eager=True, callback=list_methods, help="List every method and exit."
    ),
]


def resolve_source(data: str | None) -> str:
    """Return the DATA argument. It defaults to standard input, unless that is a terminal."""
    if data is None and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("no data was given.", "Pass a file name, or pipe data to standard input.")
    return "-" if data is None else data


def resolve_sources(paths: list[str] | None) -> str | tuple[str, ...]:
    """Return the DATA... arguments: one path as `resolve_source` does, and several as a tuple."""
    if paths and len(paths) > 1:
        return tuple(paths)
    return resolve_source(paths[0] if paths else None)


def wrap_command(function: Callable[..., None]) -> Callable[..., None]:
    """Expand the option groups of `function` into Typer options, and run it in `enter_run`."""
    annotations = get_type_hints(function, include_extras=True)
    groups = {
        name: metadata
        for name, annotation in annotations.items()
        for metadata in get_args(annotation)
        if isinstance(metadata, OptionGroup)
    }
    parameters = [
        parameter.replace(annotation=annotations[name], kind=_KEYWORD_ONLY)
        for name, parameter in inspect.signature(function).parameters.items()
        if name not in groups
    ]
    parameters += [parameter for group in groups.values() for parameter in group.build_parameters()]
    run_name = next(name for name, group in groups.items() if group.config_class is RunConfig)

    @wraps(function)
    def call_command(**arguments: Any) -> None:
        run = groups[run_name].pop_config(arguments)
        with enter_run(run):  # first, so that it reports invalid values in the other groups
            configs = {
                name: group.pop_config(arguments)
                for name, group in groups.items()
                if name != run_name
            }
            function(**arguments, **configs, **{run_name: run})

    call_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call_command.__annotations__ = {param.name: param.annotation for param in parameters}
    return call_command
