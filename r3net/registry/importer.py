"""Imports a user's file, and the modules beside it, into a package of their own.

So two plug-ins may each have a `layers.py`, `sys.path` stays as it is, and an edited file is read again.
"""

import builtins
import importlib
import inspect
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from itertools import count
from types import CodeType, ModuleType
from typing import Any

from r3net.artifacts.code import module_file
from r3net.artifacts.errors import PLUGIN_PACKAGES, PLUGIN_PREFIX, R3NetError, describe, suggestion
from r3net.registry.names import CodeSource

_numbers = count()


def _import(name: str, own: Any = None, local: Any = None, members: Sequence[str] = (), level: int = 0) -> Any:
    """Python's `__import__`, with the user's own modules first, as they are for a script."""
    package, top = (own or {}).get("__name__", "").partition(".")[0], name.partition(".")[0]
    if level or not package.startswith(PLUGIN_PREFIX) or not module_file(top, tuple(sys.modules[package].__path__)):
        return builtins.__import__(name, own, local, members, level)
    module = builtins.__import__(f"{package}.{name}", own, local, members)
    return module if members else sys.modules[f"{package}.{top}"]


class _Loader(SourceFileLoader):
    def get_code(self, name: str) -> CodeType:
        """A .pyc is trusted by its source's size and second, which a quick edit may both keep."""
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
        super().exec_module(module)


class _PluginFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(PLUGIN_PREFIX) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


def _new_package(folders: tuple[str, ...]) -> str:
    if _PluginFinder not in sys.meta_path:
        sys.meta_path.insert(0, _PluginFinder)
    importlib.invalidate_caches()
    spec = ModuleSpec(f"{PLUGIN_PREFIX}{next(_numbers)}", None)
    spec.submodule_search_locations = list(folders)
    sys.modules[spec.name] = module_from_spec(spec)
    return spec.name


@contextmanager
def blaming(source: CodeSource) -> Iterator[None]:
    """Turns an exception of a plug-in into a short message, with its file and line."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if not source.folders or isinstance(error, R3NetError):
            raise
        raise R3NetError(describe(error, place=source.name)) from error


def load_attribute(source: CodeSource) -> Any:
    name = source.module
    if source.folders:
        name = name if source.package else f"{_new_package(source.folders)}.{name}"
        PLUGIN_PACKAGES.add(name.partition(".")[0])
    with blaming(source):
        module = importlib.import_module(name)
    if not hasattr(module, source.attribute):
        defined = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == name]
        raise R3NetError(f"{module.__file__} has no {source.attribute}. {suggestion(source.attribute, defined)}")
    return getattr(module, source.attribute)


def place_of(code: Any) -> str:
    """Says where a function or a class is defined."""
    code = inspect.unwrap(code)
    try:
        return f"{inspect.getsourcefile(code)}, line {inspect.getsourcelines(code)[1]}"
    except (OSError, TypeError):  # it was made at run time
        return repr(code)
