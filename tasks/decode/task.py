from r3net.tasks.stage import Stage


class DecodeStage(Stage):
    stage = "decode"
    needs = ("ingest", "features", "train", "reinforce")
    uses_device = True
