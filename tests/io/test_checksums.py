import gzip
import io
import os
import sys
from hashlib import sha256

import pytest

from rarefit.io.checksums import combine_checksums, record_checksums
from rarefit.io.reader import read_table

CONTENT = b"a,b\n" + b"1,2\n" * 3000


def test_each_file_of_a_directory_is_hashed_as_stored(tmp_path):
    contents = {tmp_path / "1.csv": CONTENT, tmp_path / "2.csv.gz": gzip.compress(CONTENT)}
    for path, content in contents.items():
        path.write_bytes(content)
    with record_checksums() as checksums:
        assert len(read_table(str(tmp_path))) == 6000
    assert checksums == {str(path): sha256(data).hexdigest() for path, data in contents.items()}
    assert combine_checksums(["b", "a"]) == sha256(b"a\nb\n").hexdigest()


@pytest.mark.parametrize("content", [CONTENT, gzip.compress(CONTENT, mtime=0)], ids=["csv", "gzip"])
def test_a_pipe_is_hashed_while_it_is_read(content, monkeypatch):
    read_descriptor, write_descriptor = os.pipe()
    with open(write_descriptor, "wb") as writer:
        writer.write(content)
    with io.TextIOWrapper(open(read_descriptor, "rb")) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        with record_checksums() as checksums:
            assert len(read_table("-")) == 3000
    assert checksums == {"standard input": sha256(content).hexdigest()}
