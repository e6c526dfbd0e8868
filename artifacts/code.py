"""Digests of the code that can change a stage's result: the definitions that its entry points reach.

A definition counts by its text, and by the definitions that its names stand for. The file that holds it does not count.
"""

import importlib.util
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from r3net.artifacts.digests import digest_bytes, digest_value
from r3net.artifacts.errors import R3NetError, suggestion
from r3net.artifacts.files import read_checked_body, user_cache, write_checked
from r3net.artifacts.syntax import ON_IMPORT, Definition, Dotted, Module, Reference, parse_module

# These lock, copy, log, complain, and find a variant, whose own code is an input of the stages that run it.
# Whatever they do, the result is the same or there is none.
PLUMBING = (
    "r3net.artifacts.cache",
    "r3net.artifacts.checkpoint",
    "r3net.artifacts.code",
    "r3net.artifacts.digests",
    "r3net.artifacts.errors",
    "r3net.artifacts.files",
    "r3net.artifacts.recipe",
    "r3net.artifacts.saving",
    "r3net.artifacts.urls",
    "r3net.registry.importer",
    "r3net.registry.names",
    "r3net.runtime.downloads",
    "r3net.runtime.job",
    "r3net.runtime.processes",
    "r3net.runtime.settings",
    "r3net.training.logger",
)
# A method counts once reached code mentions its name. It always counts if a library may call it: where it has one of
# the names in CALLBACKS, or where it has a decorator, or its class a foreign base, that is not in INERT.
INERT = {
    *("property", "staticmethod", "classmethod", "abc.ABC", "abc.abstractmethod", "contextlib.contextmanager"),
    *("functools.cache", "functools.cached_property", "torch.inference_mode", "torch.nn.Module", "torch.no_grad"),
    *("typing.Generic", "typing.NamedTuple", "typing.Protocol"),
}
CALLBACKS = {
    *("forward", "train", "eval", "to", "apply", "_apply", "state_dict", "load_state_dict", "_load_from_state_dict"),
    *("close", "flush", "keys", "items", "read", "readinto", "seek", "tell", "write"),
}
LINKS = "(links)"
LOOKUPS = {"globals", "eval", "exec", "__import__", "import_module", "modules"}  # these reach names that no code states
MODULE = "*"  # in place of a name, where a module is handed on as a value. Its names then count as methods do.


class CodeEntry(NamedTuple):
    points: Sequence[str]  # the dotted names of functions, and of classes with all their methods
    without: Sequence[str] = ()  # modules that are not followed
    every_method: bool = False  # where a template may call them
    folders: tuple[str, ...] = ()  # with a plug-in's modules
    package: str = ""  # if only this one of those is followed


class Address(NamedTuple):
    module: str
    name: str


@cache
def package_folders() -> dict[str, Path]:
    """Where Python finds them, which in an editable install is not inside `r3net/`. The innermost come first."""
    names = ("r3net.tasks", "r3net.model", "r3net.artifacts", "r3net")
    return {
        name: Path(spec.origin).parent for name in names if (spec := importlib.util.find_spec(name)) and spec.origin
    }


def _file_at(base: Path) -> Path | None:
    return next((path for path in (base / "__init__.py", base.with_suffix(".py")) if path.is_file()), None)


def module_file(module: str, folders: Sequence[str]) -> Path | None:
    """Finds a user's module in one of the folders. A package with no `__init__.py` is known by its folder."""
    top = module.partition(".")[0]
    bases = [Path(folder, *module.split(".")) for folder in folders if top and top != "r3net"]
    if found := next(filter(None, map(_file_at, bases)), None):
        return found
    bare = next(filter(Path.is_dir, bases), None)
    if bare and top == module and (installed := importlib.util.find_spec(top)) and installed.origin:
        return None  # as in Python, a real package comes before a mere folder
    return bare


def _source_file(entry: CodeEntry, module: str) -> Path | None:
    for package, folder in package_folders().items():
        if f"{module}.".startswith(f"{package}."):
            return _file_at(folder.joinpath(*module.removeprefix(package).split(".")))
    return module_file(module, entry.folders) if entry.package in ("", module.partition(".")[0]) else None


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == "r3net"


