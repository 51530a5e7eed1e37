"""A digest of the Python code and values that numba compiles into a kernel."""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.typing.templates import builtin_registry

# The cache key holds the versions of these packages, so their sources are not read.
_VERSIONED_PACKAGES = sys.stdlib_module_names | {"llvmlite", "numba", "numpy"}


@cache
def hash_dependencies(function: Callable[..., Any]) -> str:
    """Hash `function` and the kernels, intrinsics, overloads and constants that it reaches.

    The whole source file of each such function or class is hashed, and no other file.
    """
    return hashlib.sha256("\n".join(_describe_value(function, (), set())).encode()).hexdigest()


@cache
def hash_module_source(module_name: str) -> str:
    """Hash a module's file; return an empty string if it has none."""
    path = getattr(sys.modules.get(module_name), "__file__", None)
    return hashlib.sha256(Path(path).read_bytes()).hexdigest() if path else ""


def _describe_value(value: Any, attributes: tuple[str, ...], visited: set[Any]) -> Iterator[str]:
    """Yield strings that identify `value` and are equal in every process.

    If `value` is a module, only its members named in `attributes` are described.
    """
    if isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, tuple | frozenset):
        yield f"{type(value).__name__} {getattr(value, '_fields', len(value))}"
        for item in value if isinstance(value, tuple) else sorted(value, key=repr):
            yield from _describe_value(item, attributes, visited)
    elif isinstance(value, CodeType):
        # The file may have been replaced since its import, so its hash alone does not suffice.
        yield f"{value.co_code.hex()} {value.co_names}"
        yield from _describe_value(value.co_consts, attributes, visited)
    elif isinstance(value, ModuleType):
        yield value.__name__
        if not _is_versioned(value.__name__) and (value, attributes) not in visited:
            visited.add((value, attributes))
            members = tuple(vars(value)[name] for name in attributes if name in vars(value))
            yield from _describe_value(members, attributes, visited)
    elif callable(value):
        yield from _describe_callable(value, visited)
    else:
        yield repr(value).removesuffix(f" at {id(value):#x}>")


def _describe_callable(value: Any, visited: set[Any]) -> Iterator[str]:
    function = inspect.unwrap(value)  # a kernel or an intrinsic wraps its Python function
    module_name = getattr(function, "__module__", None) or type(function).__module__
    yield f"{module_name} {getattr(function, '__qualname__', None) or repr(function)}"
    if id(function) in visited:
        return
    visited.add(id(function))
    yield from _describe_value(_index_overloads().get(id(function), ()), (), visited)
    if _is_versioned(module_name):
        return
    yield hash_module_source(module_name)
    if isinstance(function, FunctionType):
        names = tuple(dict.fromkeys(_list_names(function.__code__)))
        referenced = [function.__globals__[name] for name in names if name in function.__globals__]
        referenced += [cell.cell_contents for cell in function.__closure__ or ()]
        parts = function.__code__, function.__defaults__, *referenced
        yield from _describe_value(parts, names, visited)


def _index_overloads() -> dict[int, tuple[Any, ...]]:
    """Map a function's id to its `numba.extending.overload` implementations outside numba."""
    return _index_templates(len(builtin_registry.functions))


@cache
def _index_templates(template_count: int) -> dict[int, tuple[Any, ...]]:
    overloads: dict[int, tuple[Any, ...]] = {}
    for template in builtin_registry.functions[:template_count]:
        implementation = getattr(template, "_overload_func", None)
        if implementation and not _is_versioned(implementation.__module__):
            overloads[id(template.key)] = *overloads.get(id(template.key), ()), implementation
    return overloads


def _list_names(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names in `code` and in its nested functions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_names(constant)


def _is_versioned(module_name: str | None) -> bool:
    """Check for a module in _VERSIONED_PACKAGES, or None: a function that numba generated."""
    return module_name is None or module_name.partition(".")[0] in _VERSIONED_PACKAGES
