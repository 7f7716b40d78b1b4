"""A package is used through its `__init__`. `make lint` checks the direction of imports."""

import ast

import pytest

from tests.helpers import ROOT


def private_imports(source, package):
    """What `source`, which is in `package`, takes from behind the interface of another one."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                path = ".".join(filter(None, (getattr(node, "module", ""), alias.name)))
                root, other, *inside = [*path.split("."), ""]
                if (
                    root == "fastak"
                    and other != package
                    and any(p[:1] == "_" and p[:2] != "__" for p in inside)
                ):
                    yield path


def test_no_package_reaches_into_another():
    files = sorted((ROOT / "fastak").rglob("*.py"))
    found = [
        f"{file.relative_to(ROOT)}: {path}"
        for file in files
        for path in private_imports(file.read_text(), file.relative_to(ROOT).parts[1])
    ]
    assert len(files) > 100
    assert found == []


@pytest.mark.parametrize(
    "line",
    [
        "from fastak.data._read import read",
        "from fastak.data import _read",
        "import fastak.data._read",
    ],
)
def test_a_private_import_is_seen(line):
    assert list(private_imports(line, "blocks"))
    assert not list(private_imports(line, "data"))
