"""Finds the file that a user's table names, though another system spelled it differently."""

import os
import posixpath
from collections import defaultdict
from pathlib import Path

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.saving import folded

LONGEST_PATH = 1024


class Finder:
    """Lists each folder at most once."""

    def __init__(self, folder: Path) -> None:
        self.folder = os.fspath(folder)
        self.listings: dict[str, dict[str, list[str]]] = {}

    def _alike(self, parent: str, name: str) -> list[str]:
        if parent not in self.listings:
            self.listings[parent], place = defaultdict(list), os.path.join(self.folder, parent)
            for found in sorted(os.listdir(place)) if os.path.isdir(place) else []:
                self.listings[parent][folded(found)].append(found)
        return self.listings[parent].get(folded(name), [])

    def _respelled(self, path: str) -> str:
        parent, name = posixpath.split(path)
        if not name or os.path.lexists(os.path.join(self.folder, path)):
            return path
        alike = self._alike(parent := self._respelled(parent), name)
        if len(alike) > 1 and name not in alike:
            raise R3NetError(f"{path} could mean {alike[0]} or {alike[1]}. Write it as the file's name is.")
        return posixpath.join(parent, alike[0] if len(alike) == 1 else name)

    def __call__(self, path: str) -> str:
        """The path as it is on the disk, or as it was given if nothing fits."""
        if len(path) > LONGEST_PATH or os.path.lexists(os.path.join(self.folder, path)):
            return path
        return self._respelled(os.path.expanduser(path))


def with_home(name: str | os.PathLike) -> Path:
    """A shell leaves the ~ of a quoted path, or of --mask=~/mask.png, as it is."""
    text = os.fsdecode(name)
    return Path(text if os.path.lexists(text) else os.path.expanduser(text))
