"""Scores, and captions and references in COCO's formats."""

from pathlib import Path
from typing import Any

from r3net.artifacts.files import read_json, read_versioned, write_json

FORMAT = 1
SCORES, PAIR_SCORES, CAPTIONS, REFERENCES = FILES = (
    "scores.json",
    "pair_scores.json",
    "captions.json",
    "references.json",
)
WARNINGS = "warnings.json"
SCALE = "All scores are × 100. CIDEr is pycocoevalcap's, which is CIDEr-D. METEOR is the METEOR 1.5 jar, not NLTK's."
WEIGHTLESS = "It weighs a phrase by how few pairs' references have it, so it needs pairs whose references differ."
HEADLINE = ("BLEU-4", "METEOR", "ROUGE-L", "CIDEr", "SPICE")
S_STAR = "S*m"
REGION_COLUMNS = ("precision", "recall", "F1", "IoU", "mAP")


def write_scores(folder: Path, scores: dict[str, Any], by_pair: dict[str, dict[str, Any]]) -> None:
    write_json(folder / SCORES, {"format": FORMAT, "scale": SCALE, **scores})
    write_json(folder / PAIR_SCORES, {"format": FORMAT, "scale": SCALE, "pairs": by_pair}, indent=None)


def read_scores(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / SCORES, FORMAT)


def read_pair_scores(folder: Path) -> dict[str, dict[str, Any]]:
    return dict(read_versioned(folder / PAIR_SCORES, FORMAT)["pairs"])


def write_warnings(folder: Path, warnings: list[str]) -> None:
    write_json(folder / WARNINGS, {"format": FORMAT, "warnings": warnings})


def read_warnings(folder: Path) -> list[str]:
    return list(read_versioned(folder / WARNINGS, FORMAT)["warnings"])


def region_rows(scores: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """The rows of a table of the regions' scores, with `REGION_COLUMNS`."""
    if not (regions := scores.get("regions")):
        return []
    rivals = {"": regions} | ({", by pixel differencing": rival} if (rival := regions["differencing"]) else {})
    rows = [(f"pixels{name}", one["pixels"]) for name, one in rivals.items() if one["pixels"]]
    if regions["boxes"]["by_label"]:  # differencing gives no labels, so its boxes are judged by place alone
        rows.append(("boxes", regions["boxes"]))
        rows += [(f"boxes of any label{name}", {"F1": one["boxes"]["F1_any_label"]}) for name, one in rivals.items()]
    else:
        rows += [(f"boxes{name}", one["boxes"]) for name, one in rivals.items() if one["boxes"]]
    rows += [(f"label: {name}", one | {"mAP": one["AP"]}) for name, one in regions["boxes"]["by_label"].items()]
    rows += [(f"label: {name}, pixels", one) for name, one in (regions["pixels"] or {}).get("by_label", {}).items()]
    return [(name, {column: row.get(column) for column in REGION_COLUMNS}) for name, row in rows]


def verdict_lines(scores: dict[str, Any]) -> list[str]:
    if not (found := scores.get("detection")):
        return []
    asked = (
        "" if found["asked_false_alarm_rate"] is None else f", where {found['asked_false_alarm_rate']:g}% was asked for"
    )
    heat = (scores.get("regions") or {}).get("heat_map")
    return [
        *([f"Over pixels: AUROC {heat['AUROC']:.1f}, AUPRO {heat['AUPRO']:.1f}"] if heat else []),
        *([] if found["AUROC"] is None else [f"AUROC of changed against unchanged pairs: {found['AUROC']:.1f}"]),
        f"Misses: {found['misses']:,} of {found['changed']:,} changed pairs ({found['miss_rate']:.1f}%)",
        f"False alarms: {found['false_alarms']:,} of {found['unchanged']:,} unchanged pairs "
        f"({found['false_alarm_rate']:.1f}%{asked})",
    ]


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


def read_captions(folder: Path) -> list[tuple[str, str]]:
    return [(row["image_id"], row["caption"]) for row in read_json(folder / CAPTIONS)]
