"""Judges the values of all of a dataset's masks together, since one mask alone may be all change or all background."""

from collections import Counter
from pathlib import Path

from r3net.artifacts.errors import R3NetError
from r3net.io.pictures.masks import COLOUR, value_text

SHOWN_VALUES = 12
SURELY_BACKGROUND = 2 / 3  # of all labelled pixels
VOID = (255, 65535, -1, -9999)  # what datasets write for "ignore"
LARGEST_CLASS = 100


class MaskSurvey:
    def __init__(self, names: dict[float, str]) -> None:
        """`names` are from `--mask-classes`."""
        self.names = names
        self.counts: Counter[float] = Counter()
        self.examples: dict[float, Path] = {}
        self.uniform: set[float] = set()  # the values that fill some mask
        self.void: float | None = None  # one that lies beside class numbers in some mask

    def add(self, path: Path, counts: Counter[float]) -> None:
        self.counts.update(counts)
        for value in counts:
            self.examples.setdefault(value, path)
        self.uniform |= set(counts) if len(counts) == 1 else set()
        if any(0 < value <= LARGEST_CLASS and value == int(value) for value in counts):
            self.void = next((value for value in VOID if value in counts), self.void)

    def _shares(self, values: list[float]) -> str:
        shown = [f"{value_text(value)} ({self.counts[value] / self.counts.total():.1%})" for value in values]
        more = len(shown) - SHOWN_VALUES
        return ", ".join(shown[:SHOWN_VALUES]) + f" and {more:,} more" * (more > 0)

    def _flag(self, names: dict[float, str]) -> str:
        """With `names`, and a class for each other value."""
        others = sorted(self.counts.keys() - names.keys())[:SHOWN_VALUES]
        is_alone = len(others) == 1 and not self.names
        stand_ins = {
            value: "change" if is_alone else f"class{place if value >= COLOUR else value_text(value)}"
            for place, value in enumerate(others, 1)
        }
        items = [f"{value_text(value)}={name}" for value, name in sorted((names | stand_ins).items())]
        return f'--mask-classes "{",".join(items)}"'

    def verdict(self) -> list[str]:
        """Warnings. What is almost surely wrong is refused."""
        if self.names:
            if unnamed := sorted(self.counts.keys() - self.names.keys()):
                raise R3NetError(
                    f"The masks have values that --mask-classes does not name: {self._shares(unnamed)}, as in "
                    f"{self.examples[unnamed[0]]}. Name each value, as in {self._flag(self.names)}."
                )
            return []
        values = sorted(self.counts)
        if not any(values):
            return []
        void = {} if self.void is None else {self.void: "ignore"}
        [(commonest, count)] = Counter({v: self.counts[v] for v in values if v not in void}).most_common(1)
        share, found = count / self.counts.total(), f"The masks have the values {self._shares(values)}"
        if commonest != 0 and (share > 0.5 or 0 not in self.counts):
            cure = f"If {value_text(commonest)} is the background, add {self._flag({commonest: 'none'} | void)}."
            marked = 1 - self.counts[0] / self.counts.total()
            problem = f"{found}. With all but 0 as change, {marked:.0%} of their pixels would have changed."
            is_sure = share > SURELY_BACKGROUND or (commonest in self.uniform and 0 not in self.uniform)
            if is_sure or void or 0 not in self.counts:
                confirm = f" If that is right, add {self._flag({0: 'none'} | void)}." * (0 in self.counts)
                raise R3NetError(f"{problem} See {self.examples[commonest]}. {cure}{confirm}")
            return [f"{problem} {cure}"]
        if self.void is not None:
            raise R3NetError(
                f"{found}. Beside class numbers, as in {self.examples[self.void]}, {value_text(self.void)} usually "
                f'means "ignore", but it would count as change. Say what each means: {self._flag({0: "none"} | void)}.'
            )
        if len(values) > 2:
            flag = self._flag({0: "none"})
            return [
                f"{found}, and all but 0 count as one kind of change. "
                f'If they are classes, or one means "ignore", add {flag}.'
            ]
        return []
