"""SPICE 1.0, by pycocoevalcap's jar with CoreNLP 3.6.0. One JVM serves every group."""

import json
import os
import tempfile
from pathlib import Path

from r3net.artifacts.digests import digest_file
from r3net.artifacts.errors import R3NetError
from r3net.tasks.score.corpus import Corpus
from r3net.tasks.score.jars import SPICE_DOWNLOADS, downloaded_jars, scorer_files
from r3net.tasks.score.jvm import Jvm

# Its serialiser reaches into these by reflection.
OPENED = ("java.lang", "java.math", "java.util", "java.util.concurrent", "java.net", "java.text")
PATIENCE, PATIENCE_PER_SENTENCE = 300, 1.0  # it is silent until it has parsed them all


def spice(corpus: Corpus) -> dict[str, list[float]]:
    """The mean, over pairs, of the F-score between the caption's and the references' scene graphs."""
    for jar, sha256 in zip(downloaded_jars(), SPICE_DOWNLOADS.values(), strict=True):
        if digest_file(jar) != sha256:
            raise R3NetError(f"{jar} is damaged. Run `r3net setup --spice`.")
    items = [{"image_id": row, "test": caption, "refs": refs} for row, (caption, refs) in enumerate(corpus.distinct)]
    sentences = {sentence for caption, references in corpus.distinct for sentence in (caption, *references)}
    with tempfile.TemporaryDirectory() as scratch:
        questions, answers = Path(scratch, "in.json"), Path(scratch, "out.json")
        questions.write_text(json.dumps(items))
        arguments = ["-Xmx3G", *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED)]
        arguments += ["-cp", os.pathsep.join(map(str, scorer_files("spice"))), "edu.anu.spice.SpiceScorer"]
        arguments += [str(questions), "-out", str(answers), "-silent"]
        with Jvm("SPICE", arguments, PATIENCE + PATIENCE_PER_SENTENCE * len(sentences)) as jvm:
            jvm.finish()
            if not answers.exists():
                jvm.fail("wrote no scores")
        scores = {item["image_id"]: item["scores"]["All"]["f"] for item in json.loads(answers.read_bytes())}
    return corpus.group_means([scores[row] for row in range(len(items))])
