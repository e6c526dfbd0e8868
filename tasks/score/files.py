"""Scores any model's captions from COCO files."""

import re
import sys
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.pairs import UNCHANGED
from r3net.artifacts.scores import WEIGHTLESS
from r3net.tasks.ingest.datasets.clevr_change import DISTRACTOR_SUFFIX, read_types
from r3net.tasks.score.caption_files import read_caption_file
from r3net.tasks.score.corpus import Corpus
from r3net.tasks.score.jars import obstacles, unavailable
from r3net.tasks.score.metrics import as_scores, groups_by_type, score_groups


def _named(ids: Sequence[str], what: str) -> list[str]:
    shown = ", ".join(map(repr, ids[:8])) + (", …" if len(ids) > 8 else "")
    return [f"{len(ids):,} {what}: {shown}"] if ids else []


def _types(ids: Sequence[str], file: Path) -> list[str]:
    known = read_types(file)
    if unknown := [id for id in ids if id.removesuffix(DISTRACTOR_SUFFIX) not in known]:
        raise R3NetError(f"{file} lacks {_named(unknown, 'ids')[0]}. Ids look like 000000.png and 000000.png_n.")
    return [UNCHANGED if id.endswith(DISTRACTOR_SUFFIX) else known[id] for id in ids]


def _bare(id: str) -> str:
    """256.png, 000256.png and 256 name one image."""
    return re.sub(r"^0+(?=\d+(_n)?$)", "", re.sub(r"\.(png|jpe?g|tiff?)(?=(_n)?$)", "", id, flags=re.IGNORECASE))


def _with_ids_of(references: Collection[str], rows: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Spells each prediction's id as its reference does, unless two references could be meant."""
    counts, spelled = Counter(map(_bare, references)), {_bare(id): id for id in references}
    return [(id if id in references or counts[_bare(id)] != 1 else spelled[_bare(id)], text) for id, text in rows]


def score_files(
    predictions: Sequence[Path], references_file: Path, metrics: Sequence[str], types: Path | None, subset: bool
) -> dict[str, Any]:
    """With `subset`, references that have no prediction are left out, and named."""
    rows = [row for path in predictions for row in read_caption_file(path)]
    references: dict[str, list[str]] = {}
    for id, caption in read_caption_file(references_file, dict(rows)):
        references.setdefault(id, []).append(caption)
    captions = dict(rows := _with_ids_of(references, rows))

    missing = _named([id for id in references if id not in captions], "missing (a reference, but no prediction)")
    problems = _named([id for id in captions if id not in references], "extra (a prediction, but no reference)")
    problems += _named([id for id, count in Counter(id for id, _ in rows).items() if count > 1], "repeated")
    if problems or (missing and not subset):
        raise R3NetError(
            "\n  ".join(
                [f"The ids in {', '.join(map(str, predictions))} do not match {references_file}:", *missing, *problems]
            )
            + "\nGive one prediction for each id. --subset allows missing ones."
        )
    if missing:
        print(f"Left out: {missing[0]}", file=sys.stderr)
    blocked = obstacles(metrics)
    for metric, obstacle in blocked.items():
        print(f"{metric.upper()} will be null. {obstacle}", file=sys.stderr)

    ids = [id for id in references if id in captions]
    groups = groups_by_type(_types(ids, types) if types else [None] * len(ids))
    corpus = Corpus.of([captions[id] for id in ids], [references[id] for id in ids], groups)
    scores = score_groups(corpus, [metric for metric in metrics if metric not in blocked])
    if "cider" in metrics and corpus.is_weightless("all"):
        print(f"WARNING: CIDEr is 0 whatever the captions say. {WEIGHTLESS}", file=sys.stderr)
    return as_scores(scores, unavailable(metrics))
