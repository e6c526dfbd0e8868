from r3net.tasks.stage import Stage


class ScoreStage(Stage):
    stage = "score"
    needs = ("ingest", "decode")
