"""Imports inside the package run one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import skflexsurv

ROOT = Path(skflexsurv.__file__).parent
# A part may import only itself and the parts on earlier lines.
LAYERS = [
    {"_typing", "_threads", "_progress", "_parallel", "exceptions"},
    {"_blocks", "_logs", "_roots"},
    {"families", "_sampling"},
    {"_data"},
    {"_model", "_nonparametric"},
    {"_storage"},
    {"_prediction", "_assessment"},
    {"_estimators"},
    {"_comparison", "distributions"},
    {"_ensembles"},
    {"metrics", "plotting", "datasets"},
]


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            for alias in node.names:
                full = f"{node.module}.{alias.name}"
                yield full if full in MODULES else node.module


MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    ): path
    for path in ROOT.rglob("*.py")
}
IMPORTS = {
    name: set(imported_modules(path)) & set(MODULES) for name, path in MODULES.items()
}


def test_no_part_imports_a_later_one():
    level = {part: number for number, parts in enumerate(LAYERS) for part in parts}
    assert {name.split(".")[1] for name in MODULES if "." in name} == set(level)
    for name in MODULES.keys() - {"skflexsurv"}:
        for other in IMPORTS[name]:
            own, used = (module.split(".")[1] for module in (name, other))
            assert own == used or level[used] < level[own], f"{name} imports {other}"


def test_no_modules_import_each_other():
    assert set(TopologicalSorter(IMPORTS).static_order()) == set(MODULES)
