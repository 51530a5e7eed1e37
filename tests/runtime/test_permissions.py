"""Replacing a file never widens who can read it."""

import os
import struct

import pytest

from rarefit.runtime.files import open_atomic

ACCESS, DEFAULT = "system.posix_acl_access", "system.posix_acl_default"
# Tag, permissions and id: the owner rw, user 1234 r, the group nothing, mask r, others nothing.
ENTRIES = (0x01, 6, -1), (0x02, 4, 1234), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)
ACL = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in ENTRIES)


def set_acl(path, name):
    try:
        os.setxattr(path, name, ACL)
    except AttributeError, OSError:
        pytest.skip("this file system has no POSIX ACLs")


def replace_file(path):
    with open_atomic(path) as stream:
        stream.write(b"new")


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "model").write_text("old")
    path.chmod(0o640)
    return path


def test_acl_is_kept(path):
    set_acl(path, ACCESS)
    replace_file(path)
    assert (os.getxattr(path, ACCESS), path.stat().st_mode & 0o777) == (ACL, 0o640)


def test_default_acl_of_the_directory_is_not_added(path):
    set_acl(path.parent, DEFAULT)
    replace_file(path)
    assert ACCESS not in os.listxattr(path) and path.stat().st_mode & 0o777 == 0o640


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another group")
def test_group_that_cannot_be_kept_gets_no_access(path, monkeypatch):
    def deny_chown(*arguments):
        raise PermissionError

    os.chown(path, -1, 5678)
    monkeypatch.setattr(os, "chown", deny_chown)
    replace_file(path)
    assert path.stat().st_mode & 0o777 == 0o600
