"""Runs the region network over a whole pair, and reads boxes off its marks."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import nms

from r3net.model.additions.region_net import BOX_UNIT, COARSE, FINE, RegionNet

FLIPS = ((), (-1,), (-2,), (-1, -2))  # boxes and their labels gain from the mean over these; masks do not
MOST_BOXES, LEAST_PEAK, MOST_OVERLAP = 500, 0.1, 0.3


class Boxes(NamedTuple):
    corners: Tensor  # (boxes, 4), as shares of the image's width and height
    scores: Tensor  # highest first
    labels: Tensor  # -1 where the model has none


class RegionMaps(NamedTuple):
    """One pair's, on the CPU. What a model was not taught is None."""

    mask: Tensor | None  # (height, width) of the canvas: probabilities
    boxes: Boxes | None


def _boxes(centre: Tensor, present: Tensor, box: Tensor, label: Tensor) -> Boxes:
    peaks = centre * (F.max_pool2d(centre[None], 3, 1, 1)[0] == centre)
    _, places = peaks.flatten().topk(max(1, min(MOST_BOXES, int((peaks > LEAST_PEAK).sum()))))
    rows, columns = torch.unravel_index(places, centre.shape)
    scores = present[rows, columns]
    middles = (torch.stack([columns, rows]) + 0.5 + box[:2, rows, columns]).T * FINE
    sizes = box[2:, rows, columns].T.clamp(max=8).exp() * BOX_UNIT
    corners = torch.cat([middles - sizes / 2, middles + sizes / 2], 1)
    labels = F.avg_pool2d(label * centre, 3, 1, 1)[:, rows, columns].argmax(0) if len(label) else -torch.ones_like(rows)
    kept = nms(corners, scores, MOST_OVERLAP)
    return Boxes(
        (corners[kept] / (FINE * torch.tensor(centre.shape[::-1] * 2))).clamp(0, 1), scores[kept], labels[kept]
    )


def region_maps(network: RegionNet, pixels: Tensor, features: Tensor) -> RegionMaps:
    """Bytes (2, 3, height, width) of the canvas, and features (2, channels, rows, columns)."""
    shape = network.shape
    features = F.interpolate(features.float(), [length // COARSE for length in pixels.shape[2:]], mode="bilinear")
    masks, centres, presences, labels = [], [], [], []
    for axes in FLIPS if shape.has_boxes else FLIPS[:1]:
        marks = network(pixels.flip(axes)[None], features.flip(axes)[None])
        if not axes:
            box = marks.box[0].cpu()
        masks.append(marks.mask[0].sigmoid().flip(axes))
        centres.append(marks.centre[0].sigmoid().flip(axes))
        presences.append(marks.present[0].sigmoid().flip(axes))
        labels.append(marks.label[0].softmax(0).flip(axes))
    mask, centre, present, label = (torch.stack(views).mean(0).cpu() for views in (masks, centres, presences, labels))
    return RegionMaps(
        mask if shape.has_masks else None, _boxes(centre, present, box, label) if shape.has_boxes else None
    )
