"""What the region network should give, and the loss. Boxes are marked by their centres (Zhou et al., 2019)."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from r3net.model.additions.region_net import Marks
from r3net.model.additions.region_shape import BOX_UNIT, FINE, RegionShape

NO_LABEL = -1
SPREAD, LEAST_SPREAD = 5.0, 2.5  # a centre's bump has a deviation of its box's side over the first, or so many pixels
CENTRE_WEIGHT, BOX_WEIGHT, LABEL_WEIGHT = 4.0, 0.25, 2.0


class RegionTargets(NamedTuple):
    mask: Tensor  # (pairs, height, width): 0, 1, or `UNKNOWN`
    boxes: Tensor  # (pairs, 6, rows, columns), from `box_targets`


UNKNOWN = 2  # inside a box that has no mask


def box_targets(boxes: np.ndarray, side: int) -> np.ndarray:
    """Rows of left, top, right, bottom and label → for each fine cell its bump, its `Marks.box` and its label."""
    centres = (np.arange(side // FINE) + 0.5) * FINE
    targets = np.zeros((6, len(centres), len(centres)), np.float32)
    is_in_view = (boxes[:, :2] < side).all(1) & (boxes[:, 2:4] > 0).all(1)
    for left, top, right, bottom, label in boxes[is_in_view]:
        across, down = (left + right) / 2 - centres[None], (top + bottom) / 2 - centres[:, None]
        width, height = max(right - left, 1), max(bottom - top, 1)
        spreads = [max(length / SPREAD, LEAST_SPREAD) for length in (width, height)]
        bump = np.exp(-((across / spreads[0]) ** 2 + (down / spreads[1]) ** 2) / 2)
        values = (bump, across / FINE, down / FINE, np.log(width / BOX_UNIT), np.log(height / BOX_UNIT), label)
        is_nearest = bump > targets[0]
        for target, value in zip(targets, values, strict=True):
            np.copyto(target, value, "same_kind", is_nearest)
    return targets


def _mask_loss(logits: Tensor, mask: Tensor) -> Tensor:
    """Cross-entropy, and Dice's loss over the batch, which is one less a soft F1."""
    known, changed = (mask != UNKNOWN).float(), (mask == 1).float()
    marked = logits.sigmoid() * known
    dice = (2 * (marked * changed).sum() + 1) / (marked.sum() + changed.sum() + 1)
    return F.binary_cross_entropy_with_logits(logits, changed, known) + 1 - dice


def _box_loss(marks: Marks, targets: Tensor) -> Tensor:
    bump, label = targets[:, 0], targets[:, 5].long()
    focus = (marks.centre.sigmoid() - bump).square()  # the easy background counts for nothing (Li et al., 2020)
    loss = CENTRE_WEIGHT * (F.binary_cross_entropy_with_logits(marks.centre, bump, reduction="none") * focus).sum()
    is_clear = ((bump > 0.5) | (bump < 0.1)).float()  # a box's rim is neither in nor out
    loss = loss + F.binary_cross_entropy_with_logits(marks.present, (bump > 0.5).float(), is_clear, reduction="sum")
    near = bump * (bump > 0.2)
    loss = loss + BOX_WEIGHT * ((marks.box - targets[:, 1:5]).abs().sum(1) * near).sum()
    if marks.label.shape[1]:
        loss = (
            loss
            + LABEL_WEIGHT * (F.cross_entropy(marks.label, label, ignore_index=NO_LABEL, reduction="none") * near).sum()
        )
    return loss / near.sum().clamp(min=1)


def region_loss(shape: RegionShape, marks: Marks, targets: RegionTargets) -> Tensor:
    terms = [_mask_loss(marks.mask, targets.mask)] if shape.has_masks else []
    return torch.stack(terms + ([_box_loss(marks, targets.boxes)] if shape.has_boxes else [])).sum()
