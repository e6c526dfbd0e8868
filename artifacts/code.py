"""Digests of a module and of all the project's code that it imports, without comments, docstrings or layout."""

import ast
from functools import cache
from pathlib import Path

from artifacts.digests import digest_bytes
from artifacts.errors import R3NetError

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = ("tasks", "model", "artifacts")


def _source_file(module: str) -> Path | None:
    if module.split(".")[0] not in PACKAGES:
        return None
    base = ROOT.joinpath(*module.split("."))
    return next((path for path in (base / "__init__.py", base.with_suffix(".py")) if path.is_file()), None)


def _is_docstring(statement: ast.AST) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


@cache
def _analyse(source: bytes, package: str) -> tuple[str, frozenset[str]]:
    """The digest, and every name that might be an imported module."""
    tree = ast.parse(source)
    imported = {package}
    statements: list[ast.AST] = [tree]
    for node in statements:
        if isinstance(node, ast.Import):
            imported.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            anchor = [package.rsplit(".", node.level - 1)[0]] if node.level else []
            module = ".".join([*anchor, *filter(None, [node.module])])
            imported.update([module, *(f"{module}.{alias.name}" for alias in node.names)])
        for name in ("body", "orelse", "finalbody", "handlers", "cases"):
            block = getattr(node, name, [])
            block[:] = [statement for statement in block if not _is_docstring(statement)]
            statements += block
    # Unlike ast.dump, unparsed text is the same from one Python version to the next.
    return digest_bytes(ast.unparse(tree).encode()), frozenset(imported)


def code_digests(module: str) -> dict[str, str]:
    """File → digest, as the files are on disk now."""
    digests: dict[str, str] = {}
    pending, seen = [module], {module}
    while pending:
        name = pending.pop()
        if path := _source_file(name):
            parent = name.rpartition(".")[0]
            try:
                digest, imported = _analyse(path.read_bytes(), name if path.stem == "__init__" else parent)
            except SyntaxError as error:
                raise R3NetError(f"{path}, line {error.lineno}: {error.msg}.") from None
            digests[path.relative_to(ROOT).as_posix()] = digest
            pending += (imported | {parent}) - seen
            seen |= imported | {parent}
    return dict(sorted(digests.items()))
