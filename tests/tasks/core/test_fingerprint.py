import ast
import json
import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdc.tasks.core.fingerprint import PACKAGE, Code
from sdc.tasks.core.syntax import read_syntax
from sdc.tasks.studies import BUILT_IN
from sdc.tasks.training.plan import training_fingerprint
from support import command, copy_package, edit, write_files

# What Python really imports, in a process that does as a worker does.
IMPORTED = """
import importlib, json, sys
import sdc.tasks.training.worker, sdc.tasks.training.stacks
def ours(): return {k: x.__file__ for k, x in sys.modules.items() if k.split(".")[0] == "sdc"}
shared, found = ours(), {}
for study in sys.argv[1:]:
    importlib.import_module(f"sdc.tasks.studies.{study}.training")
    found[study] = [*ours().values()]
    for name in ours().keys() - shared:
        del sys.modules[name]
        parent, _, last = name.rpartition(".")
        vars(sys.modules.get(parent, json)).pop(last, None)
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def imported():
    return json.loads(command(None, sys.executable, "-c", IMPORTED, *BUILT_IN))


@pytest.fixture
def package(tmp_path):
    return copy_package(tmp_path)


def redocumented(text):
    """Without its comments or its layout, and with other docstrings."""
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body[: bool(ast.get_docstring(node))] = ast.parse("'Another.'").body
    return f"# A comment.\n{ast.unparse(tree)}\n"


@pytest.mark.parametrize("study", BUILT_IN)
def test_each_module_that_training_imports_counts_and_its_comments_do_not(package, imported, study):
    def fingerprint():
        return training_fingerprint(study, Code(package=package))

    before = fingerprint()
    assert before == training_fingerprint(study, Code())
    files = [package / os.path.relpath(file, PACKAGE) for file in imported[study]]
    assert package / "tasks/training/task.py" in files
    for file in files:
        file.write_text(redocumented(file.read_text()))
    assert fingerprint() == before
    for file in files:
        text = file.read_text()
        file.write_text(f"{text}edited = True\n")
        assert fingerprint() != before, file
        file.write_text(text)


def test_the_rest_of_the_package_does_not(package):
    before = training_fingerprint("mosaic", Code(package=package))
    others = [
        "flows",
        "tasks/report",
        "tasks/scoring",
        "tasks/stages",
        "tasks/params",
        "models/vqa",
    ]
    files = [file for folder in others for file in (package / folder).rglob("*.py")]
    files += [package / f"tasks/{x}.py" for x in ("studies/mosaic/scoring", "metrics/measures")]
    for file in files:
        file.write_text("edited = True\n")
    edit(package / "tasks/core/version.py", '"0', '"9')
    assert training_fingerprint("mosaic", Code(package=package)) == before


@pytest.mark.parametrize(
    ("start", "file"),
    [
        ("datasets.backbone", "models/shared/feature_grid.py"),  # behind the feature cache
        ("studies.captioning.data", "tasks/studies/captioning/data/words.csv"),
        ("studies.mosaic.figures", "tasks/studies/mosaic/presets.yaml"),
        ("stages.report", "tasks/report/templates/blocks.html"),
    ],
)
def test_what_other_stages_read_counts_for_them(package, start, file):
    before = Code(package=package).fingerprint(f"sdc.tasks.{start}")
    (package / file).write_text(f"{(package / file).read_text()}edited = True\n")
    assert Code(package=package).fingerprint(f"sdc.tasks.{start}") != before


@pytest.mark.parametrize(
    ("line", "file", "counts"),
    [
        ("def f():\n    import helper", "plugins/helper.py", True),
        ("import importlib; importlib.import_module('lab.part')", "path/lab/part.py", True),
        ("import lab", "path/lab/part.py", False),
        ("from lab import part", "path/lab/part.py", True),
        ("from lab.part import *", "path/alone.py", True),
        ("import installed", "site-packages/installed.py", False),
        ("TABLE = 'inputs/table.csv'", "inputs/table.csv", True),
        ("import sdc as bench; bench.Pooling", "sdc/models/pooling/aggregators.py", True),
        ("import sdc; sdc.register_loss", "sdc/models/pooling/aggregators.py", False),
        ("from sdc.study import Figures", "sdc/tasks/report/plots.py", True),
        ("from sdc.study import Batch", "sdc/tasks/report/plots.py", False),
    ],
)
def test_what_a_plugin_imports_is_followed(tmp_path, package, monkeypatch, line, file, counts):
    files = {"plugins/mine.py": line.encode(), "path/lab/part.py": b"import alone\n"}
    empty = ("plugins/helper.py", "path/lab/__init__.py", "path/alone.py", "inputs/table.csv")
    write_files(tmp_path, files | dict.fromkeys((*empty, "site-packages/installed.py"), b""))
    for folder in ("path", "site-packages"):
        monkeypatch.syspath_prepend(tmp_path / folder)

    def fingerprint():
        code = Code(tmp_path, package)
        return code.fingerprint(code.plugin("plugins/mine.py"))

    before = fingerprint()
    (tmp_path / file).write_text(f"{(tmp_path / file).read_text()}edited = True\n")
    assert (fingerprint() != before) == counts


ATOMS = st.sampled_from(["a", "1", "1.0", "True", "None", "''", "'1'", "b'1'", "()", "[]", "{}"])
FORMS = [
    "f({})",
    "({}, {})",
    "[{}, {}]",
    "({})[{}:]",
    "({})[:{}]",
    "{{**({}), {}: 0}}",
    "({} - {})",
]
EXPRESSIONS = st.recursive(
    ATOMS, lambda parts: st.builds(str.format, st.sampled_from(FORMS), parts, parts), max_leaves=4
)


@given(st.lists(EXPRESSIONS, min_size=2, max_size=30))
def test_programs_share_a_digest_only_if_they_share_a_tree(expressions):
    programs = [f"x = {x}".encode() for x in expressions]
    pairs = {(ast.dump(ast.parse(x)), read_syntax(x).digest) for x in programs}
    assert len(pairs) == len({tree for tree, _ in pairs}) == len({digest for _, digest in pairs})


def test_a_digest_is_the_same_in_every_python():
    """Python 3.11 and 3.13 both gave this one."""
    source = b"class A:\n    def f(self, *, x=u'a'): return f'{x!r:>{x}}' 'b', g()"
    assert read_syntax(source).digest[:16] == "8dace491a4443c6f"
