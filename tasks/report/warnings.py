"""What a reader must know before trusting a run's scores, in plain words."""

from statistics import median
from typing import Any

from r3net.artifacts.bundle import Bundle
from r3net.artifacts.pairs import Dataset
from r3net.tasks.report.verdict import region_headline

FEW_PAIRS = 30
OFTEN_UNFAMILIAR = 25  # percent


def _against_baselines(scores: dict[str, Any], writes: bool) -> list[str]:
    found, checks = [], scores["diagnostics"]
    if (lead := checks["lead_interval"]) and (writes or not scores["regions"]):
        baseline = "the blind baseline, which gives every pair one caption and looks at no image"
        if sum(lead) <= 0:
            found.append(f"The model does no better than {baseline}.")
        elif lead[0] <= 0:
            found.append(f"The test set is too small to tell whether the model does better than {baseline}.")
    regions = region_headline(scores)
    if regions and regions.differencing is not None and regions.ours <= regions.differencing:
        found.append("The model finds regions no better than plain pixel differencing does.")
    return found


def _shrinking(dataset: Dataset, bundle: Bundle) -> list[str]:
    """Only training shrinks a large image. `Evaluate` tiles it, or has a warning of its own."""
    side = median(max(dataset.size(pair)) for pair in dataset.pairs)
    uses = [("captions", bundle.backbone["image_size"], "--image-size")] * bundle.vocabulary.has_words
    uses += [
        ("regions", part.config["side"], "--region-size") for name, part in bundle.parts.items() if name == "regions"
    ]
    return [
        f"Images were shrunk by more than half for {use}, from about {side:,.0f} pixels to {seen}, "
        f"so small changes may be lost. Training with a larger {flag} keeps more."
        for use, seen, flag in uses
        if side > 2 * seen
    ]


def _still_rising(history: dict[str, Any] | None) -> list[str]:
    ciders = [row["validation/CIDEr"] for row in history["validations"]] if history else []
    if not (history and ciders[1:] and ciders[-1] > max(ciders[:-1])):
        return []
    return [f"Validation was best at the last step, {history['step']:,}, so more --steps may do better."]


def warnings(
    dataset: Dataset, bundle: Bundle | None, scores: dict[str, Any], history: dict[str, Any] | None
) -> list[str]:
    found = _against_baselines(scores, writes=bool(bundle and bundle.vocabulary.has_words)) + _still_rising(history)
    if (count := len(dataset.split("test"))) < FEW_PAIRS:
        found.append(f"The test set is too small to tell much: another set of {count} would score quite differently.")
    if (share := scores["diagnostics"]["unfamiliar"] or 0) > OFTEN_UNFAMILIAR:
        found.append(f"{share:.0f}% of the scored pairs are unlike the images that the model was trained on.")
    return found + (_shrinking(dataset, bundle) if bundle and history else []) + dataset.leaks + dataset.warnings
