"""A table of scores, as Markdown, CSV and LaTeX."""

import csv
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from r3net.io.files.tables import as_cell

LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's \\, it would start an argument
    "±": r"$\pm$",
    "×": r"$\times$",
    "Δ": r"$\Delta$",
    "–": "--",
    "“": "``",
    "”": "''",
}
LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}


class Score(NamedTuple):
    mean: float
    sd: float | None = None  # the sample standard deviation over seeds
    decimals: int = 1
    is_best: bool = False

    def __str__(self) -> str:
        return " ± ".join(f"{value:.{self.decimals}f}" for value in (self.mean, self.sd) if value is not None)


def _for_markdown(text: str) -> str:
    return re.sub(r"[\\|<>\[\]*`]", r"\\\g<0>", " ".join(text.split()))


def _for_latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(LATEX))


@dataclass(frozen=True)
class Table:
    title: str
    labels: list[str]  # the headings of the columns of text
    columns: list[str]  # those of the scores
    rows: list[tuple[list[str], list[Score | None]]]
    note: str = ""
    plain: tuple[str, ...] = ()  # the columns that are no mean over seeds

    def texts(self, escape: Callable[[str], str] = str, bold: Callable[[str], str] = str) -> list[list[str]]:
        """The header comes first."""

        def cell(score: Score | None) -> str:
            text = escape(str(score or "–"))
            return bold(text) if score and score.is_best else text

        rows = ([*map(escape, labels), *map(cell, scores)] for labels, scores in self.rows)
        return [list(map(escape, self.labels + self.columns)), *rows]

    def as_markdown(self) -> str:
        header, *rows = self.texts(_for_markdown, "**{}**".format)
        lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
        return "\n".join([f"## {self.title}", "", *lines, "", _for_markdown(self.note), ""])

    def as_latex(self) -> str:
        header, *rows = (" & ".join(row) + r" \\" for row in self.texts(_for_latex, r"\textbf{{{}}}".format))
        layout = "l" * len(self.labels) + "r" * len(self.columns)
        body = [rf"\begin{{tabular}}{{{layout}}}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
        caption = rf"\caption{{{_for_latex(f'{self.title}. {self.note}')}}}"
        return "\n".join([r"\begin{table}", r"\centering", *body, caption, r"\end{table}", ""])

    def as_csv(self) -> str:
        writer = csv.writer(text := io.StringIO())
        parts = [[""] if column in self.plain else [" mean", " sd"] for column in self.columns]
        headings = (column + part for column, own in zip(self.columns, parts, strict=True) for part in own)
        writer.writerow(map(as_cell, [*self.labels, *headings]))
        for labels, scores in self.rows:
            values = ((score or (None, None))[: len(own)] for score, own in zip(scores, parts, strict=True))
            writer.writerow([*map(as_cell, labels), *(value for pair in values for value in pair)])
        return text.getvalue()
