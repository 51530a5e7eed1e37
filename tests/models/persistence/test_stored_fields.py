"""A snapshot of every tag and its field names, which are keys in model files.

A difference needs a migration. After adding one, regenerate the snapshot with
`python tests/models/persistence/test_stored_fields.py`.
"""

from dataclasses import fields
from pathlib import Path

from rarefit.models.persistence.migrations import FORMAT_VERSION
from rarefit.models.persistence.tags import TAGS, get_class

SNAPSHOT_PATH = Path(__file__).with_name("stored_fields.txt")


def list_stored_fields():
    lines = [f"format {FORMAT_VERSION}"]
    for tag in sorted(TAGS):
        lines.append(f"{tag}: {' '.join(field.name for field in fields(get_class(tag)))}")
    return lines


def test_stored_fields_equal_snapshot():
    assert list_stored_fields() == SNAPSHOT_PATH.read_text().splitlines()


if __name__ == "__main__":
    SNAPSHOT_PATH.write_text("\n".join(list_stored_fields()) + "\n")
