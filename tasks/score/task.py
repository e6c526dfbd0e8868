from tasks.stage import Stage


class ScoreStage(Stage):
    stage = "score"
    needs = ("ingest", "train", "decode")
