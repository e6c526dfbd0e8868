from tasks.stage import Stage


class VocabularyStage(Stage):
    stage = "vocabulary"
    needs = ("ingest",)
