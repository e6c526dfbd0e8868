"""The five COCO metrics, for all pairs, the changed, the unchanged and each type."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.rouge.rouge import Rouge

from r3net.artifacts.pairs import UNCHANGED
from r3net.tasks.score.cider import cider_by_pair
from r3net.tasks.score.corpus import Corpus
from r3net.tasks.score.meteor import meteor
from r3net.tasks.score.settings import COLUMNS
from r3net.tasks.score.spice import spice

TYPE = "type: "


def bleu(corpus: Corpus) -> dict[str, list[float]]:
    scores = {}
    for name in corpus.groups:
        captions, references = corpus.group(name)
        values, _ = Bleu(4).compute_score(
            dict(enumerate(references)), dict(enumerate([c] for c in captions)), verbose=0
        )
        scores[name] = [100 * value for value in values]
    return scores


def rouge(corpus: Corpus) -> dict[str, list[float]]:
    return corpus.group_means([Rouge().calc_score([caption], references) for caption, references in corpus.distinct])


def cider(corpus: Corpus) -> dict[str, list[float]]:
    """Word weights come from the references being scored, so each group is a corpus of its own."""
    by_pair = {
        name: corpus.pair_ciders if name == "all" else cider_by_pair(*corpus.group(name)) for name in corpus.groups
    }
    return {name: [float(scores.mean())] for name, scores in by_pair.items()}


IN_PYTHON = {"bleu": bleu, "rouge": rouge, "cider": cider}
IN_JAVA = {"meteor": meteor, "spice": spice}


def score_groups(corpus: Corpus, metrics: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Group → column → score. A metric that is not among `metrics` is None."""
    # Python scores while Java does. A JVM stays on the thread that Ctrl-C reaches.
    with ThreadPoolExecutor(1) as beside:
        futures = {metric: beside.submit(score, corpus) for metric, score in IN_PYTHON.items() if metric in metrics}
        results = {metric: score(corpus) for metric, score in IN_JAVA.items() if metric in metrics}
        results |= {metric: future.result() for metric, future in futures.items()}
    groups: dict[str, dict[str, Any]] = {name: {"pairs": len(rows)} for name, rows in corpus.groups.items()}
    for name, group in groups.items():
        for metric, columns in COLUMNS.items():
            group |= zip(columns, results[metric][name], strict=True) if metric in results else dict.fromkeys(columns)
    return groups


def groups_by_type(types: Sequence[str | None]) -> dict[str, list[int]]:
    """A pair of unknown type is only in "all"."""
    groups: dict[str, list[int]] = {}
    for row, change in enumerate(types):
        names = ["unchanged"] if change == UNCHANGED else ["changed", TYPE + change] if change else []
        for name in ["all", *names]:
            groups.setdefault(name, []).append(row)
    return groups


def as_scores(groups: dict[str, dict[str, Any]], unavailable: dict[str, str]) -> dict[str, Any]:
    """Arranges them in the shape of scores.json."""
    by_type = {name.removeprefix(TYPE): groups[name] for name in sorted(groups) if name.startswith(TYPE)}
    main = {name: groups.get(name) for name in ("all", "changed", "unchanged")}
    return main | {"by_type": by_type, "unavailable": unavailable}


def s_star(group: dict[str, Any] | None) -> float | None:
    """S*m, by which remote sensing papers rank their models, is the mean of four metrics."""
    values: list[Any] = [(group or {}).get(name) for name in ("BLEU-4", "METEOR", "ROUGE-L", "CIDEr")]
    return None if None in values else sum(values) / len(values)
