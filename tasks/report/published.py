"""Scores published by Tu et al. (EMNLP 2021), × 100."""

from typing import Any

from r3net.artifacts.scores import HEADLINE

FULL_SIZES = {
    "clevr_change": {"train": 67_660, "val": 3_976, "test": 7_970},
    "spot_the_diff": {"train": 8_566, "val": 1_493, "test": 1_270},
}
# Each row is in the order of HEADLINE. Tables 1, 2, 5 and 6.
_SCORES: dict[tuple[str, str], dict[str, tuple[float | None, ...]]] = {
    ("clevr_change", "baseline"): {
        "all": (53.1, 37.6, 70.8, 115.6, 31.3),
        "changed": (51.0, 33.3, 65.7, 102.4, 28.0),
        "unchanged": (61.0, 49.9, 75.8, 114.3, 34.5),
    },
    ("clevr_change", "rrm"): {
        "all": (53.5, 39.2, 72.3, 119.2, 32.5),
        "changed": (51.8, 35.7, 69.0, 110.1, 30.4),
        "unchanged": (60.0, 49.6, 75.6, 115.0, 34.5),
    },
    ("clevr_change", "r3net"): {
        "all": (54.2, 39.4, 72.7, 122.3, 32.6),
        "changed": (52.5, 36.0, 69.5, 114.8, 30.5),
        "unchanged": (62.0, 50.0, 75.9, 116.3, 34.8),
    },
    ("clevr_change", "r3net_ssp"): {
        "all": (54.7, 39.8, 73.1, 123.0, 32.6),
        "changed": (52.7, 36.2, 69.8, 116.6, 30.3),
        "unchanged": (61.9, 50.5, 76.4, 116.4, 34.8),
        "type: color": (None, 38.9, None, 139.2, 31.6),
        "type: material": (None, 35.5, None, 123.5, 30.8),
        "type: add": (None, 38.0, None, 122.7, 32.3),
        "type: drop": (None, 37.5, None, 121.9, 31.7),
        "type: move": (None, 30.9, None, 88.1, 25.4),
    },
    ("spot_the_diff", "r3net_ssp"): {"all": (None, 13.1, 32.6, 36.6, 18.8)},
}


def published_scores(settings: dict[str, Any], sizes: dict[str, int]) -> dict[str, dict[str, Any]]:
    """Group → column → score. Empty unless the run used the whole dataset, since only then do they compare."""
    dataset = settings["dataset"]
    is_alike = sizes == FULL_SIZES.get(dataset) and settings["protocol"] != "multi_change"
    rows = _SCORES.get((dataset, settings.get("variant", "")), {}) if is_alike else {}
    return {group: dict(zip(HEADLINE, row, strict=True)) for group, row in rows.items()}
