from tasks.stage import Stage


class IngestStage(Stage):
    stage = "ingest"
