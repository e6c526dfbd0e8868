"""A pair, as a user's reader gives it."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

Location = str | os.PathLike


@dataclass(frozen=True)
class Pair:
    """A path is absolute, or relative to the reader's folder. Checking here puts the reader's line in a message."""

    id: str | int
    before: Location
    after: Location
    captions: Sequence[str] | str
    split: str  # train, val or test
    _: KW_ONLY
    type: str | None = None  # the kind of change; "none" if nothing changed
    group: str | None = None
    mask: Location | None = None

    def __post_init__(self) -> None:
        for name in ("before", "after", *["mask"] * (self.mask is not None)):
            if not isinstance(getattr(self, name), Location):
                raise TypeError(f"a pair's {name} must be a path, and is {getattr(self, name)!r}")
        for name in ("split", *["type"] * (self.type is not None)):
            if not isinstance(getattr(self, name), str):
                raise TypeError(f"a pair's {name} must be text, and is {getattr(self, name)!r}")
        captions = [self.captions] if isinstance(self.captions, str) else list(self.captions)
        if not all(isinstance(caption, str) for caption in captions):
            raise TypeError(f"a pair's captions must be texts, and are {self.captions!r}")
        object.__setattr__(self, "captions", captions)
