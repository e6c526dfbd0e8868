"""Whether the model is any good, and where it fails, in plain words."""

from collections import Counter
from typing import Any, NamedTuple

from r3net.artifacts.pairs import Pair
from r3net.tasks.report.grading import WRONG

LEAST_OF_A_TYPE = 3  # pairs


class RegionHeadline(NamedTuple):
    measure: str
    ours: float
    differencing: float | None  # there is no before image to subtract with --normal
    blind: float


class Verdict(NamedTuple):
    is_good: bool
    answer: str
    reasons: list[str]
    failures: list[str]


def region_headline(scores: dict[str, Any]) -> RegionHeadline | None:
    if not (regions := scores["regions"]):
        return None
    kind, score = ("pixels", "F1") if regions["pixels"] else ("boxes", "F1_any_label")
    if (ours := regions[kind][score]) is None:
        return None
    theirs = (rival[kind][score] or 0) if (rival := regions["differencing"]) else None
    return RegionHeadline(f"over {kind}", ours, theirs, regions[kind].get("F1_marking_all") or 0)


def _of_verdicts(verdicts: dict[str, Any]) -> tuple[bool, str]:
    """Guessing misses and false-alarms at rates that add up to 100%, whatever share of pairs it calls changed."""
    if verdicts["miss_rate"] + verdicts["false_alarm_rate"] < 100 and (verdicts["AUROC"] or 0) > 50:
        return True, "This model tells changed from unchanged better than guessing does."
    return False, "This model tells changed from unchanged no better than guessing does."


def _answer(scores: dict[str, Any], writes: bool) -> tuple[bool, str]:
    lead, regions = scores["diagnostics"]["lead_interval"], region_headline(scores)
    if scores.get("detection") and (regions.differencing is None if regions else not lead):
        return _of_verdicts(scores["detection"])
    if regions and not (lead and writes):
        if regions.ours <= regions.blind:
            return False, "This model is no better than looking at nothing."
        if regions.differencing is None:
            return True, "This model is better than looking at nothing."
        if regions.ours <= regions.differencing:
            return False, "This model is better than looking at nothing, but no better than subtracting the pixels."
        return True, "This model is better than looking at nothing, and than subtracting the pixels."
    if lead and lead[0] > 0:
        return True, "This model is better than looking at nothing."
    if lead and sum(lead) <= 0:
        return False, "This model is no better than looking at nothing."
    return False, "These pairs are too few to tell whether this model is better than looking at nothing."


def _reasons(scores: dict[str, Any], writes: bool) -> list[str]:
    reasons, blind, regions = [], scores["diagnostics"]["blind"], region_headline(scores)
    if blind and blind["CIDEr"] is not None and (writes or not regions):
        reasons.append(
            f"Its captions score {scores['all']['CIDEr']:.1f} by CIDEr, which measures agreement with the references. "
            f"Saying “{blind['caption']}” of every pair scores {blind['CIDEr']:.1f}."
        )
    if (verdicts := scores.get("detection")) and verdicts["AUROC"] is not None:
        reasons.append(
            f"It ranks changed pairs above unchanged ones with an AUROC of {verdicts['AUROC']:.1f}; guessing scores 50."
        )
    if regions:
        reasons.append(f"Its regions score {regions.ours:.1f} out of 100 by F1 {regions.measure}.")
        if regions.differencing is not None:
            reasons.append(f"Subtracting the pixels scores {regions.differencing:.1f}.")
        if regions.blind:
            reasons.append(f"Marking everything scores {regions.blind:.1f}.")
    return reasons


def _failures(scores: dict[str, Any], pairs: list[Pair], judged: list[dict[str, Any]], grades: list[str]) -> list[str]:
    failures = []
    for changed, text in ((True, "misses the change in {} changed"), (False, "sees a change in {} unchanged")):
        detected = [one["detected"] for one in judged if one["changed"] is changed]
        if False in detected:
            failures.append(f"It {text.format(f'{detected.count(False):,} of {len(detected):,}')} pairs.")
    if named := [one for one in judged if "right" in one]:
        mistaken = sum(not one["right"] for one in named)
        failures += [f"It names the wrong change or object in {mistaken:,} of {len(named):,} changed pairs."] * (
            mistaken > 0
        )
    sizes = Counter(pair.type for pair in pairs if pair.type and not pair.unchanged)
    wrong = Counter(pair.type for pair, one in zip(pairs, grades, strict=True) if one == WRONG)
    if len(types := [name for name in sizes if sizes[name] >= LEAST_OF_A_TYPE]) > 1:
        worst = max(types, key=lambda name: wrong[name] / sizes[name])
        failures += [f"It does worst on the type “{worst}”: {wrong[worst]:,} of {sizes[worst]:,} are wrong."] * (
            wrong[worst] > 0
        )
    if scores["regions"] and ((boxes := scores["regions"]["boxes"])["missed"] or boxes["false"]):
        true = boxes["found"] + boxes["missed"]
        false = f"{boxes['false']:,} false {'one' if boxes['false'] == 1 else 'ones'}"
        failures.append(f"It misses {boxes['missed']:,} of {true:,} marked regions, and marks {false}.")
        if len(labels := boxes["by_label"]) > 1:
            worst = min(labels, key=lambda label: labels[label]["F1"] or 0)
            failures.append(f"Its weakest label is “{worst}”, with F1 {labels[worst]['F1'] or 0:.1f}.")
    return failures


def verdict(
    scores: dict[str, Any], writes: bool, pairs: list[Pair], judged: list[dict[str, Any]], grades: list[str]
) -> Verdict:
    return Verdict(*_answer(scores, writes), _reasons(scores, writes), _failures(scores, pairs, judged, grades))
