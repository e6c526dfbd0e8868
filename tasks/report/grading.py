"""A test pair's grade, from all the evidence that its dataset has, and the reasons for it."""

from typing import Any, NamedTuple

from r3net.artifacts.pairs import Pair
from r3net.text.no_change import says_no_change
from r3net.text.tokenizer import normalise

RIGHT, PLACED, PARTLY, WRONG, UNJUDGED = GRADES = ("right", "regions right", "partly right", "wrong", "not judged")
WORST_FIRST = (WRONG, PARTLY, UNJUDGED, PLACED, RIGHT)
STATED = {"amount": "number", "place": "side"}


class Grade(NamedTuple):
    name: str
    reason: str


def _regions(count: int, kind: str) -> str:
    return f"{count:,} {kind} region{'s' * (count > 1)}"


def _of_regions(judged: dict[str, Any]) -> Grade | None:
    hits, missed = judged.get("hits", []), len(judged.get("missed", []))
    found, false = hits.count(True), hits.count(False)  # a region on ignored ground is neither
    if not (found or missed or false):
        return None
    if not (missed or false):
        return Grade(RIGHT, "Every marked region is found, and none is false.")
    faults = [f"misses {missed:,} of {_regions(found + missed, 'marked')}"] if missed else []
    faults += [f"marks {_regions(false, 'false')}"] if false else []
    reason = f"It {', and '.join(faults)}."
    # Captions may pass over a small marked region. To agree with them that nothing changed is then partly right.
    return Grade(PARTLY if found or judged["changed"] is False else WRONG, reason)


def _of_words(pair: Pair, caption: str, judged: dict[str, Any]) -> Grade:
    if "right" in judged:
        if not judged["right"]:
            return Grade(WRONG, "It names the wrong change or object.")
        if not judged["wholly_right"]:
            return Grade(PARTLY, "It names the right change and object, with a false detail.")
        return Grade(RIGHT, "The caption is true in every detail.")
    if judged["changed"] is False:
        return Grade(RIGHT, "Nothing changed, and it says so.")
    said, references = normalise(caption), list(map(normalise, pair.captions))
    if said in references:
        return Grade(RIGHT, "The caption equals a reference.")
    if false := [STATED[kind] for kind, fits in judged.get("words", {}).items() if not fits]:
        return Grade(PARTLY, f"The caption has the wrong {' and '.join(false)} for the marked regions.")
    if not references:
        return Grade(UNJUDGED, "There is no reference to check the caption against.")
    if not pair.has_regions and not set(said.split()) & set(" ".join(references).split()):
        return Grade(WRONG, "The caption shares no word with the references.")
    return Grade(UNJUDGED, "The caption equals no reference, so read it yourself.")


def grade(pair: Pair, caption: str, judged: dict[str, Any], tells_regions: bool = False) -> Grade:
    """`tells_regions` says that the caption claims no more than the regions, under the dataset's own labels."""
    if judged["changed"] is False and True in judged.get("hits", []):
        return Grade(PARTLY, "The labels disagree: the pair counts as unchanged, but it finds a region that is marked.")
    if judged["detected"] is False or (judged["changed"] and says_no_change(caption)):
        return Grade(WRONG, "It misses the change." if judged["changed"] else "It sees a change where there is none.")
    words, regions = _of_words(pair, caption, judged), _of_regions(judged)
    if regions is None:
        is_only_a_verdict = judged["detected"] and words.name == UNJUDGED and not pair.captions
        return Grade(RIGHT, "It sees the change. The data does not say what changed.") if is_only_a_verdict else words
    if tells_regions and judged["changed"] is not False:
        return regions
    if regions.name == RIGHT and words.name == UNJUDGED:
        return Grade(PLACED, f"{regions.reason} {words.reason}")
    name = min(regions.name, words.name, key=WORST_FIRST.index)
    return Grade(name, regions.reason if judged["changed"] is False else f"{regions.reason} {words.reason}")
