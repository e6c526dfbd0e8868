import json
import sys
from argparse import Namespace

from pipeline.flags.options import FLAGS
from pipeline.terminal.tables import score_table
from r3net.artifacts.scores import SCALE, groups_of
from r3net.tasks.score.files import score_files
from r3net.tasks.score.settings import COLUMNS, METRICS


def run(arguments: Namespace) -> None:
    metrics = FLAGS["metrics"].parse(arguments.metrics or "") or METRICS
    subset = arguments.subset or bool(arguments.types)  # the authors' references cover every split
    scores = score_files(arguments.predictions, arguments.references, metrics, arguments.types, subset)
    if arguments.json:
        print(json.dumps(scores if arguments.types else scores["all"], indent=1))
        print(SCALE, file=sys.stderr)
    else:
        print(
            score_table(groups_of(scores), [column for columns in COLUMNS.values() for column in columns], decimals=4)
        )
