"""Resolution of `ColumnOptions` to column indices, roles and kinds."""

from collections.abc import Iterator, Sequence

from rarefit.data.parsers.text import TextLookup
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.schema.targets import TargetNotFoundError, find_target
from rarefit.data.table.dialect import ORIGIN, SOURCE_ROW
from rarefit.data.table.table import Table
from rarefit.errors import OptionRef, Text, UsageError
from rarefit.messages import quote_value


def resolve_column_indices(table: Table, references: Sequence[str | None]) -> list[int]:
    """Resolve names or 1-based positions. A reference that is no name is split at commas."""
    lookup = TextLookup(table.names)
    indices: list[int] = []
    for reference in references:
        if isinstance(reference, str) and (index := lookup.find(reference)) >= 0:
            indices.append(index)
        elif reference is not None:
            is_list = "," in str(reference)
            indices += map(table.resolve_index, reference.split(",") if is_list else [reference])
    return indices


def is_disabled(table: Table, reference: str | None) -> bool:
    """Return whether the time or group option is "none", and no column has that name."""
    return str(reference or "").lower() == "none" and reference not in table.names


def resolve_entity_indices(table: Table, options: ColumnOptions) -> list[int]:
    """Return the columns that --entity names. "auto" is none, unless a column has that name."""
    references = [name for name in options.entities if name != "auto" or name in table.names]
    return resolve_column_indices(table, references)


def resolve_target_index(table: Table, options: ColumnOptions, required: bool = True) -> int | None:
    """Return the index of the named or detected target; None if ambiguous and not `required`."""
    if options.target is not None:
        return table.resolve_index(options.target)
    try:
        return find_target(table, resolve_explicit_roles(table, options))
    except TargetNotFoundError:
        if required:
            raise
        return None


def resolve_explicit_roles(table: Table, options: ColumnOptions) -> dict[int, str]:
    """Return the roles, by column index, that `options` or the file's header determine."""
    group = None if is_disabled(table, options.group) else options.group
    assignments = {
        "target": ("target", [options.target]),
        "time": ("time", [None if is_disabled(table, options.time) else options.time]),
        "id": ("id", options.ids),
        "ignore": ("ignored", options.ignore),
        "weight": ("ignored", [options.weight]),
        "group": ("group", [group]),
    }
    roles: dict[int, str] = {}
    for option_name, (role, references) in assignments.items():
        for index in resolve_column_indices(table, references):
            if roles.get(index) == "target":
                raise build_conflict_error(table.names[index], "the target", option_name)
            if roles.get(index) != "id" or role == "group":
                roles[index] = role

    dialect = table.dialect
    keel_names = {*dialect.inputs, *dialect.outputs}
    has_keel_lists = dialect.inputs and dialect.outputs and keel_names <= set(table.names)
    for index, name in enumerate(table.names):
        if name in (ORIGIN, SOURCE_ROW) or (has_keel_lists and name not in keel_names):
            roles.setdefault(index, "ignored")
    roles = dict.fromkeys(_iter_annotation_columns(table), "ignored") | roles

    excluded_indices = resolve_column_indices(table, [*options.ids, *options.ignore, group])
    for index in resolve_column_indices(table, options.feature):
        name, feature = table.names[index], OptionRef("feature")
        if index in excluded_indices:
            raise UsageError(
                t"{quote_value(name)} cannot be {feature}: it is also "
                t"{OptionRef('id')}, {OptionRef('ignore')} or {OptionRef('group')}."
            )
        if name in (ORIGIN, SOURCE_ROW):
            raise UsageError(
                t"{quote_value(name)} cannot be {feature}: it is a provenance column from resample."
            )
        if roles.get(index) != "target":
            roles.pop(index, None)
    return roles


def resolve_explicit_kinds(
    table: Table, options: ColumnOptions, target_index: int | None
) -> dict[int, str]:
    """Return the kinds, by column index, that `options` set. The target is categorical."""
    references_by_kind = {
        "categorical": options.categorical,
        "numeric": options.numeric,
        "text": options.text,
    }
    kinds = {} if target_index is None else {target_index: "categorical"}
    for kind, references in references_by_kind.items():
        for index in resolve_column_indices(table, references):
            if kinds.setdefault(index, kind) != kind:
                current = "the target" if index == target_index else t"{OptionRef(kinds[index])}"
                raise build_conflict_error(table.names[index], current, kind)
    return kinds


def build_conflict_error(column_name: str, current_role: Text, option_name: str) -> UsageError:
    """Return the error for a column that has `current_role` and is also passed to an option."""
    option = OptionRef(option_name)
    return UsageError(t"{quote_value(column_name)} is {current_role}, so it cannot be {option}.")


def _iter_annotation_columns(table: Table) -> Iterator[int]:
    """Yield the trailing columns that are unnamed and mostly missing: notes beside the table."""
    for index in range(len(table.names) - 1, 0, -1):
        if not table.is_unnamed(index):
            return
        if 2 * table.columns[index].get_missing_mask().sum() <= len(table):
            return
        yield index
