"""A module's top-level statements, each reduced to what it does. The result is the same under every Python version."""

import ast
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from typing import Any

# Fields that describe code without being run, or that only some versions of Python have.
IGNORED_FIELDS = {"annotation", "returns", "type_comment", "type_params", "kind", "ctx", "simple"}
SPEAKERS = {"print", "warn", "tqdm"}  # their text goes to a person

Name = tuple[str, str | None]  # a module, and one of its names or all


@dataclass
class Statement:
    text: str = ""
    uses: set[str] = field(default_factory=set)  # names of its own module
    imports: set[Name] = field(default_factory=set)


def _is_text(node: Any) -> bool:
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))


def _imports(node: ast.Import | ast.ImportFrom, package: str) -> list[tuple[str, Name]]:
    """Each name that it binds, and what to."""
    if isinstance(node, ast.Import):
        return [(alias.asname or alias.name.split(".")[0], (alias.name, None)) for alias in node.names]
    anchor = [package.rsplit(".", node.level - 1)[0]] if node.level else []
    module = ".".join([*anchor, *filter(None, [node.module])])
    return [(alias.asname or alias.name, (module, None if alias.name == "*" else alias.name)) for alias in node.names]


def _reduce(node: Any, found: Statement, package: str) -> str:
    if isinstance(node, list):
        kept = (item for item in node if not (isinstance(item, ast.Expr) and isinstance(item.value, ast.Constant)))
        return ",".join(_reduce(item, found, package) for item in kept)
    if not isinstance(node, ast.AST):
        return ascii(node)
    parts = {name: value for name, value in ast.iter_fields(node) if name not in IGNORED_FIELDS}
    if isinstance(node, ast.Name):
        found.uses.add(node.id)
    elif isinstance(node, ast.Import | ast.ImportFrom):
        found.imports.update(name for _, name in _imports(node, package))
    elif isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
        parts["exc"] = node.exc.func
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in SPEAKERS:
        parts["args"] = [argument for argument in node.args if not _is_text(argument)]
        parts["keywords"] = [keyword for keyword in node.keywords if not _is_text(keyword.value)]
    elif isinstance(node, ast.JoinedStr):  # some versions leave empty pieces in an f-string
        parts["values"] = [piece for piece in node.values if getattr(piece, "value", None) != ""]
    filled = ((name, _reduce(value, found, package)) for name, value in sorted(parts.items()) if value is not None)
    return f"{type(node).__name__}({' '.join(f'{name}={text}' for name, text in filled if text)})"


def _bound(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    targets = node.targets if isinstance(node, ast.Assign) else [node.target] if isinstance(node, ast.AnnAssign) else []
    parts = [part for target in targets for part in ast.walk(target)]
    if any(isinstance(part, ast.Attribute | ast.Subscript) for part in parts):
        return []
    return [part.id for part in parts if isinstance(part, ast.Name)]


@cache
def statements(source: bytes, package: str) -> dict[str, list[tuple[int, Statement]]]:
    """Name → the statements that bind it, with their places. Under "" are those that act on import."""
    by_name = defaultdict(list)
    for place, node in enumerate(ast.parse(source).body):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name, origin in _imports(node, package):
                by_name["" if name == "*" else name].append((-1, Statement(f"{name}={origin}", imports={origin})))
            continue
        statement = Statement()
        statement.text = _reduce([node], statement, package)
        for name in _bound(node) or [""]:
            by_name[name].append((place, statement))
    return dict(by_name)