class Reach:
    """Follows names from the entry points. Definitions are numbered as they are met, and known by their numbers."""

    def __init__(self, entry: CodeEntry, read: Callable[[Path], bytes] = Path.read_bytes) -> None:
        self.skipped, self.read = {*PLUMBING, *entry.without}, read
        self.find, self.module = cache(partial(_source_file, entry)), cache(self._parse)
        self.is_plugin, self.imported = bool(entry.folders), set[str]()
        self.searching: set[tuple[str, Dotted]] = set()  # two modules may take all of each other's names
        self.numbers: dict[Address, int] = {}
        self.places: list[Address] = []
        self.mentions = set(CALLBACKS)
        self.reached: list[tuple[str, str, Definition]] = []  # its module, its name, and itself
        self.links: list[object] = []
        for point in entry.points:
            parts = tuple(point.split("."))
            if not any(place and place.name != ON_IMPORT for place, _ in self._absolute(parts)):
                raise self._not_found(*point.rsplit(".", 1))
            self.links.append(self._link("", Reference(parts, True)))
        entry_points = len(self.places)
        for point in entry.points:
            self._import(tuple(point.split(".")))
        self._follow(entry_points, entry.every_method)

    def _not_found(self, module: str, name: str) -> R3NetError:
        if _is_ours(module) or not self.find(module):
            return R3NetError(f"{module}.{name} has no source, so results can't be cached. Install it again.")
        defined = [name for name in self.module(module).definitions if name != ON_IMPORT]
        return R3NetError(f"{self.find(module)} defines no {name}. {suggestion(name, defined)}")

    def _parse(self, module: str) -> Module:
        path = self.find(module)
        assert path
        try:
            source = self.read(path) if path.is_file() else b""
            return parse_module(source, module if path.stem == "__init__" else module.rpartition(".")[0])
        except SyntaxError as error:
            raise R3NetError(f"{path}, line {error.lineno}: {error.msg}.") from None

    def _absolute(self, parts: Dotted) -> Iterator[tuple[Address | None, Dotted]]:
        """The definition of ours that a dotted name leads to, if any, and the rest of the name."""
        length = 0
        while length < len(parts) and self.find(".".join(parts[: length + 1])):
            length += 1
        module, rest = ".".join(parts[:length]), parts[length:]
        if not module or module in self.skipped:
            yield None, rest
        elif not rest:
            yield Address(module, MODULE), ()
        elif found := list(self._relative(module, rest)):
            yield from found
        elif ON_IMPORT in self.module(module).definitions:  # which may bind it
            yield Address(module, ON_IMPORT), rest
        elif _is_ours(module) and not rest[0].startswith("__") and not self.is_plugin:  # else Python gives the line
            raise self._not_found(module, rest[0])

    def _relative(self, module: str, parts: Dotted) -> Iterator[tuple[Address | None, Dotted]]:
        if parts[0] in self.module(module).definitions:
            yield Address(module, parts[0]), parts[1:]
        for origin in self.module(module).imports.get(parts[0], []):
            if origin != (*module.split("."), parts[0]):  # as in a package's `from . import name`, of no such module
                yield from self._absolute(origin + parts[1:])
        for origin in self.module(module).imports.get("*", []):
            if self.find(starred := ".".join(origin[:-1])) and (starred, parts) not in self.searching:
                self.searching.add((starred, parts))
                found = list(self._relative(starred, parts))
                self.searching.remove((starred, parts))
                yield from found

    def _targets(self, module: str, reference: Reference) -> list[tuple[Address | None, Dotted]]:
        parts, is_absolute = reference
        return list(self._absolute(parts) if is_absolute else self._relative(module, parts)) or [(None, parts)]

    def _number(self, place: Address) -> int:
        if place not in self.numbers:
            self.numbers[place] = len(self.places)
            self.places.append(place)
        return self.numbers[place]

    def _import(self, parts: Dotted) -> None:
        """Counts what runs when this is imported: in it, in the packages above it, and in all that those import."""
        for module in (".".join(parts[:length]) for length in range(1, len(parts) + 1)):
            if module in self.imported or module in self.skipped or not self.find(module):
                continue
            self.imported.add(module)
            parsed = self.module(module)
            for name, definitions in parsed.definitions.items():
                if name == ON_IMPORT or any(self._runs_unnamed(module, one) for one in definitions):
                    self._number(Address(module, name))
            for origin in (origin for origins in parsed.imports.values() for origin in origins):
                self._import(origin)

    def _runs_unnamed(self, module: str, definition: Definition) -> bool:
        """A plug-in's own decorator or `__init_subclass__` may put a definition in a registry."""
        if _is_ours(module):
            return False
        for place, _ in (target for one in definition.decorators for target in self._targets(module, one)):
            if place:
                return True
        bases = [place for one in definition.heritage for place, _ in self._targets(module, one) if place]
        parents = (one for place in bases for one in self.module(place.module).definitions.get(place.name, []))
        return any("__init_subclass__" in dict(parent.methods) for parent in parents)

    def _link(self, module: str, reference: Reference) -> list[object]:
        return [[place and self._number(place), *rest] for place, rest in self._targets(module, reference)]

    def _is_inert(self, module: str, definition: Definition) -> bool:
        for place, rest in (target for one in definition.heritage for target in self._targets(module, one)):
            own = self.module(place.module).definitions.get(place.name, []) if place else []
            if not (all(self._is_inert(place.module, one) for one in own) if place else ".".join(rest) in INERT):
                return False
        return True

    def _add(self, number: int, name: str, definition: Definition) -> None:
        module = self.places[number].module
        self.reached.append((module, name, definition))
        self.mentions |= definition.mentions
        slots = [[self._link(module, reference) for reference in slot] for slot in definition.slots]
        self.links.append([number, definition.text, slots])
        for origin in definition.imports:
            self._import(origin)
        names = {part for slot in definition.slots for reference in slot for part in reference.parts}
        if not _is_ours(module) and names & LOOKUPS:
            for other in sorted({module, *filter(self.find, definition.mentions)}):
                self._number(Address(other, MODULE))

    def _visit(self, number: int, is_whole: bool) -> Iterator[tuple[str, Callable[[], None]]]:
        """Adds a definition. Gives those of its members that count only once they are mentioned, to add then."""
        module, name = self.places[number]
        definitions = self.module(module).definitions
        self._import(tuple(module.split(".")))
        members: list[tuple[str, bool, Callable[[], None]]] = []
        if name == MODULE:
            names = sorted({*definitions, *self.module(module).imports} - {ON_IMPORT, "*"})
            members = [(member, _is_ours(module), partial(self._add_member, number, member)) for member in names]
        for definition in definitions.get(name, []):
            self._add(number, name or "(on import)", definition)
            for method, body in sorted(definition.methods, key=lambda method: method[0]):
                is_inert = self._is_inert(module, definition) and self._is_inert(module, body)
                members.append((method, is_inert, partial(self._add, number, f"{name}.{method}", body)))
        for member, is_inert, add in members:
            if is_whole or member.startswith("__") or not is_inert:
                add()
            else:
                yield member, add

    def _add_member(self, number: int, name: str) -> None:
        self.links.append([number, name, self._link(self.places[number].module, Reference((name,), False))])

    def _follow(self, entry_points: int, every_method: bool) -> None:
        waiting: list[tuple[str, Callable[[], None]]] = []
        done = 0
        while done < len(self.places):
            for number in range(done, done := len(self.places)):
                is_whole = number < entry_points or (every_method and self.places[number].name != MODULE)
                waiting += self._visit(number, is_whole)
            while called := [add for name, add in waiting if name in self.mentions]:
                waiting = [(name, add) for name, add in waiting if name not in self.mentions]
                for add in called:
                    add()


