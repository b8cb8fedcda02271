"""The package's classes have names of their own and docstrings, and its imports form no cycle."""

import ast
from collections import Counter
from graphlib import TopologicalSorter

import grimp

from tests.manual import ROOT

CLASSES = [
    (file, node)
    for file in sorted(ROOT.glob("pipeline/**/*.py"))
    for node in ast.walk(ast.parse(file.read_text("utf-8")))
    if isinstance(node, ast.ClassDef)
]


def test_no_two_classes_share_a_name():
    counts = Counter(node.name.lstrip("_") for _, node in CLASSES)
    assert counts["Fit"] == 1
    assert [name for name, count in counts.items() if count > 1] == []


def test_every_class_has_a_docstring():
    assert [f"{file}: {node.name}" for file, node in CLASSES if not ast.get_docstring(node)] == []


def test_no_module_imports_itself_through_others():
    """Imports inside functions count, and so do those that only mypy follows."""
    graph = grimp.build_graph("pipeline", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # a cycle raises, and is named
    assert order.index("pipeline.errors") < order.index("pipeline.run")


def test_every_folder_of_the_package_has_one_of_tests():
    folders = [file.parent.name for file in ROOT.glob("pipeline/*/__init__.py")]
    assert "data" in folders
    assert [name for name in folders if not any(ROOT.glob(f"tests/{name}/**/test_*.py"))] == []
