from r3net.tasks.stage import Stage


class IngestStage(Stage):
    stage = "ingest"
