"""The steps of preparation that add times, text, duplicates and entities to a LabeledTable."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rarefit.data.schema.column_mapping import ColumnMapping, encode_entity_keys
from rarefit.data.schema.column_names import is_entity_name
from rarefit.data.schema.explicit_roles import is_disabled, resolve_column_indices
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.schema.personal import may_store_entity_effects
from rarefit.model_selection.duplicates import find_duplicates
from rarefit.model_selection.entity_detection import encode_keys, find_entity_column
from rarefit.model_selection.splits import add_duplicate_groups
from rarefit.model_selection.time_detection import TimeColumn, find_time_column, read_time_column
from rarefit.model_selection.time_proxies import find_time_proxies, is_period_code
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.preprocessing.dates import decode_statuses
from rarefit.training.training_set import LabeledTable


def resolve_explicit_features(labeled: LabeledTable, columns: ColumnOptions) -> list[str]:
    """Return the columns that --feature names, which no automatic check may exclude."""
    table = labeled.table
    if not table:
        return []
    return [table.names[index] for index in resolve_column_indices(table, columns.feature)]


def select_time_column(labeled: LabeledTable, columns: ColumnOptions) -> TimeColumn | None:
    """Return the column that --time names, or else the detected one."""
    table = labeled.table
    if table is None or is_disabled(table, columns.time):
        return None
    if columns.time is not None:
        return read_time_column(table, table.resolve_index(columns.time), labeled.row_indices)
    return find_time_column(table, labeled.schema, labeled.row_indices, labeled.dataset.y)


def add_times(labeled: LabeledTable, time: TimeColumn | None) -> LabeledTable:
    """Set `dataset.times` from `time`, if there is one."""
    if time is None:
        return labeled
    times = time.get_times(labeled.row_indices)
    return replace(labeled, dataset=replace(labeled.dataset, times=times))


def exclude_time_proxies(
    labeled: LabeledTable, time: TimeColumn | None, columns: ColumnOptions
) -> tuple[LabeledTable, tuple[str, ...], tuple[str, ...]]:
    """Drop the features that move with time, since a model would have to extrapolate them.

    Also return their names, without `time` itself, and the names of all features in which new
    values are expected.
    """
    schema, dataset, features = labeled.schema, labeled.dataset, labeled.schema.features
    period_codes = [field.name for field in features if is_period_code(field)]
    if time is None or dataset.times is None:
        return labeled, (), tuple(period_codes)
    original = slice(None) if labeled.is_original.all() else labeled.is_original
    proxies, changing = find_time_proxies(
        dataset.x.raw[original], features, dataset.times[original]
    )
    # A date is turned into calendar features later; a count of seconds or steps has none.
    proxies += [
        field.name for field in features if field.name == time.name and field.kind != "date"
    ]
    turnover_columns = tuple(dict.fromkeys(period_codes + proxies + changing))
    # New entities are expected, and their ids still key the entity effects.
    entities = {field.name for field in features if field.categories and is_entity_name(field.name)}
    excluded = set(proxies) - entities - set(resolve_explicit_features(labeled, columns))
    has_other_features = len(excluded) < len(features) + len(schema.text_fields)
    if not (excluded and (has_other_features or columns.entities)):
        return labeled, (), turnover_columns
    fields = (
        replace(field, role="ignored") if field.name in excluded else field
        for field in schema.columns
    )
    schema = replace(schema, columns=tuple(fields))
    is_retained = np.array([field.name not in excluded for field in features])
    x = FeatureMatrix(dataset.x.raw[:, is_retained], schema.cardinalities)
    proxy_names = tuple(field.name for field in features if field.name in excluded - {time.name})
    labeled = replace(labeled, schema=schema, dataset=replace(dataset, x=x))
    return labeled, proxy_names, turnover_columns


def add_text_features(labeled: LabeledTable) -> LabeledTable:
    """Make the free-text columns features, encoded as keys into the matrix's `texts`."""
    table, schema = labeled.table, labeled.schema
    if table is None or not schema.text_fields:
        return labeled
    fields = (
        replace(field, role="feature") if field.role == "text" else field
        for field in schema.columns
    )
    schema = replace(schema, columns=tuple(fields))
    mapping, encoded_columns = (
        ColumnMapping(schema, table, is_training_table=True),
        iter(labeled.dataset.x.raw.T),
    )
    columns = [
        mapping.encode_column(table, field)[labeled.row_indices]
        if field.kind == "text"
        else next(encoded_columns)
        for field in schema.features
    ]
    texts = mapping.get_texts(table)
    x = FeatureMatrix(np.column_stack(columns), schema.cardinalities, texts=texts)
    return replace(labeled, schema=schema, dataset=replace(labeled.dataset, x=x))


