from r3net.tasks.stage import Stage


class VocabularyStage(Stage):
    stage = "vocabulary"
    needs = ("ingest",)
    priority = 1  # before extraction, so that a fault in the captions shows at once