def code_digests(entry: CodeEntry, read: Callable[[Path], bytes] = Path.read_bytes) -> dict[str, str]:
    """Digests the code as the files are on disk now.

    LINKS has the digest of it all; the others, by name, tell what was edited.
    """
    reach, texts = Reach(entry, read), defaultdict(list)
    for _, name, definition in reach.reached:
        names = [[reference.parts[-1] for reference in slot] for slot in definition.slots]
        texts[name].append([definition.text, names])
    short = {name: digest_value(found)[:12] for name, found in sorted(texts.items())}
    return short | {LINKS: digest_value(reach.links)}


def remembered_digests(entries: dict[str, CodeEntry]) -> dict[str, dict[str, str]]:
    """`code_digests` for each name. Parsing is most of a cached run's time, so the same sources are parsed once."""
    read = cache(Path.read_bytes)
    sources = [
        (package, str(path.relative_to(folder)), digest_bytes(read(path)))
        for package, folder in package_folders().items()
        for path in sorted(folder.rglob("[!.]*.py"))
    ]
    memo = user_cache() / "code" / digest_value([entries, sources])[:24]
    with suppress(OSError):
        if body := read_checked_body(memo):
            return dict(json.loads(body))
    found = {name: code_digests(entry, read) for name, entry in entries.items()}
    with suppress(OSError):  # then the next command parses them too
        write_checked(memo, json.dumps(found).encode())
    return found


def is_comparable(code: dict[str, str]) -> bool:
    """Whether a stored recipe's code is listed by definition. Earlier releases listed it otherwise."""
    return LINKS in code
