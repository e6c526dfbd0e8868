"""Scores, and captions and references in COCO's formats."""

from pathlib import Path
from typing import Any

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.files import read_json, read_versioned, write_json

FORMAT = 1
SCORES, PAIR_SCORES, CAPTIONS, REFERENCES = FILES = (
    "scores.json",
    "pair_scores.json",
    "captions.json",
    "references.json",
)
SCALE = "All scores are × 100. CIDEr is pycocoevalcap's, which is CIDEr-D."
HEADLINE = ("BLEU-4", "METEOR", "ROUGE-L", "CIDEr", "SPICE")


def write_scores(folder: Path, scores: dict[str, Any], by_pair: dict[str, dict[str, Any]]) -> None:
    write_json(folder / SCORES, {"format": FORMAT, "scale": SCALE, **scores})
    write_json(folder / PAIR_SCORES, {"format": FORMAT, "scale": SCALE, "pairs": by_pair}, indent=None)


def read_scores(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / SCORES, FORMAT)


def read_pair_scores(folder: Path) -> dict[str, dict[str, Any]]:
    return dict(read_versioned(folder / PAIR_SCORES, FORMAT)["pairs"])


def groups_of(scores: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The groups that have pairs, under the names that tables show."""
    groups = {name: scores[name] for name in ("all", "changed", "unchanged") if scores[name]}
    return groups | {f"type: {name}": group for name, group in scores["by_type"].items()}


def write_coco(folder: Path, captions: dict[str, str], references: dict[str, list[str]]) -> None:
    write_json(folder / CAPTIONS, [{"image_id": id, "caption": caption} for id, caption in captions.items()])
    rows = [(id, caption) for id, group in references.items() for caption in group]
    annotations = [{"image_id": id, "id": number, "caption": caption} for number, (id, caption) in enumerate(rows)]
    about = {"info": {"format": FORMAT}, "licenses": [], "type": "captions"}
    write_json(folder / REFERENCES, about | {"images": [{"id": id} for id in references], "annotations": annotations})


def read_coco(path: Path) -> list[tuple[str, str]]:
    """(id, caption) for each row of a results file or an annotations file."""
    content = read_json(path)
    rows = content.get("annotations") if isinstance(content, dict) else content
    if not isinstance(rows, list) or not rows:
        raise R3NetError(
            f'{path} has no captions. Expected a list of {{"image_id", "caption"}}, alone or as "annotations".'
        )
    for number, row in enumerate(rows, 1):
        if not (
            isinstance(row, dict) and isinstance(row.get("image_id"), str | int) and isinstance(row.get("caption"), str)
        ):
            raise R3NetError(f'{path}, entry {number}: expected an "image_id" and a "caption" as text. Mend the entry.')
    return [(str(row["image_id"]), row["caption"]) for row in rows]
