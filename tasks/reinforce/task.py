from r3net.tasks.train.task import TrainStage


class ReinforceStage(TrainStage):
    stage = "reinforce"
    needs = (*TrainStage.needs, "train")
