"""A model's scores on its run's validation pairs, which decide whether int8 costs too much."""

from pathlib import Path
from statistics import fmean

import numpy as np
from tqdm import tqdm

from r3net.artifacts.pairs import Pair
from r3net.artifacts.runs import read_run_data
from r3net.io.scene import View
from r3net.predictors.base import Predictor, Prepared
from r3net.predictors.postprocess import PostProcessor
from r3net.regions.labels import load_labelled, load_pair
from r3net.regions.matching import f_score, match
from r3net.runtime.prefetch import batched
from r3net.text.cider import Cider
from r3net.text.tokenizer import tokenize

MOST_PAIRS = 500


class ValidationSet:
    def __init__(self, model: Path) -> None:
        self.dataset, self.folder = read_run_data(model)
        pairs = self.dataset.split("val")
        self.pairs = pairs[:: -(-len(pairs) // MOST_PAIRS)]

    def prepared(self, predict: Predictor, pairs: list[Pair]) -> list[Prepared]:
        images = (load_pair(self.dataset, self.folder, pair) for pair in pairs)
        return [predict.prepare(View(before, after, None)) for before, after in images]

    def scores(self, predict: Predictor) -> dict[str, float]:
        """Each that the labels allow, × 100."""
        references = [list(map(tokenize, pair.captions)) for pair in self.pairs]
        cider, ciders, counts = Cider(filter(None, references)), [], np.zeros((2, 3))
        batches = tqdm(list(batched(self.pairs, predict.batch)), "validation", disable=None, leave=False)
        seen = (one for pairs in batches for one in predict(self.prepared(predict, pairs)))
        captions = map(PostProcessor(), seen)
        for pair, wanted, said in zip(self.pairs, references, captions, strict=True):
            ciders += cider([tokenize(said.text)], wanted) if wanted and predict.writes else []
            if pair.has_regions:
                truth = load_labelled(self.dataset, self.folder, pair)
                known = True if truth.known is None else truth.known
                marked, mask, boxes = said.mask & known, truth.mask & known, truth.boxes
                partners = match([(*region.box, region.label) for region in said.regions], boxes)
                counts[0] += (marked & mask).sum(), marked.sum(), mask.sum()
                counts[1] += len(partners) - partners.count(None), len(partners), len(boxes)
        scores = {"CIDEr": 100 * fmean(ciders)} if ciders else {}
        return scores | ({"F1": f_score(*counts[int(predict.has_boxes)])} if counts.any() else {})
