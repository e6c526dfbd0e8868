"""Scores found regions against a dataset's masks and boxes."""

import io
from collections import Counter, defaultdict
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from r3net.artifacts.pairs import Box
from r3net.regions.labels import Labelled
from r3net.regions.matching import LEAST_IOU, f_score, match
from r3net.regions.region import Outline, Region, window

MOST_BOXES = 1000  # of a pair, for mAP


def rates(hits: int, found: int, true: int) -> dict[str, float | None]:
    precision, recall = (100 * hits / total if total else None for total in (found, true))
    return {"precision": precision, "recall": recall, "F1": f_score(hits, found, true) if found + true else None}


def _as_coco(pairs: list[list[tuple[Box, float]]], labels: list[str | None]) -> COCO:
    rows = [(image, box, score) for image, boxes in enumerate(pairs) for box, score in boxes if box[4] in labels]
    annotations = [
        {"id": number, "image_id": image, "category_id": labels.index(label), "score": score, "iscrowd": 0}
        | {"bbox": [left, top, right - left, bottom - top], "area": (right - left) * (bottom - top)}
        for number, (image, (left, top, right, bottom, label), score) in enumerate(rows, 1)
    ]
    coco, (images, categories) = COCO(), ([{"id": n} for n in range(len(items))] for items in (pairs, labels))
    coco.dataset = {"images": images, "categories": categories, "annotations": annotations}
    coco.createIndex()
    return coco


def average_precisions(found: list[list[Region]], true: list[list[Box]]) -> dict[str | None, list[float]]:
    """Scores by pycocotools. Label → AP × 100 at `LEAST_IOU`, and at 0.5."""
    labels = sorted({box[4] for boxes in true for box in boxes}, key=str)
    if not labels:
        return {}
    with redirect_stdout(io.StringIO()):
        said = _as_coco([[((*one.box, one.label), one.score) for one in regions] for regions in found], labels)
        judge = COCOeval(_as_coco([[(box, 1.0) for box in boxes] for boxes in true], labels), said, "bbox")
        judge.params.iouThrs, judge.params.maxDets = np.array([LEAST_IOU, 0.5]), [MOST_BOXES]
        judge.params.areaRng, judge.params.areaRngLbl = [[0, np.inf]], ["all"]
        judge.evaluate()
        judge.accumulate()
    return dict(zip(labels, (100 * judge.eval["precision"][..., 0, 0].mean(1).T).tolist(), strict=True))


def _pixel_rates(counts: np.ndarray) -> dict[str, Any]:
    hits, found, true = counts.tolist()
    return rates(hits, found, true) | {"IoU": 100 * hits / (found + true - hits) if found + true else None}


def _overlap(found: np.ndarray, true: np.ndarray) -> list[int]:
    return [int(np.count_nonzero(one)) for one in (found & true, found, true)]


def _own_pixels(region: Region, mask: np.ndarray) -> np.ndarray:
    return mask[window(region.box)] if region.pixels is None else region.pixels


class Marked(NamedTuple):
    """What is scored of a pair. A rival's mask is not that of its widened boxes."""

    regions: list[Region]  # highest score first
    mask: np.ndarray


def on_known_ground(found: Marked, truth: Labelled) -> list[Region | None]:
    """Each region cut back to the labelled pixels. None for one that lies mostly on others, unless it is a hit."""
    if truth.known is None:
        return [*found.regions]
    kept: list[Region | None] = []
    for region in found.regions:
        pixels = _own_pixels(region, found.mask)
        left, top = (max(0, edge) for edge in region.box[:2])
        cut = (outline := Outline.of(pixels & truth.known[window(region.box)], left, top)) and region.at(outline)
        is_judged = cut and (2 * cut.area >= pixels.sum() or match([cut.box], truth.boxes, by_label=False) != [None])
        kept.append(cut if is_judged else None)
    return kept


