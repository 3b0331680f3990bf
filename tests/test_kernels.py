"""Numba's cache notices a change in a kernel's own file only. What a kernel takes from another would go stale."""

import ast
import os
from pathlib import Path

import streamid
from streamid.kernel_cache import forget_stale_kernels

PACKAGE = Path(streamid.__file__).parent


def borrowed_names(source):
    """(kernel, name) for each name from elsewhere in the package that a kernel's body uses."""
    tree = ast.parse(source)
    imported = {
        alias.asname or alias.name
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and (node.level or node.module.startswith("streamid"))
        for alias in node.names
    }
    return {
        (function.name, node.id)
        for function in ast.walk(tree)
        if isinstance(function, ast.FunctionDef)
        and any(
            "jit" in ast.unparse(decorator) or "kernel" in ast.unparse(decorator)
            for decorator in function.decorator_list
        )
        for statement in function.body
        for node in ast.walk(statement)
        if isinstance(node, ast.Name) and node.id in imported
    }


def test_a_borrowed_constant_is_found_and_an_annotation_is_not():
    source = "from streamid.a import WIDTH, Floats\n@njit(cache=True)\ndef f(x: Floats):\n    return x[:WIDTH]"
    assert borrowed_names(source) == {("f", "WIDTH")}


def test_no_kernel_uses_a_constant_or_a_kernel_of_another_file():
    found = {str(path.relative_to(PACKAGE)): borrowed_names(path.read_text()) for path in PACKAGE.rglob("*.py")}
    assert {path: names for path, names in found.items() if names} == {}


def test_an_upgrade_forgets_the_kernels_of_the_files_that_it_replaced(tmp_path):
    cache = tmp_path / "__pycache__"
    cache.mkdir()
    times = {"replaced.py": 300, "kept.py": 100, "__pycache__/replaced.f-1.py311.nbi": 200}
    for name, time in (times | {"__pycache__/kept.f-1.py311.nbi": 200}).items():
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time, time))
    forget_stale_kernels(tmp_path)
    assert [index.name for index in cache.iterdir()] == ["kept.f-1.py311.nbi"]
