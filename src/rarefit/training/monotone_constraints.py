"""`--monotone`: parse, validate and apply monotone constraints on numeric features."""

from collections.abc import Iterable, Mapping

import numpy as np

from rarefit.data.parsers.text import resolve_column_index
from rarefit.data.schema.schema import Schema
from rarefit.engine.methods.spec import MethodSpec
from rarefit.errors import DataError, OptionRef, UsageError
from rarefit.messages import quote_value
from rarefit.preprocessing.transformer import ColumnTransformer

# Pairs of a column, as the user wrote it, and a direction: "up" or "down".
MonotoneConstraints = tuple[tuple[str, str], ...]

_DIRECTION_SIGNS = {"up": 1, "down": -1}
_OPTION = OptionRef("monotone")


def parse_monotone_constraints(specs: Iterable[str] | Mapping[str, str]) -> MonotoneConstraints:
    """Parse texts such as `income=down`, or a mapping from columns to directions."""
    if isinstance(specs, Mapping):
        specs = [f"{column}={direction}" for column, direction in specs.items()]
    constraints = []
    for spec in specs:
        column, _, direction = spec.rpartition("=")
        direction = direction.strip().lower()
        if not column or direction not in _DIRECTION_SIGNS:
            raise UsageError(t'{_OPTION} takes COL=up or COL=down, not "{spec}".')
        constraints.append((column.strip(), direction))
    return tuple(constraints)


def check_method(method_spec: MethodSpec, constraints: MonotoneConstraints) -> None:
    """Raise UsageError if there are `constraints` and the method cannot enforce them."""
    if constraints and (method_spec.samplers or method_spec.method.name != "auto"):
        raise UsageError(
            t"{method_spec.text} cannot guarantee the monotone scores that {_OPTION} requires.",
            "Use the method auto, which can.",
        )


def resolve_monotone_columns(
    constraints: MonotoneConstraints, schema: Schema, source: str
) -> dict[str, str]:
    """Validate `constraints`, and return each direction under the column's name in `schema`."""
    if constraints and len(schema.classes) > 2:
        raise UsageError(
            t"{_OPTION} needs two classes, and there are {len(schema.classes)}.",
            t"Set one class against the rest with {OptionRef('positive')}.",
        )
    column_names = [field.name for field in schema.columns]
    directions: dict[str, str] = {}
    for column, direction in constraints:
        field = schema.columns[resolve_column_index(column, column_names, source)]
        name = quote_value(field.name)
        if field.role != "feature":
            raise UsageError(t"{name} is not a feature, so it cannot be used in {_OPTION}.")
        if field.kind != "numeric":
            raise DataError(
                t"{_OPTION} needs a column of numbers, and {name} is not one.",
                t"If it holds numbers, pass {OptionRef('numeric', field.name)}.",
            )
        if directions.setdefault(field.name, direction) != direction:
            raise UsageError(t"{name} cannot be both up and down in {_OPTION}.")
    return directions


def apply_monotone_constraints(
    method_spec: MethodSpec,
    directions: dict[str, str],
    schema: Schema,
    transformer: ColumnTransformer | None,
) -> MethodSpec:
    """Constrain the method, whose input columns are the output of `transformer`, if any."""
    if not directions:
        return method_spec
    from rarefit.engine.methods.monotone import MonotoneConstraint, constrain_method

    feature_indices = [schema.get_names_by_role("feature").index(name) for name in directions]
    output_indices = [
        transformer.get_output_indices(index) if transformer else [index]
        for index in feature_indices
    ]
    signs = {
        indices[0]: _DIRECTION_SIGNS[direction]
        for indices, direction in zip(output_indices, directions.values(), strict=True)
    }
    return constrain_method(method_spec, MonotoneConstraint(signs, np.concatenate(output_indices)))