class RegionScores:
    """Takes one pair at a time, so that no masks pile up."""

    def __init__(self) -> None:
        self.pixels = np.zeros(3, int)  # hits, found and true, over the pairs whose pixels are known
        self.by_label: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(3, int))  # likewise
        self.has_masks, self.area, self.ignored = False, 0, 0
        self.found: list[list[Region]] = []
        self.true: list[list[Box]] = []

    def _add_classes(self, regions: list[Region], mask: np.ndarray, truth: Labelled) -> None:
        """Where regions overlap, the surer one labels the pixel."""
        labels = sorted({label for label in (*truth.labels, *(region.label for region in regions)) if label})
        said, true = np.full(mask.shape, -1, np.int16), truth.class_map(labels)
        for region in reversed(regions):
            if region.label:
                said[window(region.box)][_own_pixels(region, mask)] = labels.index(region.label)
        said[truth.mask & (true < 0)] = -1  # a change with no label fits any
        for place, label in enumerate(labels):
            self.by_label[label] += _overlap(said == place, true == place)

    def add(self, found: Marked, truth: Labelled, has_mask: bool) -> list[bool]:
        """Gives which of the regions are judged."""
        judged = on_known_ground(found, truth)
        regions = [replace(region, pixels=None) for region in judged if region]
        self.has_masks |= has_mask
        if has_mask or not truth.boxes:
            mask = found.mask if truth.known is None else found.mask & truth.known
            known = truth.mask.size if truth.known is None else int(np.count_nonzero(truth.known))
            self.pixels += _overlap(mask, truth.mask)
            self.area, self.ignored = self.area + known, self.ignored + truth.mask.size - known
            if truth.classes is not None or any(region.label for region in regions):
                self._add_classes(list(filter(None, judged)), mask, truth)
        self.found.append(regions)
        self.true.append(truth.boxes)
        return [region is not None for region in judged]

    def partners(self, by_label: bool = True) -> list[list[int | None]]:
        found = ([(*region.box, region.label) for region in regions] for regions in self.found)
        return [match(boxes, true, by_label) for boxes, true in zip(found, self.true, strict=True)]

    def _boxes(self) -> dict[str, Any]:
        partners = self.partners()
        hits = Counter(true[n][4] for row, true in zip(partners, self.true, strict=True) for n in row if n is not None)
        true = Counter(box[4] for boxes in self.true for box in boxes)
        found = Counter(region.label for regions in self.found for region in regions)
        # Where some true boxes have no label, the model's labels can't count against it.
        plain = None in true
        precisions = average_precisions(
            [
                [Region(one.box, None, one.score, one.area) if plain else one for one in regions]
                for regions in self.found
            ],
            [[(*box[:4], None) if plain else box for box in boxes] for boxes in self.true],
        )
        means = np.mean(list(precisions.values()), 0).tolist() if precisions else [None, None]
        placed = sum(partner is not None for row in self.partners(by_label=False) for partner in row)
        by_label = {
            label: rates(hits[label], found[label], true[label])
            | {"true": true[label], "AP": precisions.get(label, [None])[0]}
            for label in sorted(filter(None, true))
        }
        counts = {"found": hits.total(), "missed": true.total() - hits.total(), "false": found.total() - hits.total()}
        return (
            rates(hits.total(), found.total(), true.total())
            | {"F1_any_label": rates(placed, found.total(), true.total())["F1"], "mAP": means[0], "mAP50": means[1]}
            | counts
            | {"by_label": by_label}
        )

    def brief(self) -> dict[str, Any]:
        """Precision, recall and F1 alone."""
        hits = sum(partner is not None for row in self.partners() for partner in row)
        boxes = rates(hits, sum(map(len, self.found)), sum(map(len, self.true)))
        return {"boxes": boxes, "pixels": rates(*self.pixels.tolist()) if self.has_masks else None}

    def scores(self) -> dict[str, Any]:
        pixels, true = _pixel_rates(self.pixels), int(self.pixels[2])
        if by_label := {label: _pixel_rates(counts) for label, counts in sorted(self.by_label.items()) if counts[2]}:
            pixels["by_label"] = by_label
        if self.ignored:
            pixels["ignored"] = 100 * self.ignored / (self.area + self.ignored)
        pixels["F1_marking_all"] = f_score(true, self.area, true)  # the baseline that looks at nothing
        return {"pairs": len(self.true), "pixels": pixels if self.has_masks else None, "boxes": self._boxes()}
