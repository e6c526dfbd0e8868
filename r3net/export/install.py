"""Writes what installs r3net beside an export, without torch: a wheel of this very code, and `requirements.txt`.

`build` can't make it: an installed r3net has no source tree, and the wheel names other requirements than the project.
"""

import base64
import hashlib
import re
import zipfile
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import requires
from pathlib import Path

from r3net import __version__
from r3net.artifacts.export import kind_of

REQUIREMENTS = "requirements.txt"
VERSION = f"{__version__}+export"  # no index can hold a local version, so only this wheel fits
PACKAGES = ("r3net", "r3net.artifacts", "r3net.model", "r3net.tasks", "pipeline")
NEEDED = ["filelock", "inflex", "natsort", "numpy", "onnxruntime", "opencv-python-headless", "pillow", "pillow-heif"]
NEEDED += ["platformdirs", "psutil", "safetensors", "tqdm"]
EXTRAS = {
    "maps": ("affine", "pyogrio", "pyproj", "rasterio", "scipy", "shapely"),
    "video": ("av", "jinja2", "scipy"),
    "serve": ("flask", "waitress"),
}
INSTRUCTIONS = f"""\
# In a new virtual environment: pip install -r {REQUIREMENTS}
# For TIFFs and maps, `r3net timeline` or `r3net serve`, write r3net[{",".join(EXTRAS)}] below, or those that you need.
--find-links .
r3net=={VERSION}
"""


def _metadata(needed: list[str]) -> str:
    """The same ranges of versions as the full install has."""
    ranges = {re.split(r"[^\w.-]", line)[0]: line for line in requires("r3net") or () if ";" not in line}
    lines = ["Metadata-Version: 2.1", "Name: r3net", f"Version: {VERSION}", "Requires-Python: >=3.11.4"]
    lines += [f"Requires-Dist: {ranges.get(name, name)}" for name in needed]
    for extra, names in EXTRAS.items():
        lines += [f"Provides-Extra: {extra}"]
        lines += [f'Requires-Dist: {ranges.get(name, name)}; extra == "{extra}"' for name in names]
    return "".join(f"{line}\n" for line in lines)


def _sources() -> Iterator[tuple[str, bytes]]:
    for package in PACKAGES:
        for file in sorted((folder := Path(import_module(package).__path__[0])).rglob("*")):
            parts = file.relative_to(folder).parts
            if file.is_file() and not any(part.startswith(".") or part == "__pycache__" for part in parts):
                yield "/".join([*package.split("."), *parts]), file.read_bytes()


def write_installer(folder: Path) -> None:
    needed = NEEDED + ["scipy"] * (kind_of(folder) != "general")  # 140 MB, which photographs do without
    about = f"r3net-{VERSION}.dist-info"
    files = dict(_sources()) | {
        f"{about}/METADATA": _metadata(needed).encode(),
        f"{about}/WHEEL": b"Wheel-Version: 1.0\nGenerator: r3net\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{about}/entry_points.txt": b"[console_scripts]\nr3net = pipeline.cli:main\n",
    }
    with zipfile.ZipFile(folder / f"r3net-{VERSION}-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        record = ""
        for name, content in files.items():
            wheel.writestr(name, content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
            record += f"{name},sha256={digest},{len(content)}\n"
        wheel.writestr(f"{about}/RECORD", f"{record}{about}/RECORD,,\n")
    (folder / REQUIREMENTS).write_text(INSTRUCTIONS, encoding="utf-8")
