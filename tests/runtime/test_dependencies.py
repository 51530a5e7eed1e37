import importlib
import sys

import pytest

from rarefit.engine.predictors import mlp
from rarefit.runtime import dependencies, simd

SOURCES = {
    "kernels": """
import constants
from constants import DEFAULT, TABLES
from callees import add_offset
from intrinsics import identity
from stubs import scale
import overloads, unrelated
from rarefit.runtime.jit import no_alloc_kernel

@no_alloc_kernel
def entry(value, default=DEFAULT):
    return add_offset(identity(scale(value))) + constants.ATTRIBUTE + TABLES[0][5000] + default
""",
    "constants": """
import numpy as np
ATTRIBUTE = 1
DEFAULT = 1
OFFSET = 1
UNUSED = 1
WIDTH = 1
TABLES = (np.zeros(10_000),)
TABLES[0][5000] = 1
""",
    "callees": """
from constants import OFFSET
from rarefit.runtime.jit import jit_subroutine

@jit_subroutine
def add_offset(value):
    return is_even(value) + OFFSET

@jit_subroutine
def is_even(value):
    return add_offset(value - 1) if value else 1
""",
    "intrinsics": """
from constants import WIDTH
from emitters import emit
from numba.extending import intrinsic
ALIGNMENT = 1

@intrinsic
def identity(typing, value):
    return value(value), lambda context, builder, signature, values: emit(values, WIDTH)
""",
    "emitters": "def emit(values, width): return values[0] + 1",
    "stubs": "def scale(value): ...",
    "overloads": """
from numba.extending import overload
from stubs import scale

@overload(scale)
def implement_scale(value):
    return lambda value: value * 1
""",
    "unrelated": "VALUE = 1",
}


@pytest.fixture
def hash_sources(tmp_path, monkeypatch):
    """Import `sources` from scratch and return the digest of `kernels.entry`."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write_sources(sources):
        for name, source in sources.items():
            (tmp_path / f"{name}.py").write_text(source)

    def hash_entry(sources, replacement_after_import=None):
        write_sources(sources)
        importlib.invalidate_caches()
        dependencies.hash_module_source.cache_clear()
        try:
            function = importlib.import_module("kernels").entry.py_func
            write_sources(replacement_after_import or {})
            return dependencies.hash_dependencies(function)
        finally:
            for name in sources:
                sys.modules.pop(name, None)

    return hash_entry


def edit_source(module_name, text):
    assert text in SOURCES[module_name]
    return SOURCES | {module_name: SOURCES[module_name].replace(text, text.replace("1", "2"))}


@pytest.mark.parametrize(
    ("module_name", "text", "is_dependency"),
    [
        ("constants", "ATTRIBUTE = 1", True),
        ("constants", "DEFAULT = 1", True),
        ("constants", "OFFSET = 1", True),
        ("constants", "WIDTH = 1", True),
        ("constants", "[5000] = 1", True),
        ("callees", "else 1", True),
        ("intrinsics", "ALIGNMENT = 1", True),
        ("emitters", "+ 1", True),
        ("overloads", "* 1", True),
        ("constants", "UNUSED = 1", False),
        ("unrelated", "VALUE = 1", False),
    ],
)
def test_digest_changes_only_with_a_dependency(hash_sources, module_name, text, is_dependency):
    assert (hash_sources(edit_source(module_name, text)) != hash_sources(SOURCES)) == is_dependency


def test_code_imported_before_an_upgrade_does_not_get_the_new_digest(hash_sources):
    upgraded = edit_source("callees", "else 1")
    assert hash_sources(SOURCES, replacement_after_import=upgraded) != hash_sources(upgraded)


def test_closures_with_different_constants_have_different_digests():
    def make_adder(step):
        return lambda value: value + step

    digests = [dependencies.hash_dependencies(make_adder(step)) for step in (1, 1, 2)]
    assert digests[0] == digests[1] != digests[2]


def test_simd_kernels_depend_on_simd_source(monkeypatch):
    compute_digest = dependencies.hash_dependencies.__wrapped__
    before, hash_source = compute_digest(mlp.compute_dot.py_func), dependencies.hash_module_source
    monkeypatch.setattr(
        dependencies,
        "hash_module_source",
        lambda name: "edited" if name == simd.__name__ else hash_source(name),
    )
    assert compute_digest(mlp.compute_dot.py_func) != before
