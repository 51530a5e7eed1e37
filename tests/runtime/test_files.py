import gzip
import os

import pytest

from rarefit.errors import RarefitError, UsageError
from rarefit.runtime.files import check_outputs, open_atomic


def test_failure_keeps_old_file_and_removes_temp_file(tmp_path):
    (path := tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), open_atomic(path) as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_replacement_keeps_mode_and_symlink(tmp_path):
    (target := tmp_path / "target").write_text("old")
    target.chmod(0o600)
    (link := tmp_path / "link").symlink_to(target)
    with open_atomic(link) as stream:
        stream.write(b"new")
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change a file's owner")
def test_replacement_keeps_owner_and_group(tmp_path):
    (path := tmp_path / "out").write_text("old")
    os.chown(path, 1234, 5678)
    with open_atomic(path) as stream:
        stream.write(b"new")
    assert (path.read_text(), path.stat().st_uid, path.stat().st_gid) == ("new", 1234, 5678)


def test_gz_path_is_compressed(tmp_path):
    with open_atomic(tmp_path / "out.csv.gz") as stream:
        stream.write(b"a,b\n")
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()) == b"a,b\n"


def test_output_that_aliases_input_is_rejected(tmp_path):
    (input_path := tmp_path / "data").write_text("rows")
    (tmp_path / "soft").symlink_to(input_path)
    (tmp_path / "hard").hardlink_to(input_path)
    for name in "data", "soft", "hard":
        with pytest.raises(UsageError, match="is an input"):
            check_outputs([tmp_path / name], [input_path])


def test_duplicate_and_unwritable_outputs_are_rejected(tmp_path):
    with pytest.raises(UsageError, match="two outputs"):
        check_outputs([tmp_path / "a", tmp_path / "a"], [])
    with pytest.raises(UsageError, match="is a directory"):
        check_outputs([tmp_path], [])
    with pytest.raises(RarefitError, match="directory is missing"):
        check_outputs([tmp_path / "no" / "a"], [])
