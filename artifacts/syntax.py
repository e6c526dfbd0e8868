"""A module's definitions, each reduced to what it does. The result is the same under every Python version."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

# Fields that describe code without being run, or that only some versions of Python have.
IGNORED_FIELDS = {"annotation", "returns", "type_comment", "type_params", "kind", "ctx", "simple"}
NO_FIELD = re.compile(r"\b(ClassVar|InitVar|KW_ONLY)\b")  # the annotations that change what a dataclass does
SPEAKERS = {"print", "warn", "tqdm"}  # their text goes to a person
SLOT = "§"  # stands for a name from outside the definition; all other text is ASCII
ON_IMPORT = ""

Dotted = tuple[str, ...]
Function = ast.FunctionDef | ast.AsyncFunctionDef
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Scope = dict[str, list[Dotted]]  # a function's own names, and what it imports as each


class Reference(NamedTuple):
    parts: Dotted  # such as ("bundle", "FILES")
    is_absolute: bool  # else its first part is a name of the module that holds it


@dataclass
class Definition:
    """A top-level statement, or a method."""

    text: str = ""
    slots: list[list[Reference]] = field(default_factory=list)  # what each SLOT may stand for
    mentions: set[str] = field(default_factory=set)  # attributes and strings, by which methods are called
    heritage: list[Reference] = field(default_factory=list)  # a class's bases, or a method's decorators
    decorators: list[Reference] = field(default_factory=list)
    imports: list[Dotted] = field(default_factory=list)  # inside it
    methods: list[tuple[str, "Definition"]] = field(default_factory=list)


@dataclass
class Module:
    definitions: dict[str, list[Definition]]  # by the names that they bind, or under ON_IMPORT
    imports: Scope


def _is_text(node: Any) -> bool:
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))


def _does_nothing(node: Any) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    is_for_mypy = isinstance(node, ast.If) and _dotted(node.test) == ("TYPE_CHECKING",) and not node.orelse
    is_script = isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'" and not node.orelse
    return is_docstring or is_for_mypy or is_script


def _dotted(node: Any) -> Dotted | None:
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return (*owner, node.attr)
    return (node.id,) if isinstance(node, ast.Name) else None


def _in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """All that is below them, but not inside another function, class or comprehension."""
    for node in nodes:
        if not _does_nothing(node):
            yield node
            if not isinstance(node, Function | ast.Lambda | ast.ClassDef | Comprehension):
                yield from _in_scope(ast.iter_child_nodes(node))


def _imports(nodes: Iterable[ast.AST], package: str) -> Scope:
    bound: Scope = defaultdict(list)
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                parts = tuple(alias.name.split("."))
                bound[alias.asname or parts[0]].append(parts if alias.asname else parts[:1])
                if parts[1:] and not alias.asname:
                    bound[alias.name].append(parts)  # under no name that code can use, but it is run
        elif isinstance(node, ast.ImportFrom):
            anchor = package.rsplit(".", node.level - 1)[0].split(".") if node.level and package else []
            for alias in node.names:
                origin = (*anchor, *filter(None, (node.module or "").split(".")), alias.name)
                bound[alias.asname or alias.name].append(origin)
    return dict(bound)


def _stored(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, Function | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


class _Reducer:
    def __init__(self, package: str) -> None:
        self.package, self.found = package, Definition()

    def define(self, node: ast.stmt) -> Definition:
        """A class's methods become definitions of their own."""
        found, omitted = self.found, []
        if isinstance(node, ast.ClassDef):
            heritage = [base.value if isinstance(base, ast.Subscript) else base for base in node.bases]
            heritage += [keyword.value for keyword in node.keywords]
            others = [statement for statement in node.body if not isinstance(statement, Function)]
            omitted = [method for method in node.body if isinstance(method, Function)]
            found.methods = [(method.name, _Reducer(self.package).define(method)) for method in omitted]
            found.mentions |= {part.id for part in _in_scope(others) if isinstance(part, ast.Name)}
            found.text = self._fields(node, {}, body=self.reduce(others, {}))
        else:
            decorators = node.decorator_list if isinstance(node, Function) else []
            heritage = [one.func if isinstance(one, ast.Call) else one for one in decorators]
            found.text = self.reduce(node, {})
        decorating = (one.func if isinstance(one, ast.Call) else one for one in getattr(node, "decorator_list", []))
        found.decorators = [Reference(parts, False) for parts in map(_dotted, decorating) if parts]
        found.heritage = [Reference(_dotted(one) or ("?",), False) for one in heritage]
        return found

    def reduce(self, node: Any, scope: Scope) -> str:
        if isinstance(node, list):
            return ",".join(self.reduce(item, scope) for item in node if not _does_nothing(item))
        if not isinstance(node, ast.AST):
            if isinstance(node, str) and node.isidentifier():  # an attribute, or text that `getattr` may get
                self.found.mentions.add(node)
            return ascii(node)
        if parts := _dotted(node):
            return self._name(parts, scope)
        if isinstance(node, ast.Import | ast.ImportFrom):  # what it binds is followed where it is used
            self.found.imports += [origin for origins in _imports([node], self.package).values() for origin in origins]
            return "Import"
        if isinstance(node, ast.AnnAssign) and (kind := NO_FIELD.search(ast.unparse(node.annotation))):
            return kind[0] + self._fields(node, scope)
        if isinstance(node, Function | ast.Lambda):
            return self._function(node, scope)
        if isinstance(node, Comprehension):
            own: Scope = scope | {name: [] for name in _stored(_in_scope(one.target for one in node.generators))}
            return self.reduce(node.generators[0].iter, scope) + self._fields(node, own)
        if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
            return self._fields(node, scope, exc=self.reduce(node.exc.func, scope))
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in SPEAKERS:
            arguments = [one for one in node.args if not _is_text(one)]
            keywords = [one for one in node.keywords if not _is_text(one.value)]
            return f"{node.func.id}({self.reduce([*arguments, *keywords], scope)})"
        if isinstance(node, ast.JoinedStr):  # some versions leave empty pieces in an f-string
            return f"f({self.reduce([piece for piece in node.values if getattr(piece, 'value', None) != ''], scope)})"
        return self._fields(node, scope)

    def _name(self, parts: Dotted, scope: Scope) -> str:
        self.found.mentions.update(parts[1:])
        if parts[0] not in scope:
            self.found.slots.append([Reference(parts, False)])
        elif origins := scope[parts[0]]:
            self.found.slots.append([Reference(origin + parts[1:], True) for origin in origins])
        else:
            return ascii(".".join(parts))
        return SLOT

    def _function(self, node: Function | ast.Lambda, scope: Scope) -> str:
        inside = list(_in_scope(node.body if isinstance(node.body, list) else [node.body]))
        arguments = [one.arg for one in ast.iter_child_nodes(node.args) if isinstance(one, ast.arg)]
        own: Scope = scope | {name: [] for name in (*arguments, *_stored(inside))} | _imports(inside, self.package)
        for name in (name for one in inside if isinstance(one, ast.Global) for name in one.names):
            own.pop(name, None)
        return self._fields(node, scope, body=self.reduce(node.body, own))

    def _fields(self, node: ast.AST, scope: Scope, **reduced: str) -> str:
        """Slots are numbered as they are met, so what is reduced already comes first."""
        texts = dict(reduced)
        for name, value in sorted(ast.iter_fields(node)):
            if name not in IGNORED_FIELDS and name not in reduced and value is not None:
                is_binding = isinstance(value, str) and name in ("name", "arg")
                texts[name] = ascii(value) if is_binding else self.reduce(value, scope)
        return f"{type(node).__name__}({' '.join(f'{name}={text}' for name, text in texts.items() if text)})"


def _bound(node: ast.stmt) -> list[str]:
    if isinstance(node, Function | ast.ClassDef):
        return [node.name]
    targets = (
        node.targets
        if isinstance(node, ast.Assign)
        else [node.target]
        if isinstance(node, ast.AnnAssign | ast.AugAssign)
        else []
    )
    parts = [part for target in targets for part in ast.walk(target)]
    return [] if any(isinstance(part, ast.Attribute | ast.Subscript) for part in parts) else list(_stored(parts))


@cache
def parse_module(source: bytes, package: str) -> Module:
    body, definitions = ast.parse(source).body, defaultdict(list)
    for node in body:
        if not isinstance(node, ast.Import | ast.ImportFrom) and not _does_nothing(node):
            definition = _Reducer(package).define(node)
            for name in _bound(node) or [ON_IMPORT]:
                definitions[name].append(definition)
    return Module(dict(definitions), _imports(_in_scope(body), package))
