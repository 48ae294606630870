"""Packages import from each other only through their export lists."""

import ast
import importlib
from pathlib import Path

import skcolor

ROOT = Path(skcolor.__file__).parent


def test_packages_import_only_exported_names():
    violations = []
    for path in ROOT.rglob("*.py"):
        own_package = path.relative_to(ROOT).parts[0]
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("skcolor."):
                _, package, *submodules = node.module.split(".")
                exports = importlib.import_module(f"skcolor.{package}").__all__
                is_exported = not submodules and all(alias.name in exports for alias in node.names)
                if package != own_package and not is_exported:
                    violations.append(f"{path.name}: {ast.unparse(node)}")
    assert violations == []
