"""The stages, in order. Each one's task names those that it needs.

ingest ─┬─ features ───┬─ train ── (reinforce) ── calibrate ── decode ── score ── report
        └─ vocabulary ─┘

    predict (shards) ── join
"""

from pipeline.flags.options import Options
from r3net.artifacts.code import CodeEntry, remembered_digests
from r3net.registry.names import VARIANTS, variant_source
from r3net.tasks.calibrate.task import CalibrateStage
from r3net.tasks.decode.task import DecodeStage
from r3net.tasks.features.task import FeaturesStage
from r3net.tasks.ingest.task import IngestStage
from r3net.tasks.predict.task import JoinStage, PredictShards
from r3net.tasks.reinforce.task import ReinforceStage
from r3net.tasks.report.task import ReportStage
from r3net.tasks.score.task import ScoreStage
from r3net.tasks.stage import LOADER, Stage
from r3net.tasks.train.task import TrainStage
from r3net.tasks.vocabulary.task import VocabularyStage

STAGES: dict[str, type[Stage]] = {
    task.stage: task
    for task in (
        IngestStage,
        FeaturesStage,
        VocabularyStage,
        TrainStage,
        ReinforceStage,
        CalibrateStage,
        DecodeStage,
        ScoreStage,
        ReportStage,
    )
}
PREDICTING: tuple[type[Stage], ...] = (PredictShards, JoinStage)
# As loaded, not as on disk later: a module that is already imported must not run under the key of its edited file.
CODE = remembered_digests(
    {task.stage: task.code_entry() for task in (*STAGES.values(), *PREDICTING)}
    | {"regions": CodeEntry(["r3net.tasks.train.regions.train_regions"], LOADER)}
    | {name: variant_source(name).code_entry() for name in VARIANTS}
)


def _needed(goal: str) -> set[str]:
    return {goal}.union(*map(_needed, STAGES[goal].needs))


def stages_up_to(goal: str, options: Options) -> list[str]:
    needed = _needed(goal)
    if options.run.from_images:
        needed -= {"features", "vocabulary", "train", "reinforce", "calibrate"}
    elif options.run.trained_model:
        needed -= {"vocabulary", "train", "reinforce", "calibrate"}
    elif not options.reinforce.is_wanted:
        needed -= {"reinforce"}
    return [name for name in STAGES if name in needed]
