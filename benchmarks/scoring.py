"""Four metrics on CLEVR-Change's eight groups, against stock pycocoevalcap started for each."""

import math
import random

from benchmarks.captions import random_facts
from benchmarks.material import Material
from benchmarks.timing import Result, race
from r3net.rendering.demo.captions import UNCHANGED, describe

PAIRS = 8000


def _corpus() -> tuple[list[str], list[list[str]], list[str]]:
    rng, captions, references, types = random.Random(0), [], [], []
    for scene in range(PAIRS // 2):
        facts = random_facts(rng, scene)
        captions += [describe(rng, facts, 1)[0], rng.choice(UNCHANGED)]
        references += [describe(rng, facts, 6), rng.sample(UNCHANGED, 4)]
        types += [facts["change"], "none"]
    return captions, references, types


def scoring(_: Material) -> Result:
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.meteor.meteor import Meteor
    from pycocoevalcap.rouge.rouge import Rouge
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    from r3net.tasks.score.corpus import Corpus
    from r3net.tasks.score.metrics import groups_by_type, score_groups

    captions, references, types = _corpus()
    groups, theirs, mine = groups_by_type(types), {}, {}

    def plain() -> None:
        for name, rows in groups.items():
            truth = PTBTokenizer().tokenize({row: [{"caption": text} for text in references[row]] for row in rows})
            said = PTBTokenizer().tokenize({row: [{"caption": captions[row]}] for row in rows})
            theirs[name, "BLEU-4"] = Bleu(4).compute_score(truth, said, verbose=0)[0][3]
            for column, scorer in {"METEOR": Meteor, "ROUGE-L": Rouge, "CIDEr": Cider}.items():
                theirs[name, column] = scorer().compute_score(truth, said)[0]

    def ours() -> None:
        mine.update(score_groups(Corpus.of(captions, references, groups), ["bleu", "meteor", "rouge", "cider"]))

    times = race(plain, ours, rounds=1)
    assert all(math.isclose(100 * value, mine[name][column], abs_tol=1e-6) for (name, column), value in theirs.items())
    return Result("pairs", PAIRS / times[0], PAIRS / times[1], note="equal scores")
