"""METEOR 1.5, by pycocoevalcap's jar. One JVM serves every group."""

from r3net.tasks.score.corpus import Corpus
from r3net.tasks.score.jars import scorer_files
from r3net.tasks.score.jvm import Jvm

PATIENCE = 180


def meteor(corpus: Corpus) -> dict[str, list[float]]:
    """A corpus's score comes from its pairs' summed statistics, and is not the mean of their scores."""
    arguments = ["-Xmx2G", "-jar", str(scorer_files("meteor")[0]), "-", "-", "-stdio", "-l", "en", "-norm"]
    scores = {}
    with Jvm("METEOR", arguments, PATIENCE) as jvm:
        # Normalised text has neither a line break nor "|||".
        questions = [" ||| ".join(["SCORE", *references, caption]) for caption, references in corpus.distinct]
        statistics = corpus.by_row(jvm.ask(questions, len(questions)))
        for name, rows in corpus.groups.items():
            answers = jvm.ask([" ||| ".join(["EVAL", *(statistics[row] for row in rows)])], len(rows) + 1)
            try:
                scores[name] = [100 * float(answers[-1])]
            except ValueError:
                jvm.fail("answered with something other than a score")
    return scores
