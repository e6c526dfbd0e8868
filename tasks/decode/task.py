from tasks.stage import Stage


class DecodeStage(Stage):
    stage = "decode"
    needs = ("ingest", "features", "train")
    uses_device = True