def replace_with_statuses(labeled: LabeledTable) -> LabeledTable:
    """Replace each feature that has status words with the categorical feature of those words."""
    x, fields = labeled.dataset.x, labeled.schema.columns
    raw = x.raw.copy()
    for index, field in enumerate(labeled.schema.features):
        if field.status_words:
            raw[:, index] = decode_statuses(raw[:, index], len(field.status_words))
    status_fields = (
        field.to_status_field() if field.status_words and field.role == "feature" else field
        for field in fields
    )
    schema = replace(labeled.schema, columns=tuple(status_fields))
    x = FeatureMatrix(raw, schema.cardinalities, texts=x.texts)
    return replace(labeled, schema=schema, dataset=replace(labeled.dataset, x=x))


def mark_duplicates(
    labeled: LabeledTable, time_column: str | None, key_columns: Sequence[str] = ()
) -> tuple[LabeledTable, int]:
    """Mark redundant rows as not original, and group the other duplicates.

    Also return the number of redundant rows. Rows that differ in `key_columns` are distinct.
    """
    original_dataset = labeled.drop_synthetic_rows().dataset
    original_indices = np.flatnonzero(labeled.is_original)
    if key_columns and (table := labeled.table):
        rows = labeled.row_indices[original_indices]
        keys = [encode_keys(table, table.names.index(name), rows) for name in key_columns]
        raw = np.column_stack([original_dataset.x.raw, *keys])
        x = FeatureMatrix(raw, [*original_dataset.x.cardinalities, *[0] * len(keys)])
        original_dataset = replace(original_dataset, x=x)
    if time_column in labeled.schema.id_names:  # each export may give a record a new id
        original_dataset = replace(original_dataset, times=None)
    duplicates = find_duplicates(original_dataset)
    is_original, group_codes = labeled.is_original.copy(), None
    is_original[original_indices[duplicates.is_redundant]] = False
    if duplicates.group_codes is not None:
        group_codes = len(original_indices) + np.arange(len(is_original))
        group_codes[original_indices] = duplicates.group_codes
    dataset = add_duplicate_groups(labeled.dataset, group_codes)
    if group_codes is not None and dataset.times is not None:
        # All duplicates of a record get the time of its first export.
        first_times = np.full(group_codes.max() + 1, np.inf)
        np.minimum.at(first_times, group_codes, dataset.times)
        dataset = replace(dataset, times=first_times[group_codes])
    labeled = replace(labeled, dataset=dataset, is_original=is_original)
    return labeled, int(duplicates.is_redundant.sum())


def add_entities(
    labeled: LabeledTable, columns: ColumnOptions
) -> tuple[LabeledTable, str | None, str | None]:
    """Detect an entity column, unless the rows already have entity groups.

    Also return its name as TrainingSet's `entity_column` and `entity_key_column`, where each
    applies. With `--group none` splits ignore the entities, but entity effects may still use them.
    """
    dataset, table, schema = labeled.dataset, labeled.table, labeled.schema
    if table is None or dataset.has_entity_groups:
        return labeled, None, None
    is_distinct = labeled.is_original & labeled.is_first_occurrence
    detected = find_entity_column(table, schema, labeled.row_indices, dataset, is_distinct)
    if detected is None:
        return labeled, None, None
    name, entity_codes = detected
    entity_column = entity_key_column = None
    if columns.group is None:
        entity_column, dataset = name, replace(dataset, entities=entity_codes)
    if name in schema.feature_names:
        entity_key_column = name
    else:
        index = table.names.index(name)
        field = schema.columns[index]
        if may_store_entity_effects(field) and index not in resolve_column_indices(
            table, columns.ids
        ):
            keys = encode_entity_keys(table.columns[index], field.to_entity_key())
            entity_key_column, dataset = (
                name,
                replace(dataset, entity_keys=keys[labeled.row_indices]),
            )
    return replace(labeled, dataset=dataset), entity_column, entity_key_column
