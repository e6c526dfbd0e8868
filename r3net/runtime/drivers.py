"""Tells from the drivers' device files whether there may be a GPU. Asking torch would take two seconds."""

import glob
import os

NVIDIA_DEVICES = "/dev/nvidia[0-9]*"
OTHER_DEVICES = ("/dev/kfd", "/dev/dxg")  # AMD's, and any under WSL


def has_nvidia_gpu() -> bool:
    """Whether the driver has made a device for one, and the user has not hidden it."""
    return os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") and bool(glob.glob(NVIDIA_DEVICES))


def may_have_gpu() -> bool:
    return has_nvidia_gpu() or any(map(os.path.exists, OTHER_DEVICES))
