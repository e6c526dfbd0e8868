"""One folder per stage: a thin Luigi task in `task.py`, and its work in `build.py`."""
