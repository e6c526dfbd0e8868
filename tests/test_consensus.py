from itertools import product

import numpy as np
import pytest
import torch

from r3net.artifacts.bundle import Bundle
from r3net.artifacts.pairs import Pair
from r3net.artifacts.vocabulary import SPECIAL_WORDS, Vocab
from r3net.model.decoding.consensus import ConsensusSearch
from r3net.model.decoding.phrases import Phrases
from r3net.model.settings import END
from r3net.predictors.trained.parts import load_part, part_of
from r3net.text.cider import Cider
from r3net.training.phrases import fit_phrases
from tests.support import ROOT, Project, read
from tests.test_model import tiny, writer_of

WORDS = [*SPECIAL_WORDS, "a", "b", "c", "d"]
REFERENCES = [["a b c", "b c d", "a b"], ["d a", "d a c", "c d a"], ["c b", "c b a d", "b d"]]


@torch.no_grad()
def test_the_search_finds_the_caption_with_the_highest_cider_even_if_nobody_wrote_it(monkeypatch):
    for name, value in {"FLUENCY": 0, "LEAST_END": -99}.items():
        monkeypatch.setattr(f"r3net.model.decoding.consensus.{name}", value)
    pairs, summaries = [Pair("", "", "", "", group) for group in REFERENCES] * 100, np.tile(np.eye(3, 25), (100, 1))
    bundle = Bundle({"channels": 1}, {}, 4, Vocab(WORDS, []), b"")
    bundle.parts["phrases"] = part_of(fit_phrases(bundle, [(pairs, summaries)] * 2))
    network, images = tiny(words=len(WORDS))
    change, phrases = network.encode_images(images), load_part(bundle, "phrases", Phrases)

    def search(banned):
        written = ConsensusSearch(phrases, 5, 300, banned)(writer_of(network, change)[:3], summaries[:3])
        return [row[row > END].tolist() for row in written.tokens]

    groups = [[tuple(caption.split()) for caption in group] for group in REFERENCES]
    cider, every = Cider(groups * 100), [words for n in range(1, 5) for words in product("abcd", repeat=n)]
    found = search(set())
    said = [tuple(WORDS[token] for token in row) for row in found]
    assert [cider([words], group)[0] for words, group in zip(said, groups, strict=True)] == pytest.approx(
        [max(cider(every, group)) for group in groups]
    )
    assert any(words not in group for words, group in zip(said, groups, strict=True))
    assert search({tuple(found[0])})[0] != found[0]


def test_the_default_for_photographs_names_what_it_sees(photo):
    references = [row["caption"] for row in read(photo.out() / "references.json")["annotations"]]
    said = [row["caption"] for row in read(photo.out() / "captions.json")]
    assert sum(map(str.__eq__, said, references)) >= 6  # of 8, where a blind caption gets 4


def test_switching_consensus_off_only_decodes_again(photo, tmp_path):
    assert photo.copy(tmp_path).run(consensus="false", beam_size=1) - {"score"} == {"decode"}


def test_a_model_from_the_first_release_has_no_consensus(finished, tmp_path):
    project = Project(tmp_path)
    project.flags = {"dataset": "custom", "data_dir": finished.data, "metrics": "cider", "consensus": "true"}
    assert "too old" in project.error("Evaluate", model=ROOT / "tests/fixtures/format1/runs/r3net_ssp")
