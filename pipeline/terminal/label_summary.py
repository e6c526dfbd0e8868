"""What `Ingest` ends with."""

from pathlib import Path
from typing import Any

from pipeline.terminal.tables import aligned, printable
from r3net.artifacts.label_summary import SHEET, read_label_summary

SHOWN_CLASSES = 30
ROWS = {"pairs": "pairs", "changed": "  changed", "unchanged": "  unchanged", "captioned": "  with captions"}
REGION_ROWS = {"regions": "regions", "marked": "pixels marked", "ignored": "pixels ignored"}


def _cell(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else "<0.1%" if 0 < value < 0.05 else f"{value:.1f}%"


def _classes(splits: dict[str, Any]) -> list[list[str]]:
    labels = sorted({label for split in splits.values() for label in split["by_label"]})
    rows = [["class", "split", "pairs", "regions", "pixels"]]
    for label in labels[:SHOWN_CLASSES]:
        for place, (name, split) in enumerate(splits.items()):
            counts = split["by_label"].get(label, {"pairs": 0, "regions": 0, "marked": 0.0})
            rows.append([label * (place == 0), name, *map(_cell, counts.values())])
    rest = len(labels) - SHOWN_CLASSES
    return [*rows, *[[f"and {rest:,} more", "", "", "", ""]] * (rest > 0)] if labels else []


def describe_labels(ingested: Path) -> list[str]:
    """Blocks of text."""
    summary = read_label_summary(ingested)
    splits = summary["splits"]
    rows = [
        [title, *(_cell(split[key]) for split in splits.values())]
        for key, title in (ROWS | REGION_ROWS).items()
        if any(split[key] for split in splits.values()) or key in ("changed", "unchanged")
    ]
    blocks = [aligned([["", *splits], *rows]), aligned(_classes(splits), left=2)]
    blocks.append("\n".join(f"WARNING: {printable(warning)}" for warning in summary["warnings"]))
    return [*filter(None, blocks), printable(f"A few pairs, with their labels drawn on: {ingested / SHEET}")]
