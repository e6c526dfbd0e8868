"""What our own commands set for their whole process. The library, a guest in other programs, sets none of it."""

import logging
import os
import warnings

from pipeline.terminal.tables import never_fail_to_print, show_warnings


def take_over_process() -> None:
    """Sets things by the environment where it can be, so that nothing is imported early, and worker processes inherit
    it.
    """
    never_fail_to_print()
    show_warnings()
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    warnings.filterwarnings("ignore", "Image size .* could be decompression bomb")  # r3net has a limit of its own
    warnings.filterwarnings("ignore", "Dataset has no geotransform|The given matrix is equal to Affine.identity")
    logging.getLogger("rasterio").setLevel(logging.ERROR)  # GDAL remarks on harmless tags
