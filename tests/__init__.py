import os
from pathlib import Path

# Luigi warns on import unless its configuration settles `autoload_range`, and looks for that in the current folder.
os.environ.setdefault("LUIGI_CONFIG_PATH", str(Path(__file__).resolve().parent.parent / "luigi.cfg"))
# Tiny models gain nothing from more threads, and with one they train alike whatever the cores and the load.
os.environ["OMP_NUM_THREADS"] = "1"
