"""From what a user names to where its code lies. It imports none of that code."""

import importlib.util
import os
import re
from collections.abc import Collection
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from r3net.artifacts.code import CodeEntry, module_file
from r3net.artifacts.errors import R3NetError, suggestion

PAPER_VARIANTS = {
    "baseline": "r3net.model.paper.network:Baseline",
    "rrm": "r3net.model.paper.network:WithoutRelation",
    "r3net": "r3net.model.paper.network:WithoutSkeleton",
    "r3net_ssp": "r3net.model.paper.network:R3Net",
}
# These have the paper's decoder, and their settings are flags.
LSTM_VARIANTS = PAPER_VARIANTS | {
    "r3net_plus": "r3net.model.additions.plus:R3NetPlus",
    "r3net_photo": "r3net.model.additions.photo:R3NetPhoto",
}
VARIANTS = LSTM_VARIANTS | {"transformer": "r3net.model.additions.transformer:TransformerCaptioner"}
INTERFACE = "r3net.model.interface"
INSTALLED = ("site-packages", "dist-packages")


class CodeSource(NamedTuple):
    name: str  # for model folders and reports, so without the file's folder
    address: str  # finds it again, from any folder
    module: str
    attribute: str
    folders: tuple[str, ...] = ()  # in which its module, and the user's other modules, lie
    package: str = ""  # the one package there that is its own, if it is installed

    def code_entry(self) -> CodeEntry:
        """Gives the entry for a variant. It is handed these classes, and calls their methods without naming them."""
        points = [f"{self.module}.{self.attribute}", *(f"{INTERFACE}.{name}" for name in ("ImagePairs", "Encoded"))]
        return CodeEntry(points, every_method=True, folders=self.folders, package=self.package)


def registered(flag: str) -> dict[str, str]:
    """The short names that installed packages give to their variants or datasets."""
    return {point.name: f"{point.module}:{point.attr}" for point in metadata.entry_points(group=f"r3net.{flag}s")}


def _in_file(flag: str, path: str, attribute: str) -> CodeSource:
    file = Path(os.path.abspath(os.path.expanduser(path)))
    if not os.path.isfile(file):
        raise R3NetError(f"--{flag}: {path} is not a file. Check the path.")
    if "." in file.stem or file.stem in ("r3net", "__init__"):
        raise R3NetError(f"--{flag}: Python can't import a file called {file.name} on its own. Rename it.")
    outside = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    folders = tuple(dict.fromkeys([str(file.parent), str(outside)]))  # the second is for a file inside a package
    return CodeSource(f"{file.name}:{attribute}", f"{file}:{attribute}", file.stem, attribute, folders)


def _in_module(flag: str, name: str, target: str) -> CodeSource:
    module, _, attribute = target.partition(":")
    top = module.partition(".")[0]
    if top == "r3net":
        return CodeSource(name, name, module, attribute)
    spec = importlib.util.find_spec(top)
    places = [*(spec.submodule_search_locations or [spec.origin or ""])] if spec else []
    for folder in [*(Path(place).parent for place in places), Path.cwd()]:
        if module_file(module, (str(folder),)):
            return CodeSource(name, name, module, attribute, (str(folder),), top * (folder.name in INSTALLED))
    raise R3NetError(f"--{flag}: the module {module} was not found. Install it, or name its file, as FILE.py:NAME.")


def find_source(flag: str, text: str, built_in: Collection[str]) -> CodeSource:
    """`flag` is "variant" or "dataset". `text` is not among `built_in`, which serve only to mend a typing error."""
    place, _, attribute = text.rpartition(":")
    if place.endswith(".py") and attribute.isidentifier():
        return _in_file(flag, place, attribute)
    if re.fullmatch(r"\w+(\.\w+)*", place) and attribute.isidentifier():
        return _in_module(flag, text, text)
    if text in (known := registered(flag)):
        return _in_module(flag, text, known[text])
    if ".py" in text:
        raise R3NetError(f"--{flag} can't be {text}. Add the name of its class or function, as in FILE.py:NAME.")
    hint = suggestion(text, [*built_in, *known])
    raise R3NetError(f"--{flag} can't be {text}. {hint} Or name your own, as FILE.py:NAME or package.module:NAME.")


def variant_source(text: str) -> CodeSource:
    if (name := text.lower()) in VARIANTS:
        return _in_module("variant", name, VARIANTS[name])
    return find_source("variant", text, VARIANTS)


def is_known_variant(name: str) -> bool:
    """Whether a model folder may name it, and have it imported."""
    known = registered("variant") if name not in VARIANTS else VARIANTS
    return name in known or name in known.values()
